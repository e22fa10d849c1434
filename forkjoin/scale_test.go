package forkjoin

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// requireNearlyLinear checks that ten times the size costs at most twenty times the operations.
func requireNearlyLinear(t *testing.T, n int, count func(t *testing.T, n int) int) {
	var small, large int
	synctest.Test(t, func(t *testing.T) { small, large = count(t, n), count(t, 10*n) })
	t.Logf("%d at n = %d, and %d at n = %d", small, n, large, 10*n)
	require.Positive(t, small)
	require.LessOrEqual(t, large, 20*small)
}

// onNewPool runs fn as a call, and returns the bytes that were allocated meanwhile.
func onNewPool(t *testing.T, parallelism int, fn func(*Worker)) int {
	p, err := New(parallelism)
	require.NoError(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = Invoke(t.Context(), p, func(w *Worker) (bool, error) { fn(w); return true, nil })
	runtime.ReadMemStats(&after)
	require.NoError(t, p.Close())
	require.NoError(t, err)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// forkDeep calls visit in each of n tasks, every one of which forks and joins the next.
func forkDeep(w *Worker, n int, visit func(w *Worker, left int)) bool {
	visit(w, n)
	return n == 0 || Fork(w, func(w *Worker) bool { return forkDeep(w, n-1, visit) }).Join(w)
}

// invokeDeep is forkDeep with nested calls.
func invokeDeep(w *Worker, n int, visit func(w *Worker, left int)) (bool, error) {
	if visit(w, n); n == 0 {
		return true, nil
	}
	return Invoke(w.Context(), w.pool, func(w *Worker) (bool, error) { return invokeDeep(w, n-1, visit) })
}

func TestAnyAncestorIsFoundInFewSteps(t *testing.T) {
	requireNearlyLinear(t, 500, func(t *testing.T, n int) (steps int) {
		onNewPool(t, 1, func(w *Worker) {
			var ancestors []*task
			forkDeep(w, n, func(w *Worker, left int) {
				ancestors = append(ancestors, w.task)
				for _, a := range []*task{ancestors[0], ancestors[len(ancestors)/2]} {
					for p := w.task; p != a; p = p.stepToward(a.depth) {
						steps++
					}
				}
				if left == 0 {
					for _, a := range ancestors[:n] {
						assert.True(t, w.task.descendsFrom(a))
						assert.False(t, w.task.descendsFrom(&task{depth: a.depth}))
					}
				}
			})
		})
		return steps
	})
}

func TestTasksThatOutliveADeepChainDoNotEachWalkIt(t *testing.T) {
	requireNearlyLinear(t, 500, func(t *testing.T, n int) (links int) {
		onNewPool(t, 1, func(w *Worker) {
			forkDeep(w, n, func(w *Worker, _ int) {
				forker := w.task
				Fork(w, func(*Worker) bool { // runs after the whole chain has ended
					for p := forker; p != nil; p = p.parent.Load() {
						links++
					}
					return true
				})
			})
		})
		return links
	})
}

func TestDeeplyNestedCallsCopyNothingThatGrows(t *testing.T) {
	requireNearlyLinear(t, 500, func(t *testing.T, n int) int {
		return onNewPool(t, 1, func(w *Worker) {
			_, err := invokeDeep(w, n, func(*Worker, int) {})
			assert.NoError(t, err)
		})
	})
}

func TestThievesDoNotLookAtTheGuestsOfEveryOuterCall(t *testing.T) {
	requireNearlyLinear(t, 50, func(t *testing.T, n int) (candidates int) {
		onNewPool(t, 2, func(w *Worker) {
			_, err := invokeDeep(w, n, func(w *Worker, _ int) {
				stolen := Fork(w, func(*Worker) bool { return true })
				synctest.Wait()
				assert.True(t, stolen.task.ended())
				candidates += len(listed(w.pool.workers.Load())) + len(listed(w.call.guests.Load())) + int(w.pool.guests.len.Load())
			})
			assert.NoError(t, err)
		})
		return candidates
	})
}

func TestStartingWorkersCopiesNothingThatGrows(t *testing.T) {
	requireNearlyLinear(t, 300, func(t *testing.T, n int) int {
		return onNewPool(t, 1, func(*Worker) {
			p := &Pool{parallelism: n}
			for range n {
				p.addWorker()
			}
		})
	})
}

func TestAGoexitTakesNoStackTraceAtEachLevel(t *testing.T) {
	p, err := New(1)
	require.NoError(t, err)
	allocations := func(bottom func()) float64 {
		return testing.AllocsPerRun(3, func() {
			_, err = Invoke(context.Background(), p, func(w *Worker) (bool, error) {
				return forkDeep(w, 100, func(_ *Worker, left int) {
					if left == 0 {
						bottom()
					}
				}), nil
			})
		})
	}
	returning := allocations(func() {})
	assert.Less(t, allocations(runtime.Goexit), returning+150, "a level may allocate its error, and no more")
	assert.Error(t, err)
	require.NoError(t, p.Close())
}
