package executorprom_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
	"github.com/executor/executor/forkjoin"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// unregistered returns a pool of one worker, and its metrics. The caller closes it.
func unregistered(t testing.TB, name string) (*executor.Pool, *executorprom.Metrics) {
	t.Helper()
	m := new(executorprom.Metrics)
	p, err := executor.NewFixed(1, executor.WithName(name), m.Option())
	require.NoError(t, err)
	return p, m
}

func registered(t testing.TB, reg prometheus.Registerer, name string) (*executor.Pool, *executorprom.Metrics) {
	t.Helper()
	p, m := unregistered(t, name)
	t.Cleanup(func() { p.Close() })
	require.NoError(t, m.Register(reg, p))
	return p, m
}

// build returns a pool and its metrics. Unless opts say otherwise it is named "p",
// has one worker and logs nothing. It is closed when the test ends.
func build(t testing.TB, opts ...executor.Option) (*executor.Pool, *executorprom.Metrics) {
	t.Helper()
	m := new(executorprom.Metrics)
	defaults := []executor.Option{m.Option(), executor.WithName("p"), executor.WithErrorHandler(func(executor.Task, error) {})}
	p, err := executor.NewFixed(1, append(defaults, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { p.Close() })
	return p, m
}

func untilDone(ctx context.Context) error { <-ctx.Done(); return nil }

func sleepFor(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func requireCollected[T any](t *testing.T, ref weak.Pointer[T]) {
	t.Helper()
	require.Eventually(t, func() bool { runtime.GC(); return ref.Value() == nil }, 10*time.Second, time.Millisecond)
}

// exposition returns what a server that accepts a format would read from reg.
func exposition(t *testing.T, reg prometheus.Gatherer, accept string) *bytes.Buffer {
	t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Accept", accept)
	promhttp.HandlerFor(reg, promhttp.HandlerOpts{EnableOpenMetrics: true}).ServeHTTP(w, r)
	require.Equal(t, http.StatusOK, w.Code, w.Body)
	return w.Body
}

// samples parses the exposition of reg.
func samples(t *testing.T, reg prometheus.Gatherer) model.Vector {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(exposition(t, reg, "text/plain"))
	require.NoError(t, err)
	all, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
	require.NoError(t, err)
	return all
}

// scrape returns the samples of one pool, without that label.
func scrape(t *testing.T, reg prometheus.Gatherer, pool string) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	for _, s := range samples(t, reg) {
		if string(s.Metric["pool"]) == pool {
			delete(s.Metric, "pool")
			values[s.Metric.String()] = float64(s.Value)
		}
	}
	return values
}

type bulkheads = map[string]executorprom.Bulkhead

type idleBulkhead struct{}

func (idleBulkhead) Stats() executor.KeyStats { return executor.KeyStats{} }

type fixedStats executor.Stats

func (fixedStats) Name() string            { return "fixed" }
func (s fixedStats) Stats() executor.Stats { return executor.Stats(s) }

func TestEveryFigureOfStatsHasItsSeries(t *testing.T) {
	series := map[string]string{
		"State":     `executor_state{state="shutdown"}`,
		"Core":      "executor_workers_core",
		"Max":       "executor_workers_max",
		"Workers":   "executor_workers",
		"Active":    "executor_tasks_active",
		"Largest":   "executor_workers_largest",
		"Queued":    "executor_tasks_queued",
		"QueueCap":  "executor_queue_capacity",
		"Blocked":   "executor_submitters_blocked",
		"Accepted":  "executor_tasks_accepted_total",
		"Rejected":  "executor_tasks_rejected_total",
		"Succeeded": `executor_tasks_finished_total{outcome="succeeded"}`,
		"Failed":    `executor_tasks_finished_total{outcome="failed"}`,
		"Panicked":  `executor_tasks_finished_total{outcome="panicked"}`,
		"Discarded": `executor_tasks_finished_total{outcome="discarded"}`,
		"Canceled":  `executor_tasks_finished_total{outcome="canceled"}`,
	}
	var stats fixedStats
	want := map[string]float64{`executor_state{state="running"}`: 0, `executor_state{state="terminated"}`: 0}
	n := 0
	for field, v := range reflect.ValueOf(&stats).Elem().Fields() {
		n++ // State comes first, and 1 is StateShutdown
		v.Set(reflect.ValueOf(n).Convert(field.Type))
		require.Contains(t, series, field.Name)
		want[series[field.Name]] = float64(n)
	}
	var m executorprom.Metrics
	m.Option()
	reg := prometheus.NewPedanticRegistry()
	require.NoError(t, m.Register(reg, stats))
	assert.Subset(t, scrape(t, reg, "fixed"), want)
}

func TestTheMetricsPassPromlint(t *testing.T) {
	reg := prometheus.NewPedanticRegistry()
	registered(t, reg, "p")
	full, m := unregistered(t, "full")
	defer full.Close()
	require.NoError(t, m.RegisterWith(reg, full, executorprom.Options{MaxTaskNames: 1, Bulkheads: bulkheads{"b": idleBulkhead{}}}))
	forks, err := forkjoin.New(1)
	require.NoError(t, err)
	defer forks.Close()
	require.NoError(t, new(executorprom.Metrics).RegisterForkJoin(reg, "forks", forks))
	problems, err := testutil.GatherAndLint(reg)
	require.NoError(t, err)
	assert.Empty(t, problems)
	assert.NotEmpty(t, scrape(t, reg, "p"))
}

func TestHistogramsTimeTheTasksThatStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := prometheus.NewPedanticRegistry()
		p, _ := registered(t, reg, "p")
		require.NoError(t, p.Execute(func() { time.Sleep(2 * time.Second) }))
		require.NoError(t, p.Execute(func() { time.Sleep(7 * time.Second) }))
		dropped, err := p.Submit(t.Context(), func(context.Context) error { return nil })
		require.NoError(t, err)
		require.True(t, dropped.Cancel())
		require.NoError(t, p.AwaitIdle(t.Context()))
		assert.Subset(t, scrape(t, reg, "p"), map[string]float64{
			"executor_task_wait_seconds_count":                  2,
			"executor_task_wait_seconds_sum":                    2,
			`executor_task_wait_seconds_bucket{le="1"}`:         1,
			"executor_task_run_seconds_count":                   2,
			"executor_task_run_seconds_sum":                     9,
			`executor_tasks_finished_total{outcome="canceled"}`: 1,
		})
	})
}

