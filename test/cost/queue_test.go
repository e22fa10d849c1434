//go:build invariants

package cost_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestDiscardOldestCostsTheSameBehindATaskThatItMayNotEvict(t *testing.T) {
	queues := maps.Clone(QueueMakers)
	queues["custom, lowest first"] = KindCustom.NewQueue // it pops the tasks from lines first, however often they are pushed back
	for name, newQueue := range queues {
		for _, fromLines := range []string{"one", "many"} {
			t.Run(name+"/"+fromLines, func(t *testing.T) {
				requireLinear(t, func(t *testing.T, n int) func() {
					p := FixedPool(t, 1, executor.WithQueue(newQueue(n)), executor.WithRejectPolicy(executor.DiscardOldest))
					HoldWorkers(t, p, 1)
					k := KeysOn[int](t, p, 1, 1)
					for key := range map[string]int{"one": 1, "many": n}[fromLines] {
						first := Accepted(t, k.For(key), Noop)
						Accepted(t, k.For(key), Noop, executor.Priority(-1))
						first.Cancel() // the second's turn has come
					}
					submitMany(t, p, n, Noop)
					return func() {
						submitMany(t, p, n, Noop)
						require.EqualValues(t, n, p.Stats().Discarded)
					}
				})
			})
		}
	}
}

func TestASubmitToAPausedCachedPoolCostsTheSameHoweverManyCameBefore(t *testing.T) {
	requireLinear(t, func(t *testing.T, n int) func() {
		p := BuildPool(t, executor.NewCached)
		p.Pause()
		return func() {
			for range n {
				Accepted(t, p, Noop)
				synctest.Wait()
			}
			p.Resume()
			require.NoError(t, p.AwaitIdle(t.Context()))
		}
	})
}

func TestCancelCostsTheSameHoweverManyTasksShareItsContext(t *testing.T) {
	onEachPlace(t, requireConstant, func(t *testing.T, e executor.Executor, _ Owner, n int) func() {
		HoldWorkers(t, e, 1)
		futures := submitMany(t, e, n, Noop)
		return func() {
			for _, i := range []int{n - 1, n / 2, 0} {
				require.True(t, futures[i].Cancel())
			}
		}
	})
}

func TestCancellingEveryTaskInTurnIsLinear(t *testing.T) {
	onEachPlace(t, requireLinear, func(t *testing.T, e executor.Executor, _ Owner, n int) func() {
		HoldWorkers(t, e, 1)
		futures := submitMany(t, e, n, Noop, executor.MaxWait(time.Hour))
		return func() {
			for i := range n {
				require.True(t, futures[i*7%n].Cancel())
			}
		}
	})
}

func TestTheEndOfAContextCostsNothingForOtherContextsTasks(t *testing.T) {
	onEachPlace(t, requireLinear, func(t *testing.T, e executor.Executor, p Owner, n int) func() {
		HoldWorkers(t, e, 1)
		var cancels []context.CancelFunc
		for range n {
			ctx, cancel := context.WithCancel(t.Context())
			cancels = append(cancels, cancel)
			Granted(e.Submit(ctx, Noop))
		}
		return func() {
			for _, cancel := range slices.Backward(cancels) {
				cancel()
				synctest.Wait()
			}
			require.Zero(t, p.Stats().Queued)
		}
	})
}

func TestStatsPauseAndResumeCostTheSameHoweverManyTasksWait(t *testing.T) {
	onEachPlace(t, requireConstant, func(t *testing.T, e executor.Executor, p Owner, n int) func() {
		HoldWorkers(t, e, 1)
		submitMany(t, e, n, Noop)
		return func() {
			for range 10 {
				p.Pause()
				require.Equal(t, n, p.Stats().Queued)
				p.Resume()
			}
		}
	})
}

func TestATaskCostsTheSameHoweverManyWorkersIdleOrKeysAreBusy(t *testing.T) {
	requireConstant(t, func(t *testing.T, n int) func() {
		p := roomyPool(t, 2*n)
		p.Prestart()
		k := KeysOn[int](t, p, 1, 1)
		for key := range n {
			submitMany(t, k.For(key), 2, CauseOfEnd)
		}
		return func() {
			for range 50 {
				require.NoError(t, SubmitAndWait(t.Context(), k.For(-1), Noop))
				synctest.Wait()
			}
		}
	})
}

func TestResettingATimerCostsNoMoreThanALogarithm(t *testing.T) {
	requireLinear(t, func(t *testing.T, n int) func() {
		s := TimerPool(t, 2)
		var timers []SeriesFuture
		for i := range n {
			timers = append(timers, Granted(s.Schedule(t.Context(), time.Hour+time.Duration(i), Noop)))
		}
		return func() {
			for i, f := range timers {
				require.True(t, f.Reset(time.Minute-time.Duration(i)))
				synctest.Wait()
			}
			require.NoError(t, s.AwaitIdle(t.Context()))
		}
	})
}
