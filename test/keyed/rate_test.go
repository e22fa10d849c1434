package keyed_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// paced returns a bulkhead of p with a rate and a long line.
func paced(t *testing.T, p *executor.Pool, running int, perSecond float64, burst int) *executor.Limited {
	l := BulkheadOn(t, p, running, executor.Unbounded)
	require.NoError(t, l.SetRate(executor.Rate{PerSecond: perSecond, Burst: burst}))
	return l
}

func submitTimes(t *testing.T, e executor.Executor, n int, fn func(context.Context) error) {
	for range n {
		Accepted(t, e, fn)
	}
}

func TestRateIsATokenBucket(t *testing.T) {
	for _, c := range []struct {
		rate executor.Rate
		want []time.Duration
	}{
		{executor.Rate{}, Times(time.Second, 0, 0, 0, 0, 0)},
		{executor.Rate{PerSecond: 1}, Times(time.Second, 0, 1, 2, 3, 4)},
		{executor.Rate{PerSecond: 4, Burst: 3}, Times(250*time.Millisecond, 0, 0, 0, 1, 2)},
		{executor.Rate{PerSecond: 0.125, Burst: 1}, Times(8*time.Second, 0, 1, 2, 3, 4)},
	} {
		for _, running := range []int{1, 4} {
			InBubble(t, fmt.Sprint(c.rate, running), func(t *testing.T) {
				l := paced(t, FixedPool(t, 2), running, c.rate.PerSecond, c.rate.Burst)
				for range 2 { // an idle hour saves up no more than Burst
					w := NewStopwatch()
					submitTimes(t, l, 5, w.Task())
					Elapse(time.Hour)
					require.Equal(t, c.want, w.All())
				}
			})
		}
	}
}

func TestARateDoesNotDriftOverManyTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := FixedPool(t, 2), NewStopwatch()
		submitTimes(t, paced(t, p, 2, 3, 1), 3001, Noop)
		require.NoError(t, p.Close(), "the rate binds the drain too")
		require.InDelta(t, 1000, w.Elapsed().Seconds(), 0.001)
	})
}

func TestABusyOrPausedPoolSavesUpNoMoreThanBurst(t *testing.T) {
	for _, state := range []string{"busy", "paused"} {
		InBubble(t, state, func(t *testing.T) {
			p := FixedPool(t, 1)
			l, release := paced(t, p, 10, 1, 2), p.Resume
			if state == "busy" {
				release = HoldWorkers(t, p, 1)
			} else {
				p.Pause()
			}
			w := NewStopwatch()
			submitTimes(t, l, 5, w.Task())
			Elapse(time.Minute)
			require.Equal(t, executor.KeyStats{Running: 2, Waiting: 3}, l.Stats())
			release()
			Elapse(time.Minute)
			require.Equal(t, Times(time.Second, 60, 60, 61, 62, 63), w.All())
		})
	}
}

func TestATaskThatNeverStartsSpendsNoToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(1))
		l, release := paced(t, p, 5, 1, 1), HoldWorkers(t, p, 1)
		require.True(t, Accepted(t, l, Forbidden(t)).Cancel())
		filler := Accepted(t, p, Noop)
		require.ErrorIs(t, l.TryExecute(func() {}), executor.ErrFull)
		release()
		RequireSucceeded(t, filler)
		RequireSucceeded(t, Accepted(t, l, Noop))
	})
}

func TestATaskWithoutATokenWaitsInLineInOrderAndCountsAgainstWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithRejectPolicy(executor.Abort))
		l := paced(t, p, 4, 1, 1)
		require.NoError(t, l.SetLimits(executor.Limits{Running: 4, Waiting: 3}))
		RequireSucceeded(t, Accepted(t, l, Noop))
		var order Recorder[int]
		leaves := Accepted(t, l, Forbidden(t))
		Accepted(t, l, Adding(&order, 1))
		Accepted(t, l, Adding(&order, 2))
		require.ErrorIs(t, l.Execute(func() {}), executor.ErrFull)
		require.Equal(t, executor.KeyStats{Waiting: 3}, l.Stats())
		RequireSucceeded(t, Accepted(t, p, Noop))

		require.True(t, leaves.Cancel())
		time.Sleep(time.Second) // the next submit races the token
		Accepted(t, l, Adding(&order, 3))
		Elapse(2 * time.Second)
		require.Equal(t, []int{1, 2, 3}, order.All())
	})
}

