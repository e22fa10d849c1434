package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAlertAndThePageNameAStuckTaskAndItsLine(t *testing.T) {
	needProgram(t, "chromium")
	const threshold = "executor_task_longest_running_seconds > "
	rules := shippedRules(t)
	require.Contains(t, rules, threshold+"300")
	rules = strings.Replace(rules, threshold+"300", threshold+"2", 1) // so as not to wait five minutes

	s := testService(t, 2, 4)
	line, _ := sabotage(t, s, "")
	admin := httptest.NewServer(s.adminRoutes())
	t.Cleanup(admin.Close)
	server := startPrometheus(t, admin.Listener.Addr().String(), rules)
	wedge(t, s, "acme", 4)
	require.Equal(t, http.StatusOK, renderFor(t.Context(), s, "globex", 8))

	// From here on, only what an operator is told.
	var address model.LabelValue
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		got, err := server.Alerts(t.Context())
		require.NoError(c, err)
		for _, alert := range got.Alerts {
			if alert.Labels["alertname"] == "ExecutorTaskStuck" && alert.State == "firing" && alert.Labels["pool"] == "render" {
				address = alert.Annotations["inspect"]
			}
		}
		require.NotEmpty(c, address)
	}, patience, 200*time.Millisecond)

	page := openTab(t, string(address))
	page.await(".name bdi, .key, .in-pool", "draw", "acme", "render")
	page.await(".keys td", "acme", "1", "4", "0")
	assert.Equal(t, line, page.stuckLine())
}