func TestAScheduledPoolSharesTheRegistryAndWaitsFromTheDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reg := prometheus.NewPedanticRegistry()
		registered(t, reg, "plain")
		var m executorprom.Metrics
		s, err := executor.NewScheduled(1, executor.WithName("timers"), m.Option())
		require.NoError(t, err)
		defer s.Close()
		require.NoError(t, m.Register(reg, s))
		require.NoError(t, s.ExecuteAfter(t.Context(), time.Hour, func(context.Context) error { return nil }))
		require.NoError(t, s.AwaitIdle(t.Context()))
		assert.Subset(t, scrape(t, reg, "timers"), map[string]float64{
			"executor_task_wait_seconds_count": 1, "executor_task_wait_seconds_sum": 0, "executor_queue_capacity": math.Inf(1),
		})
		assert.Subset(t, scrape(t, reg, "plain"), map[string]float64{
			"executor_task_wait_seconds_count": 0, "executor_queue_capacity": 1024,
		})
	})
}

func TestAnyNameStaysText(t *testing.T) {
	reg := prometheus.NewPedanticRegistry()
	labels := map[string]string{
		"": "", `a"} 1`: `a"} 1`, "two\nlines\r": "two\nlines\r", `back\n\`: `back\n\`,
		"nul\x00": "nul\x00", "图像 %s": "图像 %s", "bad\xff\xfe": "bad\uFFFD",
	}
	for name := range labels {
		p, _ := registered(t, reg, name)
		require.NoError(t, p.Resize(1, len(name)+1))
	}
	for name, label := range labels {
		assert.EqualValues(t, len(name)+1, scrape(t, reg, label)["executor_workers_max"], "%q", name)
	}
}

func TestASecondLivePoolWithOneLabelIsRefusedAndTheFirstStays(t *testing.T) {
	for _, names := range [][2]string{{"p", "p"}, {"p\uFFFD", "p\xfe"}} {
		reg := prometheus.NewPedanticRegistry()
		first, _ := registered(t, reg, names[0])
		require.NoError(t, first.Resize(1, 7))
		second, m := unregistered(t, names[1])
		defer second.Close()
		err := m.Register(reg, second)
		require.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, fmt.Sprintf("%q", names[1]))
		assert.NoError(t, m.Register(prometheus.NewRegistry(), second), "a refusal changes nothing")
		m.Unregister()
		assert.EqualValues(t, 7, scrape(t, reg, names[0])["executor_workers_max"])
	}
}

func TestATerminatedPoolIsCollectedAndItsLastFiguresStay(t *testing.T) {
	for _, late := range []bool{false, true} {
		reg := prometheus.NewPedanticRegistry()
		p, m := unregistered(t, "p")
		require.NoError(t, p.Execute(func() {}))
		if late {
			require.NoError(t, p.Close())
		}
		require.NoError(t, m.Register(reg, p))
		require.NoError(t, p.Close())
		requireCollected(t, weak.Make(p))
		assert.Subset(t, scrape(t, reg, "p"), map[string]float64{`executor_state{state="terminated"}`: 1, "executor_tasks_accepted_total": 1})
		m.Unregister()
		assert.Empty(t, scrape(t, reg, "p"))
	}
}

func TestANewPoolTakesTheLabelOfATerminatedOne(t *testing.T) {
	reg := prometheus.NewPedanticRegistry()
	wrapped := prometheus.WrapRegistererWithPrefix("app_", reg)
	old, m := registered(t, wrapped, "p")
	require.NoError(t, old.Close())
	registered(t, wrapped, "p")
	m.Unregister()
	assert.EqualValues(t, 1, scrape(t, reg, "p")[`app_executor_state{state="running"}`])
}

func TestScrapesSucceedWhilePoolsComeAndGo(t *testing.T) {
	reg := prometheus.NewRegistry()
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			for range 50 {
				p, m := unregistered(t, fmt.Sprint(i))
				assert.NoError(t, p.Execute(func() {}))
				assert.NoError(t, m.Register(reg, p))
				_, err := reg.Gather()
				assert.NoError(t, err)
				p.Close()
			}
		})
	}
	wg.Wait()
}

// interruptedPool calls a function at each call of Stats, and so in the middle of Register.
type interruptedPool func()

func (interruptedPool) Name() string            { return "p" }
func (f interruptedPool) Stats() executor.Stats { f(); return executor.Stats{} }

func TestAnUnregisterThatMeetsARegisterLeavesNoSeriesBehind(t *testing.T) {
	reg := prometheus.NewRegistry()
	var m executorprom.Metrics
	m.Option()
	for range 20 {
		var rival sync.WaitGroup
		require.NoError(t, m.Register(reg, interruptedPool(sync.OnceFunc(func() {
			rival.Go(m.Unregister)
			for range 100 {
				runtime.Gosched()
			}
		}))))
		rival.Wait()
		m.Unregister()
		require.Empty(t, scrape(t, reg, "p"))
	}
}

func TestBadInputIsErrInvalid(t *testing.T) {
	reg := prometheus.NewRegistry()
	_, used := registered(t, reg, "first")
	p, m := unregistered(t, "second")
	defer p.Close()
	for want, err := range map[string]error{
		"registerer is nil":      m.Register(nil, p),
		"pool is nil":            m.Register(reg, nil),
		"the pool is nil":        m.Register(reg, (*executor.Pool)(nil)),
		"its constructor":        m.Register(reg, (*executor.ScheduledPool)(nil)),
		"without Metrics.Option": new(executorprom.Metrics).Register(reg, p),
		"in use":                 used.Register(reg, p),
		"pass a registry":        m.Register((*prometheus.Registry)(nil), p),
		"check the error":        m.RegisterForkJoin(reg, "second", nil),
		"MaxTaskNames is -1":     m.RegisterWith(reg, p, executorprom.Options{MaxTaskNames: -1}),
		`bulkhead "b" is nil`:    m.RegisterWith(reg, p, executorprom.Options{Bulkheads: bulkheads{"b": (*executor.Keyed[int])(nil)}}),
		"two bulkheads":          m.RegisterWith(reg, p, executorprom.Options{Bulkheads: bulkheads{"\xfe": idleBulkhead{}, "\xff": idleBulkhead{}}}),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, scrape(t, reg, "second"))
}
