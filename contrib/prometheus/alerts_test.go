package executorprom_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs promtool: apt-get install prometheus")
	}
	out, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// matches returns the first group of each match of pattern in a file.
func matches(t *testing.T, path, pattern string) []string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var found []string
	for _, m := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(m[1]))
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func TestEachAlertFiresAndStaysQuiet(t *testing.T) {
	alerts := matches(t, "alerts.yml", `- alert: (\w+)`)
	assert.Subset(t, matches(t, "alerts_test.yml", `alertname: (\w+)\s+eval_time: \w+\s+exp_alerts:\s+- `), alerts, "a case that fires")
	assert.Subset(t, matches(t, "alerts_test.yml", `alertname: (\w+), eval_time: \w+, exp_alerts: \[\]`), alerts, "a case that is quiet")
	promtool(t, "test", "rules", "alerts_test.yml")
}

// The tests below give promtool what real pools report, in virtual time.

const recordedMinutes = 12

// recording has the values of each series, one for each minute.
type recording map[string][]string

// record calls start to register pools and give them work, and then scrapes them once a minute.
// The context that start gets ends after the last scrape.
func record(t *testing.T, start func(ctx context.Context, t *testing.T, reg prometheus.Registerer)) recording {
	r := recording{}
	synctest.Test(t, func(t *testing.T) {
		reg := prometheus.NewPedanticRegistry()
		start(t.Context(), t, reg)
		for minute := range recordedMinutes + 1 {
			synctest.Wait()
			for _, s := range samples(t, reg) {
				series := s.Metric.String()
				for len(r[series]) < minute {
					r[series] = append(r[series], "_") // promtool's sign for no sample
				}
				r[series] = append(r[series], s.Value.String())
			}
			time.Sleep(time.Minute)
		}
	})
	return r
}

