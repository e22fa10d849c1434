package executor_test

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

const longestDelay = time.Duration(math.MaxInt64)

func TestADelayedTaskRunsAtItsDueTimeAndNoSooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 2)
		f := granted(executor.Schedule(t.Context(), s, time.Hour, func(context.Context) (int, error) { return 7, errFirst }))
		require.Equal(t, time.Hour, f.Delay())
		elapse(time.Hour - 1)
		require.Equal(t, executor.TaskQueued, f.State())
		require.Equal(t, time.Nanosecond, f.Delay())
		elapse(1)
		require.Equal(t, executor.TaskDone, f.State())
		require.Zero(t, f.Delay())
		v, err := f.Get(t.Context())
		require.Equal(t, 7, v)
		require.Same(t, errFirst, err)
	})
}

func TestANegativeDelayAndTheExecutorMethodsAreZeroDelaysInOrderOfSubmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := timerPool(t, 1), t.Context()
		var order recorder[int]
		release := holdWorkers(t, s, 1)
		require.NoError(t, s.Execute(func() { order.add(0) }))
		granted(s.Schedule(ctx, -time.Hour, noting(&order, 1)))
		require.NoError(t, s.TryExecute(func() { order.add(2) }))
		require.NoError(t, s.ExecuteAfter(ctx, math.MinInt64, noting(&order, 3)))
		require.NoError(t, s.ExecuteContext(ctx, noting(&order, 4)))
		granted(s.Submit(ctx, noting(&order, 5), executor.Priority(9)))
		release()
		synctest.Wait()
		require.Equal(t, []int{0, 1, 2, 3, 4, 5}, order.all())
	})
}

func TestTheLargestDurationDisturbsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := timerPool(t, 1), t.Context()
		elapse(time.Hour) // so that adding to the pool's clock overflows
		never := []*executor.ScheduledFuture[struct{}]{
			granted(s.Schedule(ctx, longestDelay, forbidden(t))),
			granted(s.Schedule(ctx, longestDelay, forbidden(t), executor.Jitter(longestDelay), executor.MaxWait(longestDelay))),
			granted(s.ScheduleAtFixedRate(ctx, longestDelay, longestDelay, forbidden(t))),
			granted(s.Schedule(ctx, time.Second, forbidden(t))),
		}
		require.True(t, never[3].Reset(longestDelay))
		w := newStopwatch()
		never = append(never,
			granted(s.ScheduleAtFixedRate(ctx, 0, longestDelay, w.task())),
			granted(s.ScheduleAtFixedRate(ctx, 0, longestDelay, w.task(), executor.CatchUp())),
			granted(s.ScheduleWithFixedDelay(ctx, 0, longestDelay, w.task())))
		granted(s.Schedule(ctx, 0, w.task()))
		granted(s.Schedule(ctx, time.Second, w.task(), executor.MaxWait(longestDelay)))
		elapse(1000 * time.Hour)
		require.Equal(t, times(time.Second, 0, 0, 0, 0, 1), w.all())
		for _, f := range never {
			require.Greater(t, f.Delay(), longestDelay/2)
		}
	})
}

