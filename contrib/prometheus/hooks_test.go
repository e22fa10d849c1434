package executorprom_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

const longest = "executor_task_longest_running_seconds"

var errFlaky = errors.New("flaky")

// observed returns a pool named "p" that is registered with opts, and its registry.
func observed(t testing.TB, opts executorprom.Options, poolOpts ...executor.Option) (*executor.Pool, *prometheus.Registry) {
	reg := prometheus.NewPedanticRegistry()
	p, m := build(t, poolOpts...)
	require.NoError(t, m.RegisterWith(reg, p, opts))
	return p, reg
}

func TestTheLongestRunningTimeFollowsTheOldestTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, reg := observed(t, executorprom.Options{}, executor.WithWorkers(100, 100))
		assert.Subset(t, scrape(t, reg, "p"), map[string]float64{longest: 0})
		for range 100 { // one starts each second
			require.NoError(t, p.Execute(func() { time.Sleep(120 * time.Second) }))
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 100, scrape(t, reg, "p")[longest])
		time.Sleep(50*time.Second + 500*time.Millisecond)
		assert.EqualValues(t, 119.5, scrape(t, reg, "p")[longest])
		require.NoError(t, p.AwaitIdle(t.Context()))
		assert.Zero(t, scrape(t, reg, "p")[longest])
	})
}

func TestNoEndOfATaskLeavesItRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		faulty := executor.WithHooks(executor.Hooks{BeforeExecute: func(ctx context.Context, t executor.Task) context.Context {
			if t.Name() == "hook" {
				panic("hook")
			}
			return context.Background()
		}})
		p, reg := observed(t, executorprom.Options{}, faulty)
		require.NoError(t, p.Execute(func() { panic("boom") }))
		require.NoError(t, p.Execute(runtime.Goexit))
		require.NoError(t, p.ExecuteContext(t.Context(), sleepFor(0), executor.Named("hook")))
		time.Sleep(time.Hour)
		assert.Subset(t, scrape(t, reg, "p"), map[string]float64{longest: 0, "executor_task_run_seconds_count": 3})
	})
}

func TestARetryIsCountedWhenItStartsAndDoesNotRunInBetween(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, reg := observed(t, executorprom.Options{})
		everyMinute := executor.Retry(func(int, error) (time.Duration, bool) { return time.Minute, true })
		f, err := p.Submit(t.Context(), func(ctx context.Context) error {
			assert.NoError(t, p.ExecuteContext(ctx, sleepFor(0), executor.Detached()), "a child has its own first attempt")
			return errFlaky
		}, everyMinute)
		require.NoError(t, err)
		time.Sleep(150 * time.Second)
		want := map[string]float64{"executor_task_retries_total": 2, "executor_task_run_seconds_count": 6, longest: 0}
		assert.Subset(t, scrape(t, reg, "p"), want)

		f.Cancel()
		time.Sleep(time.Hour)
		want[`executor_tasks_finished_total{outcome="failed"}`] = 1
		want[`executor_tasks_dropped_total{reason="canceled"}`] = 0
		assert.Subset(t, scrape(t, reg, "p"), want)
	})
}