// check has promtool evaluate the alerts and then a query at the last minute. want has a value for each set of labels.
func (r recording) check(t *testing.T, query string, want map[string]float64) {
	t.Helper()
	type object = map[string]any
	var input, expected []object
	for series, values := range r {
		input = append(input, object{"series": series, "values": strings.Join(values, " ")})
	}
	for labels, value := range want {
		expected = append(expected, object{"labels": labels, "value": value})
	}
	rules, err := filepath.Abs("alerts.yml")
	require.NoError(t, err)
	text, err := json.Marshal(object{"rule_files": []string{rules}, "tests": []object{{ // JSON is also YAML
		"interval":         "1m",
		"input_series":     input,
		"promql_expr_test": []object{{"expr": query, "eval_time": fmt.Sprint(recordedMinutes, "m"), "exp_samples": expected}},
	}}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "test.yml")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	promtool(t, "test", "rules", path)
}

// withStuckKey registers a pool of two workers and a queue of 10. One key's task is stuck, with 100 more behind it.
func withStuckKey(ctx context.Context, t *testing.T, reg prometheus.Registerer, name string) *executor.Pool {
	p, m := build(t, executor.WithName(name), executor.WithWorkers(2, 2), executor.WithQueueCap(10))
	keyed, err := executor.NewKeyed[string](p, executor.Limits{Running: 1, Waiting: executor.Unbounded})
	require.NoError(t, err)
	require.NoError(t, m.RegisterWith(reg, p, executorprom.Options{Bulkheads: bulkheads{"keys": keyed}}))
	for range 101 {
		require.NoError(t, keyed.For("stuck").ExecuteContext(ctx, untilDone))
	}
	return p
}

// keepSubmitting submits a task of 10 s at each interval, until ctx ends.
func keepSubmitting(ctx context.Context, p *executor.Pool, interval time.Duration, opts ...executor.TaskOption) {
	for i := 0; ctx.Err() == nil; i++ {
		named := append([]executor.TaskOption{executor.Named(fmt.Sprint(i % 3))}, opts...)
		_ = p.ExecuteContext(ctx, sleepFor(10*time.Second), named...) // some pools are meant to refuse
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

func TestEachTroubleOfARealPoolRaisesItsOwnAlerts(t *testing.T) {
	r := record(t, func(ctx context.Context, t *testing.T, reg prometheus.Registerer) {
		single := func(name string, opts ...executor.Option) *executor.Pool {
			p, m := build(t, append(opts, executor.WithName(name))...)
			require.NoError(t, m.RegisterWith(reg, p, executorprom.Options{MaxTaskNames: 2}))
			return p
		}
		go keepSubmitting(ctx, single("healthy"), 17*time.Second)
		go keepSubmitting(ctx, withStuckKey(ctx, t, reg, "key"), 17*time.Second)
		single("paused").Pause()
		require.NoError(t, single("closed").Close())
		go keepSubmitting(ctx, single("overloaded", executor.WithQueueCap(4), executor.WithRejectPolicy(executor.Abort)), time.Second)
		go keepSubmitting(ctx, single("impatient"), 7*time.Second, executor.MaxWait(time.Millisecond))
		faulty := single("faulty")
		time.AfterFunc(10*time.Minute, func() { assert.NoError(t, faulty.Execute(func() { panic("boom") })) })
	})
	r.check(t, `count by (pool, alertname) (ALERTS{alertstate="firing"})`, map[string]float64{
		`{pool="key", alertname="ExecutorTaskStuck"}`:         1,
		`{pool="paused", alertname="ExecutorPaused"}`:         1,
		`{pool="overloaded", alertname="ExecutorSaturated"}`:  1,
		`{pool="overloaded", alertname="ExecutorRejecting"}`:  1,
		`{pool="overloaded", alertname="ExecutorQueueDelay"}`: 1,
		`{pool="impatient", alertname="ExecutorDropping"}`:    1,
		`{pool="faulty", alertname="ExecutorPanics"}`:         1,
	})
}

// documentedQueries returns the queries of the manual that contain a word.
func documentedQueries(t *testing.T, word string) []string {
	const page = "../../docs/observability.md"
	if _, err := os.Stat(page); err != nil {
		t.Skip("not a checkout of the whole repository")
	}
	return matches(t, page, "```promql\r?\n([^`]*"+word+"[^`]*)```")
}

func TestTheQueryForAFullQueueLeavesOutTheTasksThatWaitForTheirKey(t *testing.T) {
	query := documentedQueries(t, "executor_queue_capacity")[0]
	r := record(t, func(ctx context.Context, t *testing.T, reg prometheus.Registerer) {
		withStuckKey(ctx, t, reg, "keys")
		plain, m := build(t, executor.WithName("plain"), executor.WithQueueCap(10))
		require.NoError(t, m.Register(reg, plain))
		for _, p := range []*executor.Pool{plain, withStuckKey(ctx, t, reg, "both")} {
			for range 1 + 5 { // one for the free worker
				require.NoError(t, p.ExecuteContext(ctx, untilDone))
			}
		}
	})
	r.check(t, query, map[string]float64{`{pool="keys"}`: 0, `{pool="plain"}`: 0.5, `{pool="both"}`: 0.5})
}

func TestEachQueryOfTheManualHasOneAnswerForAnOverloadedPool(t *testing.T) {
	queries := documentedQueries(t, "")
	r := record(t, func(ctx context.Context, t *testing.T, reg prometheus.Registerer) {
		for name, opts := range map[string]executorprom.Options{"plain": {}, "named": {MaxTaskNames: 2}} {
			p, m := build(t, executor.WithName(name), executor.WithQueueCap(4), executor.WithRejectPolicy(executor.Abort))
			require.NoError(t, m.RegisterWith(reg, p, opts))
			go keepSubmitting(ctx, p, time.Second)
		}
	})
	for _, query := range queries {
		r.check(t, fmt.Sprintf("count by (pool) ((%s) > 0)", query), map[string]float64{`{pool="plain"}`: 1, `{pool="named"}`: 1})
	}
}