func TestTimersFireAsASortedSliceWouldThroughSchedulesCancelsAndResets(t *testing.T) {
	rng := rand.New(rand.NewPCG(testSeed(t), 0))
	synctest.Test(t, func(t *testing.T) {
		type firing struct {
			id int
			at time.Duration
		}
		var (
			s, w          = timerPool(t, 1), newStopwatch()
			futures       []*executor.ScheduledFuture[struct{}]
			waiting, want []firing
			got           recorder[firing]
		)
		delay := func() time.Duration { return time.Duration(1+rng.IntN(200)) * time.Second } // many ties
		advance := func(d time.Duration) {
			elapse(d)
			slices.SortFunc(waiting, func(a, b firing) int { return cmp.Or(cmp.Compare(a.at, b.at), a.id-b.id) })
			for len(waiting) > 0 && waiting[0].at <= w.elapsed() {
				want, waiting = append(want, waiting[0]), waiting[1:]
			}
			require.Equal(t, len(waiting), s.Stats().Queued)
		}
		for range 8000 {
			op := rng.IntN(100)
			if op < 55 || len(futures) == 0 {
				id, d := len(futures), delay()
				futures = append(futures, granted(s.Schedule(t.Context(), d, func(context.Context) error {
					got.add(firing{id, w.elapsed()})
					return nil
				})))
				waiting = append(waiting, firing{id, w.elapsed() + d})
				continue
			}
			id := len(futures) - 1 - rng.IntN(min(len(futures), 1000))
			i := slices.IndexFunc(waiting, func(f firing) bool { return f.id == id })
			switch {
			case op < 72:
				require.Equal(t, i >= 0, futures[id].Cancel())
				if i >= 0 {
					waiting = slices.Delete(waiting, i, i+1)
				}
			case op < 98:
				d := delay()
				require.Equal(t, i >= 0, futures[id].Reset(d))
				if i >= 0 {
					require.Equal(t, d, futures[id].Delay())
					waiting[i].at = w.elapsed() + d
				}
			default:
				advance(time.Duration(rng.IntN(8)) * time.Second)
			}
		}
		advance(time.Hour)
		require.Equal(t, want, got.all())
	})
}

func TestNoTimerIsLateWhileAWorkerIsFree(t *testing.T) {
	inBubble(t, "a new head wakes the leader", func(t *testing.T) {
		s, w := timerPool(t, 3), newStopwatch()
		for _, d := range times(time.Second, 100, 10, 1) {
			granted(s.Schedule(t.Context(), d, w.task()))
			synctest.Wait()
		}
		elapse(time.Hour)
		require.Equal(t, times(time.Second, 1, 10, 100), w.all())
	})
	inBubble(t, "a leader that leaves with a task wakes a successor", func(t *testing.T) {
		s, w := timerPool(t, 3), newStopwatch()
		for _, d := range times(time.Second, 1, 1, 2, 3) {
			granted(s.Schedule(t.Context(), d, w.task(times(time.Second, 10, 10, 10)...)))
		}
		elapse(time.Hour)
		require.Equal(t, times(time.Second, 1, 1, 2, 11), w.all())
	})
	inBubble(t, "the head is cancelled", func(t *testing.T) {
		s, w := timerPool(t, 2), newStopwatch()
		head := granted(s.Schedule(t.Context(), time.Second, forbidden(t)))
		granted(s.Schedule(t.Context(), 5*time.Second, w.task()))
		synctest.Wait()
		require.True(t, head.Cancel())
		elapse(time.Hour)
		require.Equal(t, times(time.Second, 5), w.all())
	})
	inBubble(t, "the pool shrinks", func(t *testing.T) {
		s, w := timerPool(t, 4), newStopwatch()
		require.Equal(t, 4, s.Prestart())
		granted(s.Schedule(t.Context(), time.Second, w.task()))
		synctest.Wait()
		require.NoError(t, s.Resize(1))
		elapse(time.Hour)
		require.Equal(t, times(time.Second, 1), w.all())
		require.Equal(t, 1, s.Stats().Workers)
	})
	inBubble(t, "the pool grows", func(t *testing.T) {
		s, c := timerPool(t, 1), new(crowd)
		for range 9 {
			granted(s.Submit(t.Context(), c.visit))
		}
		synctest.Wait()
		require.NoError(t, s.Resize(4))
		synctest.Wait()
		require.Equal(t, 4, s.Stats().Active)
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.Equal(t, 4, c.peak())
	})
	inBubble(t, "a task ends its worker's goroutine", func(t *testing.T) {
		s, w := timerPool(t, 1, new(handlerLog).option()), newStopwatch()
		require.NoError(t, s.Execute(runtime.Goexit))
		granted(s.Schedule(t.Context(), time.Second, w.task()))
		elapse(time.Hour)
		require.Equal(t, times(time.Second, 1), w.all())
	})
}