func TestWithNoLineATaskWithoutATokenIsRefusedOrItsSubmitterWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, w := BulkheadOn(t, FixedPool(t, 2), 2, 0), NewStopwatch()
		require.NoError(t, l.SetRate(executor.Rate{PerSecond: 1}))
		require.NoError(t, l.TryExecute(func() {}))
		Elapse(time.Second - 1)
		require.ErrorIs(t, l.TryExecute(func() {}), executor.ErrFull)
		Elapse(1)
		require.NoError(t, l.TryExecute(func() {}))
		submitTimes(t, l, 3, w.Task())
		synctest.Wait()
		require.Equal(t, Times(time.Second, 2, 3, 4), w.All())
	})
}

func TestEachAttemptTakesAToken(t *testing.T) {
	for _, running := range []int{1, 2} {
		InBubble(t, fmt.Sprint("Running ", running), func(t *testing.T) {
			w := NewStopwatch()
			require.NoError(t, SubmitAndWait(t.Context(), paced(t, FixedPool(t, 2), running, 1, 2), w.Flaky(4), RetryEvery(0)))
			require.Equal(t, Times(time.Second, 0, 0, 1, 2, 3), w.All())
		})
	}
}

func TestARateBindsNestedWorkEvenOnALentSlot(t *testing.T) {
	for _, running := range []int{1, 2} {
		InBubble(t, fmt.Sprint("Running ", running), func(t *testing.T) {
			l, w := paced(t, FixedPool(t, 1), running, 1, 1), NewStopwatch()
			f := Accepted(t, l, func(ctx context.Context) error {
				return Refusal(executor.InvokeAll(ctx, l, slices.Repeat(IntTasks{Valued(w.Task())}, 3)))
			})
			Elapse(3 * time.Second)
			RequireSucceeded(t, f)
			require.Equal(t, Times(time.Second, 1, 2, 3), w.All())
		})
	}
}

func TestARateBindsATaskOnItsCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _, release := SaturatedPool(t, executor.WithRejectPolicy(executor.CallerRuns))
		l, w := paced(t, p, 2, 1, 1), NewStopwatch()
		submitTimes(t, l, 2, w.Task())
		require.Len(t, w.All(), 1)
		release()
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 0, 1), w.All())
	})
}

func TestAnInnerAndAnOuterRateBothHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysIn[int](t, paced(t, FixedPool(t, 4), 4, 1, 1), 1, 10)
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 0.25}))
		a, b := NewStopwatch(), NewStopwatch()
		submitTimes(t, k.For(0), 3, a.Task())
		submitTimes(t, k.For(1), 3, b.Task())
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 0, 4, 8), a.All())
		require.Equal(t, Times(time.Second, 1, 5, 9), b.All())
	})
}

func TestAChangeOfRateActsAtOnceOnTasksThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, w := KeysOn[int](t, FixedPool(t, 1), 1, 10), NewStopwatch()
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 0.001}))
		submitTimes(t, k.For(1), 6, w.Task())
		synctest.Wait()
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 1}))
		Elapse(2 * time.Second)
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 0.5}))
		Elapse(3 * time.Second)
		require.NoError(t, k.SetRate(executor.Rate{}))
		synctest.Wait()
		require.Equal(t, Times(time.Second, 0, 1, 2, 4, 5, 5), w.All())
	})
}

func TestSettingTheSameRateAgainGivesNoTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, w, rate := KeysOn[int](t, FixedPool(t, 1), 1, 10), NewStopwatch(), executor.Rate{PerSecond: 1}
		for range 3 {
			require.NoError(t, errors.Join(k.SetRate(rate), k.SetKeyRate(1, rate)))
			require.NoError(t, SubmitAndWait(t.Context(), k.For(1), w.Task()))
			k.ResetKey(1)
		}
		require.Equal(t, Times(time.Second, 0, 1, 2), w.All())
	})
}