func TestADropIsCountedUnderItsOwnReason(t *testing.T) {
	submit := func(ctx context.Context, t *testing.T, p *executor.Pool, opts ...executor.TaskOption) *executor.Future[struct{}] {
		f, err := p.Submit(ctx, sleepFor(0), opts...)
		require.NoError(t, err)
		return f
	}
	for name, drop := range map[string]func(*testing.T, *executor.Pool){
		"canceled by Cancel": func(t *testing.T, p *executor.Pool) { submit(t.Context(), t, p).Cancel() },
		"canceled by a failure that matches other reasons": func(t *testing.T, p *executor.Pool) {
			ctx, cancel := context.WithCancelCause(t.Context())
			submit(ctx, t, p)
			cancel(errors.Join(executor.ErrFull, context.DeadlineExceeded))
		},
		"deadline": func(t *testing.T, p *executor.Pool) {
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, executor.ErrFull)
			t.Cleanup(cancel)
			submit(ctx, t, p)
		},
		"full by MaxWait": func(t *testing.T, p *executor.Pool) { submit(t.Context(), t, p, executor.MaxWait(time.Second)) },
		"discarded": func(t *testing.T, p *executor.Pool) {
			submit(t.Context(), t, p)
			submit(t.Context(), t, p, executor.OnFull(executor.Discard))
		},
		"discarded by Coalesce": func(t *testing.T, p *executor.Pool) {
			line, err := executor.NewLimited(p, executor.Limits{Running: 1, Waiting: 1})
			require.NoError(t, err)
			for range 2 {
				require.NoError(t, line.ExecuteContext(t.Context(), sleepFor(0), executor.Coalesce()))
			}
		},
		"shutdown": func(t *testing.T, p *executor.Pool) { submit(t.Context(), t, p); p.ShutdownNow() },
		"dependency": func(t *testing.T, p *executor.Pool) {
			submit(t.Context(), t, p, executor.DependsOn(executor.Resolved(0, errFlaky)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, reg := observed(t, executorprom.Options{}, executor.WithQueueCap(1))
				require.NoError(t, p.Execute(func() { time.Sleep(time.Minute) }))
				synctest.Wait()
				drop(t, p)
				time.Sleep(time.Hour)
				got := scrape(t, reg, "p")
				for _, reason := range []string{"canceled", "deadline", "full", "discarded", "shutdown", "dependency"} {
					series := fmt.Sprintf("executor_tasks_dropped_total{reason=%q}", reason)
					require.Contains(t, got, series)
					assert.Equal(t, strings.HasPrefix(name, reason), got[series] == 1, series)
				}
			})
		})
	}
}

func TestSheddingAndMaxWaitShareAReasonAndDifferInTheirOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, reg := observed(t, executorprom.Options{}, executor.WithQueue(executor.NewSheddingQueue(1)))
		require.NoError(t, p.ExecuteContext(t.Context(), untilDone))
		synctest.Wait()
		for range 5 { // each takes the place of the one before
			require.NoError(t, p.ExecuteContext(t.Context(), sleepFor(0), executor.MaxWait(time.Millisecond)))
		}
		time.Sleep(time.Hour)
		got := scrape(t, reg, "p")
		assert.Subset(t, got, map[string]float64{
			`executor_tasks_dropped_total{reason="full"}`:        5,
			`executor_tasks_dropped_total{reason="discarded"}`:   0,
			`executor_tasks_finished_total{outcome="canceled"}`:  1,
			`executor_tasks_finished_total{outcome="discarded"}`: 4,
		})
	})
}

// countsByTask returns the count of the histogram of run times for each value of the label "task".
func countsByTask(t *testing.T, reg prometheus.Gatherer, pool string) map[string]float64 {
	counts := map[string]float64{}
	for _, s := range samples(t, reg) {
		if s.Metric["__name__"] == "executor_task_run_seconds_count" && string(s.Metric["pool"]) == pool {
			counts[string(s.Metric["task"])] = float64(s.Value)
		}
	}
	return counts
}

func TestTheFirstTaskNamesGetALabelAndPoolsWithoutItShareTheRegistry(t *testing.T) {
	named, reg := observed(t, executorprom.Options{MaxTaskNames: 3})
	plain, _ := registered(t, reg, "plain")
	for _, p := range []*executor.Pool{named, plain} {
		for _, name := range []string{"", "a", "\"}\n", "a", "bad\xff", "late", "a", "later", ""} {
			require.NoError(t, p.ExecuteContext(t.Context(), sleepFor(0), executor.Named(name)))
		}
		require.NoError(t, p.Close())
	}
	assert.Equal(t, map[string]float64{"": 2, "a": 3, "\"}\n": 1, "bad\uFFFD": 1, "_OTHER": 2}, countsByTask(t, reg, "p"))
	assert.Equal(t, map[string]float64{"": 9}, countsByTask(t, reg, "plain"))

	registered(t, reg, "p")
	assert.Equal(t, map[string]float64{"": 0}, countsByTask(t, reg, "p"), "a successor with other options")
}

