package main

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// documented returns the first group of each match of pattern in docs/observability.md.
func documented(t *testing.T, pattern string) []string {
	page, err := os.ReadFile("../../docs/observability.md")
	require.NoError(t, err)
	var found []string
	for _, m := range regexp.MustCompile(pattern).FindAllSubmatch(page, -1) {
		found = append(found, string(m[1]))
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func shippedRules(t *testing.T) string {
	rules, err := os.ReadFile("../../contrib/prometheus/alerts.yml")
	require.NoError(t, err)
	return string(rules)
}

// startPrometheus runs a real server on loopback that scrapes target and evaluates rules.
func startPrometheus(t *testing.T, target, rules string) promv1.API {
	program, dir := needProgram(t, "prometheus"), t.TempDir()
	config := fmt.Sprintf(`
global: {scrape_interval: 200ms, evaluation_interval: 200ms}
rule_files: [rules.yml]
scrape_configs: [{job_name: service, static_configs: [{targets: [%q]}]}]
`, target)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(rules), 0o600))
	free := listen(t)
	require.NoError(t, free.Close())

	cmd := exec.CommandContext(t.Context(), program, "--config.file=prometheus.yml", "--storage.tsdb.path=data",
		"--web.listen-address="+free.Addr().String(), "--log.level=warn")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	c, err := api.NewClient(api.Config{Address: "http://" + free.Addr().String(), Client: client})
	require.NoError(t, err)
	return promv1.NewAPI(c)
}

func TestTheDocumentedQueriesAndAlertsWorkOnARealPrometheus(t *testing.T) {
	queries := documented(t, "(?s)```promql\n(.*?)```")
	alerts := []string{"ExecutorSaturated", "ExecutorRejecting", "ExecutorQueueDelay", "ExecutorPanics"}

	s := testService(t, 1, 4)
	const slow, faulty = 2, 3 // sizes
	s.draw = func(ctx context.Context, size int) ([]byte, error) {
		switch size {
		case slow:
			time.Sleep(500 * time.Millisecond)
		case faulty:
			panic("a test of the alert")
		}
		return mandelbrot(ctx, size)
	}
	request := func(size int) { call(t.Context(), s.publicRoutes(), http.MethodGet, fmt.Sprint("/render?size=", size)) }
	admin := httptest.NewServer(s.adminRoutes())
	defer admin.Close()
	server := startPrometheus(t, admin.Listener.Addr().String(), shippedRules(t))

	// ask returns the value of a query for the service's pool.
	ask := func(c *assert.CollectT, query string) float64 {
		v, _, _, err := server.Query(t.Context(), query, time.Time{})
		require.NoError(c, err, query)
		require.Len(c, v, 1, query)
		sample := v.(model.Vector)[0]
		require.EqualValues(c, "render", sample.Metric["pool"], query)
		require.False(c, math.IsNaN(float64(sample.Value)), query)
		return float64(sample.Value)
	}

	// Under a light load every query has an answer, and no alert is raised.
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		request(1)
		for _, query := range queries {
			ask(c, query)
		}
		ask(c, "count_over_time(executor_workers[1m]) > 5")
	}, patience, 200*time.Millisecond)
	raised, _, _, err := server.Query(t.Context(), "count_over_time(ALERTS[5m])", time.Time{})
	require.NoError(t, err)
	require.Empty(t, raised)

	// Under overload every query is above zero, and those alerts are raised.
	request(faulty)
	var load sync.WaitGroup
	defer load.Wait()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		load.Go(func() { request(slow) })
		for _, alert := range alerts {
			ask(c, fmt.Sprintf("ALERTS{alertname=%q}", alert))
		}
		for _, query := range queries {
			require.Positive(c, ask(c, query), query)
		}
	}, patience, 100*time.Millisecond)

	s.pool.Pause()
	defer s.pool.Resume()
	require.EventuallyWithT(t, func(c *assert.CollectT) { ask(c, `ALERTS{alertname="ExecutorPaused"}`) }, patience, 100*time.Millisecond)
}