func TestEachKeyHasItsOwnBucketAndMayHaveItsOwnRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := KeysOn[string](t, FixedPool(t, 1), 1, 10)
		require.NoError(t, k.SetKeyRate("slow", executor.Rate{PerSecond: 0.5}))
		require.NoError(t, k.SetKeyRate("free", executor.Rate{}))
		require.NoError(t, k.SetKeyRate("reset", executor.Rate{PerSecond: 100}))
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 1}))
		k.ResetKey("reset")
		for key, step := range map[string]time.Duration{"a": 1, "b": 1, "slow": 2, "free": 0, "reset": 1} {
			w := NewStopwatch()
			submitTimes(t, k.For(key), 3, w.Task())
			defer func() { assert.Equal(t, Times(step*time.Second, 0, 1, 2), w.All(), key) }()
		}
		Elapse(time.Minute)
	})
}

func TestAnIdleKeyIsForgottenOnceItsBucketIsFullAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 20_000
		k := KeysOn[int](t, FixedPool(t, 1), 1, 0)
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 1}))
		before := HeapInUse()
		for key := range keys {
			require.NoError(t, k.For(key).Execute(func() {}))
		}
		Elapse(time.Second / 2)
		require.ErrorIs(t, k.For(7).TryExecute(func() {}), executor.ErrFull, "it is remembered until then")
		Elapse(time.Second)
		require.Empty(t, maps.Collect(k.All()))
		require.Less(t, HeapInUse()-before, int64(8*keys))
		require.NoError(t, k.For(7).TryExecute(func() {}))
	})
}

func TestABucketThatIsRefillingDelaysNeitherIdlenessNorClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		k := KeysOn[int](t, p, 1, 1)
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 0.001}))
		RequireSucceeded(t, Accepted(t, k.For(1), Noop), Accepted(t, k.For(2), Noop))
		require.True(t, Accepted(t, k.For(1), Forbidden(t)).Cancel())
		require.NoError(t, ResultNow(t, GoCall(func() error { return p.AwaitIdle(t.Context()) })))
		require.NoError(t, ResultNow(t, GoCall(p.Close)))
	})
}

func TestAnExtremeRateNeitherOverflowsNorStalls(t *testing.T) {
	for rate, runs := range map[executor.Rate]int{
		{PerSecond: math.SmallestNonzeroFloat64}: 1, {PerSecond: 1e-12, Burst: 2}: 2,
		{PerSecond: math.MaxFloat64}: 5, {PerSecond: 1e-9, Burst: executor.Unbounded}: 5,
	} {
		InBubble(t, fmt.Sprint(rate), func(t *testing.T) {
			w := NewStopwatch()
			submitTimes(t, paced(t, FixedPool(t, 1), 1, rate.PerSecond, rate.Burst), 5, w.Task())
			Elapse(1000 * time.Hour)
			require.Len(t, w.All(), runs)
		})
	}
}

func TestABadRateIsErrInvalidAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		l, k := paced(t, p, 1, 1, 1), KeysOn[any](t, p, 1, 10)
		require.NoError(t, k.SetRate(executor.Rate{PerSecond: 1}))
		for value, rate := range map[string]executor.Rate{"-2": {PerSecond: -2}, "NaN": {PerSecond: math.NaN()}, "-Inf": {PerSecond: math.Inf(-1)}, "-3": {PerSecond: 1, Burst: -3}} {
			AssertInvalid(t, l.SetRate(rate), value)
			AssertInvalid(t, k.SetRate(rate), value)
			AssertInvalid(t, k.SetKeyRate(1, rate), value)
		}
		for _, e := range []executor.Executor{l, k.For(1)} {
			w := NewStopwatch()
			submitTimes(t, e, 3, w.Task())
			Elapse(time.Minute)
			require.Equal(t, Times(time.Second, 0, 1, 2), w.All())
		}
	})
}

func TestAnAwaitedTaskOnALentSlotTakesTheTokenOfOneThatHasNotStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := paced(t, FixedPool(t, 1), 2, 1, 1)
		awaited, displaced := NewStopwatch(), NewStopwatch()
		f := Accepted(t, l, func(ctx context.Context) error {
			Accepted(t, l, displaced.Task())
			time.Sleep(time.Minute) // that task reserves the only token, and has no worker
			return SubmitAndWait(ctx, l, awaited.Task())
		})
		Elapse(time.Hour)
		RequireSucceeded(t, f)
		require.Equal(t, Times(time.Second, 60), awaited.All())
		require.Equal(t, Times(time.Second, 61), displaced.All())
		require.Zero(t, l.Stats())
	})
}
