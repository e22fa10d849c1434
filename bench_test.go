package executor_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func benchPool(b *testing.B, workers int, opts ...executor.Option) *executor.Pool {
	p, err := executor.NewFixed(workers, opts...)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, p.Close()) })
	b.ReportAllocs()
	return p
}

func benchScheduled(b *testing.B) *executor.ScheduledPool {
	s, err := executor.NewScheduled(2)
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.Close()) })
	b.ReportAllocs()
	return s
}

// spread makes b.N calls in all from several goroutines, and waits until the pool has run the tasks.
func spread(b *testing.B, p interface{ AwaitIdle(context.Context) error }, goroutines int, call func(i int) error) {
	var wg sync.WaitGroup
	b.ResetTimer()
	for g := range goroutines {
		wg.Go(func() {
			for i := g; i < b.N; i += goroutines {
				if err := call(i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	require.NoError(b, p.AwaitIdle(b.Context()))
}

func benchBare()                              {}
func benchTask(context.Context) error         { return nil }
func benchValue(context.Context) (int, error) { return 1, nil }

func BenchmarkExecute(b *testing.B) {
	for _, c := range []struct{ producers, workers int }{{1, 2}, {1, 256}, {64, 256}} {
		b.Run(fmt.Sprintf("producers=%d/workers=%d", c.producers, c.workers), func(b *testing.B) {
			p := benchPool(b, c.workers)
			spread(b, p, c.producers, func(int) error { return p.Execute(benchBare) })
		})
	}
}

func BenchmarkExecuteWith(b *testing.B) {
	for _, c := range []struct {
		name   string
		option func() executor.Option
	}{
		{"lifo", func() executor.Option { return executor.WithQueue(executor.NewLIFOQueue(1024)) }},
		{"priority", func() executor.Option { return executor.WithQueue(executor.NewPriorityQueue(1024)) }},
		{"handoff", func() executor.Option { return executor.WithQueue(executor.NewHandoffQueue()) }},
		{"callerruns", func() executor.Option { return executor.WithRejectPolicy(executor.CallerRuns) }},
		{"discardoldest", func() executor.Option { return executor.WithRejectPolicy(executor.DiscardOldest) }},
		{"hooks", func() executor.Option {
			return executor.WithHooks(executor.Hooks{AfterExecute: func(context.Context, executor.Task, executor.Outcome) {}})
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			p := benchPool(b, 2, c.option())
			spread(b, p, 1, func(int) error { return p.Execute(benchBare) })
		})
	}
}

func BenchmarkTryExecuteWhenFull(b *testing.B) {
	p := benchPool(b, 1, executor.WithQueueCap(0))
	require.NoError(b, p.Execute(func() { <-b.Context().Done() }))
	for b.Loop() {
		if p.TryExecute(benchBare) == nil {
			b.Fatal("a full pool accepted a task")
		}
	}
}

func BenchmarkExecuteContext(b *testing.B) {
	b.Run("background", func(b *testing.B) {
		p := benchPool(b, 2)
		spread(b, p, 1, func(int) error { return p.ExecuteContext(context.Background(), benchTask) })
	})
	b.Run("cancellable", func(b *testing.B) {
		p, ctx := benchPool(b, 2), b.Context()
		spread(b, p, 1, func(int) error { return p.ExecuteContext(ctx, benchTask) })
	})
	b.Run("priority", func(b *testing.B) {
		p := benchPool(b, 2, executor.WithQueue(executor.NewPriorityQueue(1024)))
		spread(b, p, 1, func(i int) error { return p.ExecuteContext(context.Background(), benchTask, executor.Priority(i%8)) })
	})
}

func BenchmarkSubmitGet(b *testing.B) {
	call := func(ctx context.Context, p *executor.Pool) error {
		f, err := executor.Submit(ctx, p, benchValue)
		if err == nil {
			_, err = f.Get(ctx)
		}
		return err
	}
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
			p := benchPool(b, 8)
			spread(b, p, callers, func(int) error { return call(context.Background(), p) })
		})
	}
	b.Run("context-each", func(b *testing.B) {
		p := benchPool(b, 8)
		spread(b, p, 1, func(int) error {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			return call(ctx, p)
		})
	})
	b.Run("nested", func(b *testing.B) {
		p := benchPool(b, 1)
		require.NoError(b, p.ExecuteContext(b.Context(), func(ctx context.Context) error {
			for range b.N {
				if err := call(ctx, p); err != nil {
					b.Error(err)
				}
			}
			return nil
		}))
		require.NoError(b, p.AwaitIdle(b.Context()))
	})
}

func BenchmarkScheduleCancel(b *testing.B) {
	s := benchScheduled(b)
	spread(b, s, 1, func(int) error {
		f, err := s.Schedule(context.Background(), time.Hour, benchTask)
		if err == nil {
			f.Cancel()
		}
		return err
	})
}

func BenchmarkExecuteAfter(b *testing.B) {
	s := benchScheduled(b)
	spread(b, s, 1, func(int) error { return s.ExecuteAfter(context.Background(), time.Millisecond, benchTask) })
}

func BenchmarkGroup(b *testing.B) {
	p, ctx := benchPool(b, 8), context.Background()
	g := executor.NewGroup(ctx, p)
	spread(b, p, 1, func(int) error { return g.Go(ctx, benchTask) })
	require.NoError(b, g.Wait())
}

func BenchmarkMap(b *testing.B) {
	items := func(yield func(int) bool) {
		for i := 0; i < b.N && yield(i); i++ {
		}
	}
	for _, err := range executor.Map(b.Context(), benchPool(b, 8), items, func(_ context.Context, i int) (int, error) { return i, nil }) {
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkKeyed(b *testing.B) {
	p := benchPool(b, 8)
	k, err := executor.NewKeyed[int](p, executor.Limits{Running: 1, Waiting: 1024})
	require.NoError(b, err)
	spread(b, p, 1, func(i int) error { return k.For(i % 10_000).Execute(benchBare) })
}