func TestTheBoundOnTaskNamesHoldsForManyWorkers(t *testing.T) {
	p, reg := observed(t, executorprom.Options{MaxTaskNames: 50}, executor.WithWorkers(16, 16))
	for i := range 4000 {
		require.NoError(t, p.ExecuteContext(t.Context(), sleepFor(0), executor.Named(fmt.Sprint(i/4))))
	}
	require.NoError(t, p.Close())
	counts := countsByTask(t, reg, "p")
	assert.Len(t, counts, 50+2)
	assert.EqualValues(t, 4000-50*4, counts["_OTHER"])
}

type traceKey struct{}

func traceExemplar(ctx context.Context) prometheus.Labels {
	if id, ok := ctx.Value(traceKey{}).(string); ok {
		return prometheus.Labels{"trace_id": id}
	}
	return nil
}

func TestAnExemplarLinksBothHistogramsToTheTasksTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, reg := observed(t, executorprom.Options{Exemplar: traceExemplar})
		require.NoError(t, p.ExecuteContext(t.Context(), sleepFor(2*time.Second)))
		require.NoError(t, p.ExecuteContext(context.WithValue(t.Context(), traceKey{}, "abc"), sleepFor(7*time.Second)))
		require.NoError(t, p.Close())
		page := exposition(t, reg, "application/openmetrics-text").String()
		assert.Contains(t, page, `executor_task_wait_seconds_bucket{pool="p",le="2.5"} 2 # {trace_id="abc"} 2.0`)
		assert.Contains(t, page, `executor_task_run_seconds_bucket{pool="p",le="10.0"} 2 # {trace_id="abc"} 7.0`)
		assert.Equal(t, 2, strings.Count(page, " # {"))
	})
}

func TestABadExemplarIsReportedAndItsTaskIsStillCounted(t *testing.T) {
	for want, exemplar := range map[string]func(context.Context) prometheus.Labels{
		"limit of 128":    func(context.Context) prometheus.Labels { return prometheus.Labels{"id": strings.Repeat("x", 200)} },
		"not valid UTF-8": func(context.Context) prometheus.Labels { return prometheus.Labels{"id": "\xff"} },
		"boom":            func(context.Context) prometheus.Labels { panic("boom") },
	} {
		var reported error
		p, reg := observed(t, executorprom.Options{Exemplar: exemplar}, executor.WithErrorHandler(func(_ executor.Task, err error) { reported = err }))
		require.NoError(t, p.Execute(func() {}))
		require.NoError(t, p.Close())
		assert.ErrorContains(t, reported, want)
		assert.Subset(t, scrape(t, reg, "p"), map[string]float64{
			"executor_task_wait_seconds_count": 1, "executor_task_run_seconds_count": 1, longest: 0,
		})
	}
}

// recycledContext counts the calls of Value, which a framework would answer for another request.
type recycledContext struct {
	context.Context
	calls *atomic.Int64
}

func (c *recycledContext) Value(key any) any { c.calls.Add(1); return c.Context.Value(key) }

func TestAFinishedTasksContextIsNeitherCalledNorKept(t *testing.T) {
	p, reg := observed(t, executorprom.Options{MaxTaskNames: 1, Exemplar: traceExemplar})
	calls := new(atomic.Int64)
	ctx := &recycledContext{context.WithValue(context.Background(), traceKey{}, "abc"), calls}
	p.Pause()
	dropped, err := p.Submit(ctx, sleepFor(0))
	require.NoError(t, err)
	require.True(t, dropped.Cancel())
	p.Resume()
	ran, err := p.Submit(ctx, sleepFor(0), executor.Named("a"))
	require.NoError(t, err)
	<-ran.Done()

	require.Positive(t, calls.Swap(0))
	requireCollected(t, weak.Make(ctx))
	scrape(t, reg, "p")
	require.NoError(t, p.Close())
	assert.Zero(t, calls.Load())
}

func TestTheHooksAllocateNothingOfTheirOwn(t *testing.T) {
	allocs := func(p *executor.Pool) float64 {
		task, name := sleepFor(0), executor.Named("a")
		return testing.AllocsPerRun(1000, func() {
			f, _ := p.Submit(context.Background(), task, name)
			_, _ = f.Get(context.Background())
		})
	}
	unregistered, _ := build(t)
	p, _ := observed(t, executorprom.Options{MaxTaskNames: 1, Exemplar: traceExemplar})
	assert.LessOrEqual(t, allocs(p), allocs(unregistered))
}