func TestTheLastWorkerOutstaysTheKeepAliveWhileTimersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 3, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		s.Prestart()
		w := newStopwatch()
		granted(s.Schedule(t.Context(), time.Hour, w.task(time.Minute)))
		granted(s.Schedule(t.Context(), time.Hour, w.task()))
		last := granted(s.Schedule(t.Context(), 9*time.Hour, forbidden(t)))
		elapse(time.Minute)
		require.Equal(t, 1, s.Stats().Workers)
		elapse(2 * time.Hour)
		require.Equal(t, times(time.Hour, 1, 1), w.all(), "a retired worker is replaced when it is needed")
		require.Equal(t, 1, s.Stats().Workers)
		last.Cancel()
		elapse(time.Second)
		require.Zero(t, s.Stats().Workers)
	})
}

func TestPendingTimersNeedNoGoroutinesOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := runtime.NumGoroutine()
		s := timerPool(t, 2)
		require.LessOrEqual(t, runtime.NumGoroutine(), before, "building a pool starts none")
		for range 1000 {
			granted(s.Schedule(t.Context(), time.Hour, noop))
		}
		synctest.Wait()
		require.LessOrEqual(t, runtime.NumGoroutine(), before+2)
	})
}

func TestResetMovesOnlyARunThatIsStillWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		f := granted(s.Schedule(t.Context(), time.Second, w.task(time.Second), executor.MaxWait(time.Second)))
		synctest.Wait()
		require.True(t, f.Reset(time.Hour))
		elapse(10 * time.Second)
		require.True(t, f.Reset(-time.Hour))
		synctest.Wait()
		require.Equal(t, executor.TaskRunning, f.State())
		require.False(t, f.Reset(time.Second))
		elapse(time.Hour)
		require.False(t, f.Reset(time.Second))
		elapse(time.Hour)
		require.Equal(t, times(time.Second, 10), w.all())
	})
}

func TestAWaitingTimerIsDroppedAtOnceByCancelOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1)
		release := holdWorkers(t, s, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		canceled := granted(s.Schedule(ctx, time.Hour, forbidden(t)))
		expired := granted(s.Schedule(ctx, time.Hour, forbidden(t)))
		detached := granted(s.Schedule(ctx, time.Hour, taking(time.Second), executor.Detached()))

		require.True(t, canceled.Cancel())
		require.False(t, canceled.Cancel())
		require.Equal(t, executor.TaskDropped, canceled.State())
		requireNeverRan(t, errorNow(t, canceled), context.Canceled)
		elapse(time.Second)
		requireNeverRan(t, errorNow(t, expired), context.DeadlineExceeded)
		require.Equal(t, 1, s.Stats().Queued)
		require.ErrorIs(t, s.ExecuteAfter(ctx, time.Hour, forbidden(t)), context.DeadlineExceeded)
		release()
		require.NoError(t, refusal(detached.Get(t.Context())))
	})
}

func TestAFailureOfExecuteAfterGoesToOnDoneOrElseToTheHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log handlerLog
		var done recorder[error]
		s := timerPool(t, 1, log.option())
		require.NoError(t, s.ExecuteAfter(t.Context(), time.Second, failing(errFirst), executor.Named("a")))
		require.NoError(t, s.ExecuteAfter(t.Context(), time.Second, failing(errSecond), executor.OnDone(done.add)))
		granted(s.Schedule(t.Context(), time.Second, failing(errSecond)))
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.Equal(t, []error{errFirst}, log.errs.all())
		require.Equal(t, "a", log.tasks.all()[0].Name())
		require.Equal(t, []error{errSecond}, done.all())

		require.NoError(t, s.ExecuteAfter(t.Context(), time.Second, forbidden(t)))
		require.NoError(t, s.Close())
		requireNeverRan(t, log.errs.all()[1], executor.ErrShutdown)
	})
}

