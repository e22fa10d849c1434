package inspect_test

import (
	"context"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

// BenchmarkTask runs empty tasks on a pool with no hooks, with a hook that does
// nothing, with a probe, and with a probe that reports stuck tasks.
func BenchmarkTask(b *testing.B) {
	empty := func(context.Context) error { return nil }
	emptyHook := executor.Hooks{AfterExecute: func(context.Context, executor.Task, executor.Outcome) {}}
	roundTrips := func(ctx context.Context, pool *executor.Pool, n int) (err error) {
		for i := 0; i < n && err == nil; i++ {
			var future *executor.Future[struct{}]
			if future, err = pool.Submit(ctx, empty); err == nil {
				_, err = future.Get(ctx)
			}
		}
		return err
	}
	for _, load := range []struct {
		name    string
		workers int
		run     func(ctx context.Context, pool *executor.Pool, n int) error
	}{
		{"Execute", runtime.GOMAXPROCS(0), func(ctx context.Context, pool *executor.Pool, n int) error {
			for range n {
				if err := pool.Execute(func() {}); err != nil {
					return err
				}
			}
			return pool.AwaitIdle(ctx)
		}},
		{"SubmitAndGet", runtime.GOMAXPROCS(0), roundTrips},
		{"OnALentWorker", 1, func(ctx context.Context, pool *executor.Pool, n int) error {
			return submitAndWait(ctx, pool, "lender", func(ctx context.Context) error { return roundTrips(ctx, pool, n) })
		}},
	} {
		for _, watch := range []struct {
			name      string
			inspector *inspect.Inspector
			opts      []executor.Option
		}{
			{name: "none"},
			{name: "emptyHook", opts: []executor.Option{executor.WithHooks(emptyHook)}},
			{name: "probe", inspector: new(inspect.Inspector)},
			{name: "reports", inspector: &inspect.Inspector{StuckAfter: time.Hour}},
		} {
			b.Run("load="+load.name+"/watch="+watch.name, func(b *testing.B) {
				pool, _ := benchmarkPool(b, watch.inspector, load.workers, watch.opts...)
				b.ReportAllocs()
				require.NoError(b, load.run(b.Context(), pool, b.N))
			})
		}
	}
}

// benchmarkPool returns a pool, which has a probe unless the inspector is nil.
func benchmarkPool(b *testing.B, in *inspect.Inspector, workers int, opts ...executor.Option) (*executor.Pool, *inspect.Probe) {
	probe := new(inspect.Probe)
	if in != nil {
		opts = append(opts, probe.Option())
	}
	pool, err := executor.NewFixed(workers, append(opts, executor.WithName("benchmark"))...)
	require.NoError(b, err)
	b.Cleanup(func() { pool.Close() })
	if in != nil {
		require.NoError(b, probe.Register(in, pool))
	}
	return pool, probe
}

// BenchmarkCrowded reads a pool with 100,000 running tasks, each on a key of its
// own. Meanwhile it sends the pool a task each millisecond, and reports the slowest round trip.
func BenchmarkCrowded(b *testing.B) {
	const n = 100_000
	in := new(inspect.Inspector)
	pool, probe := benchmarkPool(b, in, n+1)
	keys, err := executor.NewKeyed[int](pool, executor.Limits{Running: 1})
	require.NoError(b, err)
	require.NoError(b, inspect.AddKeyed(probe, "keys", keys))
	var started sync.WaitGroup
	started.Add(n)
	for key := range n {
		require.NoError(b, keys.For(key).Execute(func() { started.Done(); <-b.Context().Done() }))
	}
	started.Wait()
	oldest := getOverview(b, in).Tasks[0].ID

	for _, read := range []struct {
		name string
		do   func()
	}{
		{"OnlyGC", runtime.GC},
		{"JSON", func() { serve(in, http.MethodGet, "/?format=json") }},
		{"Running", func() { in.Running() }},
		{"Stack", func() { serve(in, http.MethodGet, "/?stack="+oldest) }},
	} {
		b.Run(read.name, func(b *testing.B) {
			ctx, stop := context.WithCancel(b.Context())
			slowest := make(chan time.Duration)
			go func() { slowest <- slowestRoundTrip(ctx, pool) }()
			for b.Loop() {
				read.do()
			}
			stop()
			b.ReportMetric((<-slowest).Seconds()*1000, "ms/slowest-task")
		})
	}
}

// slowestRoundTrip counts from when a task should have been sent, so that it also sees a stop of the world.
func slowestRoundTrip(ctx context.Context, pool *executor.Pool) (slowest time.Duration) {
	for ctx.Err() == nil {
		due := time.Now().Add(time.Millisecond)
		time.Sleep(time.Millisecond)
		_ = submitAndWait(ctx, pool, "round trip", func(context.Context) error { return nil })
		slowest = max(slowest, time.Since(due))
	}
	return slowest
}
