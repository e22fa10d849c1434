package keyed_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestATenantsLimitAndAnOrderForEachOfItsAccountsCombine(t *testing.T) {
	OnTinyQueues(t, 8, func(t *testing.T, p *executor.Pool) {
		tenants := KeysOn[string](t, p, 2, executor.Unbounded)
		var crowds [2]Crowd
		var orders [2][5]Recorder[int]
		for tenant, name := range []string{"a", "b"} {
			accounts := KeysIn[int](t, tenants.For(name), 1, executor.Unbounded)
			for i := range 20 {
				Accepted(t, accounts.For(i%5), func(ctx context.Context) error {
					orders[tenant][i%5].Add(i / 5)
					return crowds[tenant].Visit(ctx)
				})
			}
		}
		require.NoError(t, p.Close())
		for tenant := range crowds {
			require.Equal(t, 2, crowds[tenant].Peak())
			for account := range 5 {
				require.Equal(t, []int{0, 1, 2, 3}, orders[tenant][account].All())
			}
		}
	})
}

func TestTheNarrowestOfBulkheadsAtAnyDepthIsTheLimit(t *testing.T) {
	for narrow := range 6 {
		InBubble(t, fmt.Sprint(narrow), func(t *testing.T) {
			p := FixedPool(t, 8)
			var e executor.Executor = p
			for depth := range 6 {
				running := 5
				if depth == narrow {
					running = 2
				}
				if depth%2 == 0 {
					e = BulkheadIn(t, e, running, executor.Unbounded)
				} else {
					e = KeysIn[int](t, e, running, executor.Unbounded).For(depth)
				}
			}
			var crowd Crowd
			w := NewStopwatch()
			for range 20 {
				Accepted(t, e, crowd.Visit)
			}
			require.NoError(t, p.Close())
			require.Equal(t, 2, crowd.Peak())
			require.Equal(t, 10*time.Second, w.Elapsed())
		})
	}
}

func TestATaskWithAFreeInnerSlotGoesThroughTheOutersAdmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer := BulkheadOn(t, FixedPool(t, 4), 1, 1)
		inner := KeysIn[int](t, outer, 1, 5)
		release := HoldWorkers(t, outer, 1)
		oldest := Accepted(t, inner.For(1), Forbidden(t))
		require.Equal(t, executor.KeyStats{Running: 1}, inner.Stats(), "it keeps the inner slot while it waits for the outer one")
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 1}, outer.Stats())

		require.ErrorIs(t, inner.For(2).TryExecute(func() {}), executor.ErrFull)
		require.ErrorIs(t, Refusal(inner.For(2).Submit(t.Context(), Forbidden(t), executor.OnFull(executor.Abort))), executor.ErrFull)
		AssertDropped(t, Accepted(t, inner.For(2), Forbidden(t), executor.OnFull(executor.Discard)), executor.ErrDiscarded)
		require.ErrorIs(t, Refusal(inner.For(2).Submit(t.Context(), Forbidden(t), executor.MaxWait(time.Second))), executor.ErrFull)
		require.Equal(t, executor.KeyStats{Running: 1}, inner.Stats(), "a refused task keeps no slot")

		newest := Accepted(t, inner.For(2), Noop, executor.OnFull(executor.DiscardOldest))
		AssertDropped(t, oldest, executor.ErrDiscarded)
		blocked := GoCall(func() error {
			return SubmitAndWait(t.Context(), inner.For(3), Noop, executor.OnFull(executor.CallerRuns))
		})
		require.Empty(t, blocked)
		require.Equal(t, 1, outer.Stats().Blocked)
		release()
		RequireSucceeded(t, newest)
		require.NoError(t, ResultNow(t, blocked))
		require.Zero(t, inner.Stats())
		require.Zero(t, outer.Stats())
	})
}

func TestATaskThatWaitedInTheInnerLineIsNeverRefusedByTheOuter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer := BulkheadOn(t, FixedPool(t, 4, executor.WithRejectPolicy(executor.Abort)), 1, 0)
		inner := BulkheadIn(t, outer, 1, 5)
		release := HoldWorkers(t, inner, 1)
		first, second := Accepted(t, inner, Noop), Accepted(t, inner, Noop)
		require.NoError(t, inner.SetLimits(executor.Limits{Running: 3, Waiting: 5}))
		require.Equal(t, executor.KeyStats{Running: 3}, inner.Stats())
		require.Equal(t, executor.KeyStats{Running: 1, Waiting: 2}, outer.Stats())
		release()
		RequireSucceeded(t, first, second)
	})
}

