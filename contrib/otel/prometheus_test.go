package executorotel_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/executor/executor"
	executorotel "github.com/executor/executor/contrib/otel"
	"github.com/executor/executor/forkjoin"
)

// documentedSeries returns the names of executorprom's metrics from the manual, and
// for each the labels that the manual says it has through the Prometheus exporter.
func documentedSeries(t *testing.T) map[string][]string {
	page, err := os.ReadFile("../../docs/observability.md")
	if err != nil {
		t.Skip("not a checkout of the whole repository")
	}
	rows := func(pattern string) [][]string {
		return regexp.MustCompile(`(?m)^\| `+pattern+` \|`).FindAllStringSubmatch(strings.ReplaceAll(string(page), "`", ""), -1)
	}
	renamed := map[string]string{}
	for _, row := range rows(`(\w+) \| executor\.\S+ \| (executor_\w+)`) {
		renamed[row[1]] = row[2]
	}
	series := map[string][]string{}
	for _, row := range rows(`(executor_\w+)(?:\{(\w+)\})?(?:, (_\w+))?`) {
		name, label, sibling := row[1], row[2], row[3]
		series[name] = []string{renamed["pool"], "otel_scope_name", "otel_scope_version", "otel_scope_schema_url"}
		if label != "" {
			series[name] = append(series[name], renamed[label])
		}
		if sibling != "" {
			series[name[:strings.LastIndex(name, "_")]+sibling] = series[name]
		}
	}
	return series
}

func TestThePrometheusExporterGivesTheNamesAndLabelsThatTheManualSays(t *testing.T) {
	want := documentedSeries(t)
	registry := prometheus.NewRegistry()
	exporter, err := otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutTargetInfo())
	require.NoError(t, err)
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))

	var telemetry, forkTelemetry executorotel.Telemetry
	pool, err := executor.New(executor.WithName("images"), telemetry.Option())
	require.NoError(t, err)
	defer pool.Close()
	limited, err := executor.NewLimited(pool, executor.Limits{Running: 1})
	require.NoError(t, err)
	require.NoError(t, telemetry.RegisterWith(noop.NewTracerProvider(), meters, pool, executorotel.Options{
		Bulkheads: map[string]executorotel.Bulkhead{"disk": limited}, MaxTaskNames: 1,
	}))
	forks, err := forkjoin.New(1)
	require.NoError(t, err)
	defer forks.Close()
	require.NoError(t, forkTelemetry.RegisterForkJoin(meters, "search", forks))
	require.NoError(t, pool.ExecuteContext(t.Context(), func(context.Context) error { return nil }, executor.Named("resize")))
	require.NoError(t, pool.AwaitIdle(t.Context()))

	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, label.GetName())
		}
		assert.ElementsMatch(t, want[family.GetName()], labels, family.GetName())
		delete(want, family.GetName())
	}
	assert.Empty(t, want, "documented, and not exported")
}
