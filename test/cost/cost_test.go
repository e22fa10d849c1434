//go:build invariants

package cost_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/probe"
)

// These tests count the pool's steps at two sizes, and never time it. A step is a lock
// acquisition, a turn of a loop under a lock, or a wake-up. They need -tags invariants.

// workload sets up work of size n, and returns the part whose steps are counted.
type workload func(t *testing.T, n int) (measured func())

func stepsOf(t *testing.T, n int, work workload) (steps int64) {
	synctest.Test(t, func(t *testing.T) {
		measured := work(t, n)
		synctest.Wait()
		before := probe.Steps() + contextCalls.Load()
		measured()
		synctest.Wait()
		steps = probe.Steps() + contextCalls.Load() - before
	})
	require.Positive(t, steps)
	return steps
}

// requireGrowth checks that ten times the size takes less than so many times the steps.
func requireGrowth(t *testing.T, factor int64, work workload) {
	t.Helper()
	const n = 100
	small, large := stepsOf(t, n, work), stepsOf(t, 10*n, work)
	t.Logf("%d steps for %d, and %d for %d", small, n, large, 10*n)
	require.Less(t, large, factor*small)
}

// requireLinear allows for a logarithm and for the luck of scheduling. Quadratic work grows a hundredfold.
func requireLinear(t *testing.T, work workload) { t.Helper(); requireGrowth(t, 25, work) }

func requireConstant(t *testing.T, work workload) { t.Helper(); requireGrowth(t, 3, work) }

var contextCalls atomic.Int64

// countedContext counts the calls that pass through it, so that a walk up a chain of contexts shows.
type countedContext struct{ context.Context }

func (c countedContext) Deadline() (time.Time, bool) {
	contextCalls.Add(1)
	return c.Context.Deadline()
}
func (c countedContext) Done() <-chan struct{} { contextCalls.Add(1); return c.Context.Done() }
func (c countedContext) Err() error            { contextCalls.Add(1); return c.Context.Err() }
func (c countedContext) Value(key any) any     { contextCalls.Add(1); return c.Context.Value(key) }

func roomyPool(t *testing.T, workers int) *executor.Pool {
	return FixedPool(t, workers, executor.WithQueueCap(executor.Unbounded))
}

// submitMany gives e n tasks under the test's context.
func submitMany(t *testing.T, e executor.Executor, n int, fn func(context.Context) error, opts ...executor.TaskOption) (futures []*executor.Future[struct{}]) {
	for range n {
		futures = append(futures, Granted(e.Submit(t.Context(), fn, opts...)))
	}
	return futures
}

func awaitAll(t *testing.T, futures []*executor.Future[struct{}]) {
	for _, f := range futures {
		require.NoError(t, AwaitErr(f))
	}
}

// onEachPlace runs check with each kind of place in which tasks wait. Each runs one or two at once.
func onEachPlace(t *testing.T, check func(*testing.T, workload), work func(*testing.T, executor.Executor, Owner, int) func()) {
	places := map[string]func(*testing.T) (executor.Executor, Owner){
		"timers": func(t *testing.T) (executor.Executor, Owner) { s := TimerPool(t, 1); return s, s },
		"key": func(t *testing.T) (executor.Executor, Owner) {
			p := roomyPool(t, 1)
			return KeysOn[int](t, p, 1, executor.Unbounded).For(1), p
		},
		"wide line by priority": func(t *testing.T) (executor.Executor, Owner) {
			p := FixedPool(t, 1, executor.WithQueue(executor.NewPriorityQueue(10)))
			return BulkheadOn(t, p, 2, executor.Unbounded), p
		},
	}
	for name, newQueue := range QueueMakers {
		places[name] = func(t *testing.T) (executor.Executor, Owner) {
			p := FixedPool(t, 1, executor.WithQueue(newQueue(executor.Unbounded)))
			return p, p
		}
	}
	for name, place := range places {
		t.Run(name, func(t *testing.T) {
			check(t, func(t *testing.T, n int) func() {
				e, p := place(t)
				return work(t, e, p, n)
			})
		})
	}
}