func TestATaskThatLeavesTheOuterLinePassesOnItsInnerSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer := BulkheadOn(t, FixedPool(t, 4), 1, 5)
		inner := BulkheadIn(t, outer, 1, 5)
		release := HoldWorkers(t, outer, 1)
		ctx, cancel := context.WithCancel(t.Context())
		first, second, third := Accepted(t, inner, Forbidden(t)), Granted(inner.Submit(ctx, Forbidden(t))), Accepted(t, inner, Noop)
		require.True(t, first.Cancel())
		cancel()
		RequireNeverRan(t, ErrorNow(t, second), context.Canceled)
		require.Equal(t, executor.KeyStats{Running: 1}, inner.Stats())
		release()
		RequireSucceeded(t, third)
	})
}

func TestShutdownNowHandsBackTheTasksOfInnerLinesInTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		accounts := KeysIn[int](t, BulkheadOn(t, p, 1, 10), 1, 10)
		p.Pause()
		var orders [3]Recorder[int]
		for i := range 12 {
			Accepted(t, accounts.For(i%3), Adding(&orders[i%3], i/3))
		}
		for _, task := range p.ShutdownNow() {
			require.NoError(t, task.Run(t.Context()))
		}
		for account := range orders {
			require.Equal(t, []int{0, 1, 2, 3}, orders[account].All())
		}
		require.Zero(t, accounts.Stats())
	})
}

func TestALentOuterSlotAlsoServesTheTasksThatMustComeFirst(t *testing.T) {
	OnTinyQueues(t, 1, func(t *testing.T, p *executor.Pool) {
		accounts := KeysIn[string](t, BulkheadOn(t, p, 1, 5), 1, 5)
		var order Recorder[string]
		RequireSucceeded(t, Accepted(t, accounts.For("a"), func(ctx context.Context) error {
			defer order.Add("the wait returned")
			for _, name := range []string{"c1", "b1", "b2"} {
				Accepted(t, accounts.For(name[:1]), Adding(&order, name))
			}
			return SubmitAndWait(ctx, accounts.For("b"), Adding(&order, "b3"))
		}))
		require.Equal(t, []string{"b1", "b2", "b3", "the wait returned", "c1"}, order.All())
	})
}

func TestAnOuterLimitHoldsOnAWorkerThatIsLentFromOutsideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 2), NewStopwatch()
		outer := BulkheadOn(t, p, 1, 5)
		Accepted(t, outer, Taking(time.Minute))
		require.NoError(t, SubmitAndWait(t.Context(), p, func(ctx context.Context) error { return SubmitAndWait(ctx, BulkheadIn(t, outer, 3, 5), w.Task()) }))
		require.Equal(t, Times(time.Minute, 1), w.All())
	})
}

func TestABulkheadInsideAKeyOutlivesThatKeysIdleMoments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tenants := KeysOn[string](t, FixedPool(t, 4), 1, 5)
		inner := BulkheadIn(t, tenants.For("a"), 4, 5)
		for range 3 {
			var crowd Crowd
			Accepted(t, inner, crowd.Visit)
			Accepted(t, tenants.For("a"), crowd.Visit)
			Accepted(t, inner, crowd.Visit)
			Elapse(time.Minute)
			require.Equal(t, 1, crowd.Peak())
			require.Empty(t, maps.Collect(tenants.All()))
		}
	})
}

func TestABulkheadRefusesABadParentOrBadLimits(t *testing.T) {
	p, good := FixedPool(t, 1), executor.Limits{Running: 1}
	for _, e := range []executor.Executor{nil, (*executor.Pool)(nil), (*executor.Limited)(nil), new(executor.Pool), new(executor.Limited), new(executor.Keyed[int]).For(1), KeysOn[float64](t, p, 1, 1).For(math.NaN())} {
		AssertInvalid(t, Refusal(executor.NewLimitedIn(e, good)), "")
		AssertInvalid(t, Refusal(executor.NewKeyedIn[int](e, good)), "")
	}
	AssertInvalid(t, Refusal(executor.NewLimitedIn(p, executor.Limits{Running: -3})), "-3")
	AssertInvalid(t, Refusal(executor.NewKeyedIn[int](p, executor.Limits{Running: 1, Waiting: -4})), "-4")
}