func TestWaitedAndMaxWaitCountFromTheDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outcomes recorder[executor.Outcome]
		s := timerPool(t, 1, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { outcomes.add(o) },
		}))
		granted(s.Schedule(t.Context(), time.Hour, taking(5*time.Second)))
		hasty := granted(s.Schedule(t.Context(), time.Hour, forbidden(t), executor.MaxWait(4*time.Second)))
		granted(s.Schedule(t.Context(), time.Hour, taking(time.Second), executor.MaxWait(6*time.Second), executor.Timeout(2*time.Second)))
		elapse(time.Hour + 4*time.Second - 1)
		require.Equal(t, executor.TaskQueued, hasty.State())
		require.Zero(t, hasty.Delay(), "it is overdue")
		elapse(1)
		requireNeverRan(t, errorNow(t, hasty), executor.ErrFull)
		elapse(time.Hour)
		require.Equal(t, []executor.Outcome{{Ran: 5 * time.Second}, {Waited: 5 * time.Second, Ran: time.Second}}, outcomes.all())
	})
}

func TestJitterSpreadsOneShotsOverItsRange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		for range 200 {
			require.NoError(t, s.ExecuteAfter(t.Context(), time.Minute, w.task(), executor.Jitter(10*time.Second)))
		}
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.InDelta(t, 61, slices.Min(w.all()).Seconds(), 1)
		require.InDelta(t, 69, slices.Max(w.all()).Seconds(), 1)
	})
}

func TestQueuedAndAwaitIdleCountWhatIsNotYetDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 2, executor.WithName("timers")), newStopwatch()
		granted(s.Schedule(t.Context(), time.Hour, noop))
		require.Equal(t, "timers", s.Name())
		require.Equal(t, executor.Stats{Core: 2, Max: 2, Workers: 1, Largest: 1, Queued: 1, QueueCap: executor.Unbounded, Accepted: 1}, s.Stats())
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.Equal(t, time.Hour, w.elapsed())
		require.Equal(t, executor.StateRunning, s.State())
	})
}

func TestAScheduledPoolRefusesTasksPastItsCapacityHoweverManyWorkersAreFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := timerPool(t, 4, executor.WithQueueCap(2)), t.Context()
		s.Prestart()
		first := granted(s.Schedule(ctx, time.Hour, noop))
		granted(s.Schedule(ctx, time.Hour, noop))
		require.ErrorIs(t, s.Execute(func() {}), executor.ErrFull)
		require.ErrorIs(t, refusal(s.Schedule(ctx, 0, forbidden(t))), executor.ErrFull)
		require.ErrorIs(t, refusal(s.ScheduleAtFixedRate(ctx, 0, 1, forbidden(t))), executor.ErrFull)
		require.EqualValues(t, 3, s.Stats().Rejected)
		discarded := granted(s.ScheduleAtFixedRate(ctx, 0, 1, forbidden(t), executor.OnFull(executor.Discard)))
		requireNeverRan(t, errorNow(t, discarded), executor.ErrDiscarded)

		blocked := inBackground(func() error { return s.ExecuteAfter(ctx, time.Hour, noop, executor.OnFull(executor.Block)) })
		require.Empty(t, blocked)
		first.Cancel()
		require.NoError(t, <-blocked)
		require.NoError(t, s.AwaitIdle(ctx))
	})
}

func TestShutdownRunsTheTimersThatAreDueAndDropsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		release := holdWorkers(t, s, 1)
		due := granted(s.Schedule(t.Context(), time.Second, noop))
		early := granted(s.Schedule(t.Context(), time.Second+1, forbidden(t)))
		elapse(time.Second)
		s.Shutdown()
		requireNeverRan(t, errorNow(t, early), executor.ErrShutdown)
		require.ErrorIs(t, s.ExecuteAfter(t.Context(), 0, forbidden(t)), executor.ErrShutdown)
		require.False(t, due.Reset(time.Hour), "Close must stay prompt")
		require.NoError(t, s.Context().Err())
		release()
		require.NoError(t, s.AwaitTermination(t.Context()))
		require.NoError(t, errorNow(t, due))
		require.Equal(t, time.Second, w.elapsed())
		require.Error(t, s.Context().Err())
	})
}

func TestWithDelayedAfterShutdownCloseWaitsForEveryOneShot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 2, executor.WithDelayedAfterShutdown(true)), newStopwatch()
		granted(s.Schedule(t.Context(), time.Hour, w.task()))
		moved := granted(s.Schedule(t.Context(), time.Hour, w.task()))
		last := granted(s.Schedule(t.Context(), 9*time.Hour, forbidden(t)))
		series := granted(s.ScheduleAtFixedRate(t.Context(), 1, 1, forbidden(t)))
		closed := inBackground(s.Close)
		requireNeverRan(t, errorNow(t, series), executor.ErrShutdown)
		require.True(t, moved.Reset(2*time.Hour))
		elapse(3 * time.Hour)
		require.Empty(t, closed)
		last.Cancel()
		require.NoError(t, <-closed)
		require.Equal(t, 3*time.Hour, w.elapsed())
		require.Equal(t, times(time.Hour, 1, 2), w.all())
	})
}

func TestStopDropsTheTimersThatOutlastItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1, executor.WithDelayedAfterShutdown(true))
		running := granted(s.Schedule(t.Context(), time.Second, taking(time.Hour)))
		late := granted(s.Schedule(t.Context(), time.Hour, forbidden(t)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, s.Stop(ctx), context.DeadlineExceeded)
		require.Equal(t, context.Canceled, errorNow(t, running))
		requireNeverRan(t, errorNow(t, late), executor.ErrShutdown)
		require.Equal(t, executor.StateTerminated, s.State())
	})
}

func TestShutdownNowHandsBackTimersByDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log handlerLog
		var order recorder[int]
		s := timerPool(t, 1, log.option())
		one := granted(s.Schedule(t.Context(), 3*time.Hour, noting(&order, 3)))
		require.NoError(t, s.ExecuteAfter(t.Context(), time.Hour, noting(&order, 1)))
		series := granted(s.ScheduleAtFixedRate(t.Context(), 2*time.Hour, 1, noting(&order, 2)))
		for _, task := range s.ShutdownNow() {
			require.NoError(t, task.Run(t.Context()))
		}
		require.Equal(t, []int{1, 2, 3}, order.all())
		requireNeverRan(t, errorNow(t, one), executor.ErrShutdown)
		requireNeverRan(t, errorNow(t, series), executor.ErrShutdown)
		require.Empty(t, log.errs.all())
	})
}

func TestAScheduledPoolRefusesBadInputAndChangesNothing(t *testing.T) {
	s, ctx := timerPool(t, 1), t.Context()
	var noContext context.Context
	before := s.Stats()
	with := func(opt executor.Option) error { return refusal(executor.NewScheduled(1, opt)) }
	for i, c := range []struct {
		names string
		err   error
	}{
		{"is 0", refusal(executor.NewScheduled(0))},
		{"is -1", s.Resize(-1)},
		{"capacity is 0", with(executor.WithQueueCap(0))},
		{"WithWorkers", with(executor.WithWorkers(1, 2))},
		{"WithQueue", with(executor.WithQueue(executor.NewFIFOQueue(1)))},
		{"WithGrowFirst", with(executor.WithGrowFirst())},
		{"WithRejectPolicy", with(executor.WithRejectPolicy(executor.Block))},
		{"WithDelayedAfterShutdown", refusal(executor.New(executor.WithDelayedAfterShutdown(true)))},
		{"WithPeriodicAfterShutdown", refusal(executor.New(executor.WithPeriodicAfterShutdown(true)))},
		{"function is nil", s.ExecuteAfter(ctx, 0, nil)},
		{"function is nil", refusal(executor.Schedule[int](ctx, s, 0, nil))},
		{"function is nil", refusal(s.ScheduleAtFixedRate(ctx, 0, 1, nil))},
		{"context is nil", refusal(s.Schedule(noContext, 0, noop))},
		{"context is nil", refusal(s.ScheduleWithFixedDelay(noContext, 0, 1, noop))},
		{"executor is nil", (*executor.ScheduledPool)(nil).ExecuteAfter(ctx, 0, noop)},
		{"period is 0s", refusal(s.ScheduleAtFixedRate(ctx, 0, 0, noop))},
		{"period is -1s", refusal(s.ScheduleAtFixedRate(ctx, 0, -time.Second, noop))},
		{"is 0s", refusal(s.ScheduleWithFixedDelay(ctx, 0, 0, noop))},
		{"calendar is nil", refusal(s.ScheduleOn(ctx, nil, noop))},
		{"CatchUp", refusal(s.ScheduleWithFixedDelay(ctx, 0, 1, noop, executor.CatchUp()))},
		{"StopOnError", s.ExecuteAfter(ctx, 0, noop, executor.StopOnError())},
		{"Jitter is -1ns", s.ExecuteAfter(ctx, 0, noop, executor.Jitter(-1))},
		{"Jitter", fixedPool(t, 1).ExecuteContext(ctx, noop, executor.Jitter(1))},
		{"CallerRuns", s.ExecuteAfter(ctx, 0, noop, executor.OnFull(executor.CallerRuns))},
		{"DiscardOldest", s.ExecuteAfter(ctx, 0, noop, executor.OnFull(executor.DiscardOldest))},
	} {
		assert.ErrorIs(t, c.err, executor.ErrInvalid, "case %d", i)
		assert.ErrorContains(t, c.err, c.names, "case %d", i)
	}
	require.Equal(t, before, s.Stats())
}