func TestARetryThatKeepsAnOuterSlotIsNotLockedOutOfTheInnerLine(t *testing.T) {
	for _, burst := range []int{0, 1, 3} {
		InBubble(t, fmt.Sprint("Burst ", burst), func(t *testing.T) {
			inner := BulkheadIn(t, BulkheadOn(t, FixedPool(t, 4), 1, 10), 2, 10)
			require.NoError(t, inner.SetRate(executor.Rate{PerSecond: float64(burst), Burst: burst}))
			var order Recorder[int]
			last := Accepted(t, inner, func(ctx context.Context) error { order.Add(0); return NewStopwatch().Flaky(2)(ctx) }, RetryEvery(time.Minute))
			for i := range 3 { // they take the inner slots, and wait for the outer one
				last = Accepted(t, inner, Adding(&order, i+1))
			}
			Elapse(time.Hour)
			RequireSucceeded(t, last)
			require.Equal(t, []int{0, 0, 0, 1, 2, 3}, order.All())
			require.Zero(t, inner.Stats())
		})
	}
}

func TestANestedWaitGetsThroughAWideInnerLineWhoseHoldersWaitForTheOuterOne(t *testing.T) {
	for _, outerRunning := range []int{1, 2} {
		InBubble(t, fmt.Sprint("outer Running ", outerRunning), func(t *testing.T) {
			p := FixedPool(t, 1)
			outer := BulkheadOn(t, p, outerRunning, 10)
			inner := BulkheadIn(t, outer, 3, 10)
			var order Recorder[string]
			RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error {
				Accepted(t, outer, Adding(&order, "outer"))
				for range 4 {
					Accepted(t, inner, Adding(&order, "inner"))
				}
				return SubmitAndWait(ctx, inner, Adding(&order, "awaited"))
			}))
			require.Len(t, order.All(), 6)
			if outerRunning > 1 {
				require.Equal(t, "awaited", order.All()[0], "no task must come first in wide lines")
			}
			require.Zero(t, inner.Stats())
			require.Zero(t, outer.Stats())
		})
	}
}

func TestATaskThatHoldsAnOuterSlotCanWaitThroughAnInnerLineWhoseHoldersWaitForThatSlot(t *testing.T) {
	for _, running := range []int{1, 2} {
		InBubble(t, fmt.Sprint("inner Running ", running), func(t *testing.T) {
			outer := BulkheadOn(t, FixedPool(t, 2), 1, 10)
			inner := BulkheadIn(t, outer, running, 10)
			var order Recorder[int]
			RequireSucceeded(t, Accepted(t, outer, func(ctx context.Context) error {
				for i := range 3 {
					Accepted(t, inner, Adding(&order, i))
				}
				return SubmitAndWait(ctx, inner, Adding(&order, 3))
			}))
			require.ElementsMatch(t, []int{0, 1, 2, 3}, order.All())
			if running == 1 {
				require.IsIncreasing(t, order.All())
			}
		})
	}
}

func TestKeysOnAScheduledPoolKeepTheirOrderTheirRateAndCoalesce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		k := KeysIn[int](t, s, 1, 5)
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 1}))
		s.Pause()
		stale := Accepted(t, k.For(1), Forbidden(t), executor.Coalesce())
		Accepted(t, k.For(1), w.Flaky(1), executor.Coalesce(), RetryEvery(5*time.Second))
		AssertDropped(t, stale, executor.ErrDiscarded)
		submitTimes(t, k.For(1), 2, w.Task())
		s.Resume()
		Elapse(5 * time.Second)
		require.NoError(t, s.Close())
		require.Equal(t, Times(time.Second, 0, 5, 6, 7), w.All())
		require.Zero(t, k.Stats())
	})
}

func TestATaskThatWaitedInTheInnerLineTakesNoRoomInTheOuter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outer := BulkheadOn(t, FixedPool(t, 4, executor.WithRejectPolicy(executor.DiscardOldest)), 1, 1)
		inner := BulkheadIn(t, outer, 1, 5)
		release := HoldWorkers(t, inner, 1)
		waited := Accepted(t, inner, Noop)
		require.NoError(t, inner.SetLimits(executor.Limits{Running: 2, Waiting: 5}))
		victim := Accepted(t, outer, Forbidden(t), executor.OnFull(executor.Abort))
		last := Accepted(t, outer, Noop)
		AssertDropped(t, victim, executor.ErrDiscarded)
		release()
		RequireSucceeded(t, waited, last)
	})
}