func TestAPendingTimerHoldsAtMost200BytesAndACancelledOneNone(t *testing.T) {
	const n = 50_000
	s := timerPool(t, 1)
	futures := make([]*executor.ScheduledFuture[struct{}], n)
	before := heapInUse()
	for i := range futures {
		futures[i] = granted(s.Schedule(t.Context(), 10*time.Minute, noop))
	}
	require.LessOrEqual(t, (heapInUse()-before)/n, int64(200))
	for _, f := range futures {
		f.Cancel()
	}
	clear(futures)
	require.Less(t, heapInUse()-before, int64(n), "under a byte for each")
	runtime.KeepAlive(futures)
}

func TestSchedulingAndCancellingLeavesMemoryFlatAndTheQueueEmpty(t *testing.T) {
	const n = 100_000
	s := timerPool(t, 2)
	before := heapInUse()
	for range n {
		granted(s.Schedule(t.Context(), 10*time.Minute, noop)).Cancel()
	}
	require.Less(t, heapInUse()-before, int64(n), "under a byte for each")
	require.EqualValues(t, n, requireAllEnded(t, s).Canceled)
}

func TestTheFutureOfACancelledTimerOrSeriesKeepsNeitherClosureNorContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1)
		type payload [1024]byte
		var payloads []weak.Pointer[payload]
		args := func() (context.Context, func(context.Context) error) {
			v := new(payload)
			payloads = append(payloads, weak.Make(v))
			return context.WithValue(t.Context(), payload{}, v), func(context.Context) error { v[0]++; return nil }
		}
		ctx, fn := args()
		one := granted(s.Schedule(ctx, time.Hour, fn))
		ctx, fn = args()
		series := granted(s.ScheduleAtFixedRate(ctx, 0, time.Second, fn))
		elapse(time.Minute)
		one.Cancel()
		series.Cancel()
		synctest.Wait()
		runtime.GC()
		for _, p := range payloads {
			require.True(t, p.Value() == nil, "it is still reachable")
		}
		require.Equal(t, executor.TaskDropped, one.State())
		require.Equal(t, executor.TaskDone, series.State())
	})
}

func TestATimerRacedByCancelResetAndShutdownHasExactlyOneOutcome(t *testing.T) {
	seed := testSeed(t)
	for round := range uint64(20) {
		s := timerPool(t, 2)
		var callers sync.WaitGroup
		for caller := range uint64(4) {
			callers.Go(func() {
				rng := rand.New(rand.NewPCG(seed, round*4+caller))
				for i := range 50 {
					if caller == 0 && i == 40 {
						s.Shutdown()
					}
					var ran, done atomic.Int32
					f, err := s.Schedule(t.Context(), time.Duration(rng.IntN(20_000)),
						func(context.Context) error { ran.Add(1); return nil }, executor.OnDone(func(error) { done.Add(1) }))
					if err != nil {
						assert.ErrorIs(t, err, executor.ErrShutdown)
						continue
					}
					f.Reset(time.Duration(rng.IntN(2000)))
					kept := rng.IntN(2) == 0 && f.Cancel()
					_, err = f.Get(t.Context())
					assert.EqualValues(t, 1, done.Load())
					if kept || err != nil {
						assert.ErrorIs(t, err, executor.ErrNotRun)
						assert.Zero(t, ran.Load())
					} else {
						assert.EqualValues(t, 1, ran.Load())
					}
				}
			})
		}
		callers.Wait()
		require.NoError(t, s.Close())
		requireAllEnded(t, s)
	}
}

func TestABacklogOfDueTimersKeepsItsOrderAndCanStillBeCancelledOrReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n, rows = 3000, 30
		s := timerPool(t, 1)
		s.Pause()
		var got recorder[int]
		futures := make([]*executor.ScheduledFuture[struct{}], n)
		for i := range n {
			id := i%rows*(n/rows) + i/rows // its place by due time, then by submission
			futures[id] = granted(s.Schedule(t.Context(), time.Duration(i%rows)*time.Second, func(context.Context) error {
				if got.add(id); id == 500 {
					assert.True(t, futures[501].Cancel())
					assert.True(t, futures[2000].Reset(0))
				}
				return nil
			}))
		}
		elapse(time.Minute)
		s.Resume()
		synctest.Wait()
		want := slices.DeleteFunc(slices.Collect(below(n)), func(id int) bool { return id == 501 || id == 2000 })
		require.Equal(t, append(want, 2000), got.all())
	})
}

func TestAFarTimerIsOnTimeAheadOfAFartherOneThatHasWaitedLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		granted(s.Schedule(t.Context(), time.Hour, w.task()))
		for range 3 {
			granted(s.Schedule(t.Context(), time.Minute, w.task()))
			elapse(2 * time.Minute)
		}
		elapse(time.Hour)
		require.Equal(t, times(time.Minute, 1, 3, 5, 60), w.all())
	})
}

func TestABacklogOfDueTimersTakesNoneAlongThatIsNotDue(t *testing.T) {
	for _, n := range []int{3, 3000} {
		synctest.Test(t, func(t *testing.T) {
			s, w := timerPool(t, 1), newStopwatch()
			granted(s.Schedule(t.Context(), time.Second+1, w.task()))
			for range n {
				granted(s.Schedule(t.Context(), time.Second, noop))
			}
			elapse(time.Minute)
			require.Equal(t, []time.Duration{time.Second + 1}, w.all(), "behind %d", n)
		})
	}
}

func TestATimerThatIsResetFromOneBacklogIntoAnotherCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		for _, d := range times(time.Second, 1, 10) {
			granted(s.Schedule(t.Context(), d, w.task(2*time.Second, 2*time.Second)))
		}
		f := granted(s.Schedule(t.Context(), time.Second, forbidden(t)))
		elapse(2 * time.Second)
		require.True(t, f.Reset(8*time.Second))
		granted(s.Schedule(t.Context(), 8*time.Second, w.task()))
		elapse(9 * time.Second)
		require.True(t, f.Cancel())
		elapse(time.Minute)
		require.Equal(t, times(time.Second, 1, 10, 12), w.all())
		require.EqualValues(t, 1, requireAllEnded(t, s).Canceled)
	})
}

func TestATimerWhoseContextCannotEndMeetsTheCapacityAndShutdownLikeAnyOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := timerPool(t, 1, executor.WithQueueCap(1)), context.Background()
		holdWorkers(t, s, 1)
		granted(s.Schedule(ctx, time.Hour, forbidden(t)))
		require.ErrorIs(t, refusal(s.Schedule(ctx, time.Hour, forbidden(t))), executor.ErrFull)
		s.Shutdown()
		require.ErrorIs(t, refusal(s.Schedule(ctx, time.Hour, forbidden(t))), executor.ErrShutdown)
	})
}

func TestTheOnlyWorkerRetiresOnceTheTimerForWhichItOutstayedIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		f := granted(s.Schedule(context.Background(), time.Hour, forbidden(t)))
		elapse(time.Minute)
		require.Equal(t, 1, s.Stats().Workers)
		f.Cancel()
		synctest.Wait()
		require.Zero(t, s.Stats().Workers)
	})
}
