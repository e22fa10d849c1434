package schedule_test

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
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
)

func TestADelayedTaskRunsAtItsDueTimeAndNoSooner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 2)
		f := Granted(executor.Schedule(t.Context(), s, time.Hour, func(context.Context) (int, error) { return 7, ErrFirst }))
		require.Equal(t, time.Hour, f.Delay())
		Elapse(time.Hour - 1)
		require.Equal(t, executor.TaskQueued, f.State())
		require.Equal(t, time.Nanosecond, f.Delay())
		Elapse(1)
		require.Equal(t, executor.TaskDone, f.State())
		require.Zero(t, f.Delay())
		v, err := f.Get(t.Context())
		require.Equal(t, 7, v)
		require.Same(t, ErrFirst, err)
	})
}

func TestANegativeDelayAndTheExecutorMethodsAreZeroDelaysInOrderOfSubmission(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := TimerPool(t, 1), t.Context()
		var order Recorder[int]
		release := HoldWorkers(t, s, 1)
		require.NoError(t, s.Execute(func() { order.Add(0) }))
		Granted(s.Schedule(ctx, -time.Hour, Adding(&order, 1)))
		require.NoError(t, s.TryExecute(func() { order.Add(2) }))
		require.NoError(t, s.ExecuteAfter(ctx, math.MinInt64, Adding(&order, 3)))
		require.NoError(t, s.ExecuteContext(ctx, Adding(&order, 4)))
		Granted(s.Submit(ctx, Adding(&order, 5), executor.Priority(9)))
		release()
		synctest.Wait()
		require.Equal(t, []int{0, 1, 2, 3, 4, 5}, order.All())
	})
}

func TestTheLargestDurationDisturbsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := TimerPool(t, 1), t.Context()
		Elapse(time.Hour) // so that adding to the pool's clock overflows
		never := []*executor.ScheduledFuture[struct{}]{
			Granted(s.Schedule(ctx, LongestDelay, Forbidden(t))),
			Granted(s.Schedule(ctx, LongestDelay, Forbidden(t), executor.Jitter(LongestDelay), executor.MaxWait(LongestDelay))),
			Granted(s.ScheduleAtFixedRate(ctx, LongestDelay, LongestDelay, Forbidden(t))),
			Granted(s.Schedule(ctx, time.Second, Forbidden(t))),
		}
		require.True(t, never[3].Reset(LongestDelay))
		w := NewStopwatch()
		never = append(never,
			Granted(s.ScheduleAtFixedRate(ctx, 0, LongestDelay, w.Task())),
			Granted(s.ScheduleAtFixedRate(ctx, 0, LongestDelay, w.Task(), executor.CatchUp())),
			Granted(s.ScheduleWithFixedDelay(ctx, 0, LongestDelay, w.Task())))
		Granted(s.Schedule(ctx, 0, w.Task()))
		Granted(s.Schedule(ctx, time.Second, w.Task(), executor.MaxWait(LongestDelay)))
		Elapse(1000 * time.Hour)
		require.Equal(t, Times(time.Second, 0, 0, 0, 0, 1), w.All())
		for _, f := range never {
			require.Greater(t, f.Delay(), LongestDelay/2)
		}
	})
}

func TestTimersFireAsASortedSliceWouldThroughSchedulesCancelsAndResets(t *testing.T) {
	rng := rand.New(rand.NewPCG(seeded.Seed(t), 0))
	synctest.Test(t, func(t *testing.T) {
		type firing struct {
			id int
			at time.Duration
		}
		var (
			s, w          = TimerPool(t, 1), NewStopwatch()
			futures       []*executor.ScheduledFuture[struct{}]
			waiting, want []firing
			got           Recorder[firing]
		)
		delay := func() time.Duration { return time.Duration(1+rng.IntN(200)) * time.Second } // many ties
		advance := func(d time.Duration) {
			Elapse(d)
			slices.SortFunc(waiting, func(a, b firing) int { return cmp.Or(cmp.Compare(a.at, b.at), a.id-b.id) })
			for len(waiting) > 0 && waiting[0].at <= w.Elapsed() {
				want, waiting = append(want, waiting[0]), waiting[1:]
			}
			require.Equal(t, len(waiting), s.Stats().Queued)
		}
		for range 8000 {
			op := rng.IntN(100)
			if op < 55 || len(futures) == 0 {
				id, d := len(futures), delay()
				futures = append(futures, Granted(s.Schedule(t.Context(), d, func(context.Context) error {
					got.Add(firing{id, w.Elapsed()})
					return nil
				})))
				waiting = append(waiting, firing{id, w.Elapsed() + d})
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
					waiting[i].at = w.Elapsed() + d
				}
			default:
				advance(time.Duration(rng.IntN(8)) * time.Second)
			}
		}
		advance(time.Hour)
		require.Equal(t, want, got.All())
	})
}

func TestNoTimerIsLateWhileAWorkerIsFree(t *testing.T) {
	InBubble(t, "a new head wakes the leader", func(t *testing.T) {
		s, w := TimerPool(t, 3), NewStopwatch()
		for _, d := range Times(time.Second, 100, 10, 1) {
			Granted(s.Schedule(t.Context(), d, w.Task()))
			synctest.Wait()
		}
		Elapse(time.Hour)
		require.Equal(t, Times(time.Second, 1, 10, 100), w.All())
	})
	InBubble(t, "a leader that leaves with a task wakes a successor", func(t *testing.T) {
		s, w := TimerPool(t, 3), NewStopwatch()
		for _, d := range Times(time.Second, 1, 1, 2, 3) {
			Granted(s.Schedule(t.Context(), d, w.Task(Times(time.Second, 10, 10, 10)...)))
		}
		Elapse(time.Hour)
		require.Equal(t, Times(time.Second, 1, 1, 2, 11), w.All())
	})
	InBubble(t, "the head is cancelled", func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		head := Granted(s.Schedule(t.Context(), time.Second, Forbidden(t)))
		Granted(s.Schedule(t.Context(), 5*time.Second, w.Task()))
		synctest.Wait()
		require.True(t, head.Cancel())
		Elapse(time.Hour)
		require.Equal(t, Times(time.Second, 5), w.All())
	})
	InBubble(t, "the pool shrinks", func(t *testing.T) {
		s, w := TimerPool(t, 4), NewStopwatch()
		require.Equal(t, 4, s.Prestart())
		Granted(s.Schedule(t.Context(), time.Second, w.Task()))
		synctest.Wait()
		require.NoError(t, s.Resize(1))
		Elapse(time.Hour)
		require.Equal(t, Times(time.Second, 1), w.All())
		require.Equal(t, 1, s.Stats().Workers)
	})
	InBubble(t, "the pool grows", func(t *testing.T) {
		s, c := TimerPool(t, 1), new(Crowd)
		for range 9 {
			Granted(s.Submit(t.Context(), c.Visit))
		}
		synctest.Wait()
		require.NoError(t, s.Resize(4))
		synctest.Wait()
		require.Equal(t, 4, s.Stats().Active)
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.Equal(t, 4, c.Peak())
	})
	InBubble(t, "a task ends its worker's goroutine", func(t *testing.T) {
		s, w := TimerPool(t, 1, new(HandlerLog).Option()), NewStopwatch()
		require.NoError(t, s.Execute(runtime.Goexit))
		Granted(s.Schedule(t.Context(), time.Second, w.Task()))
		Elapse(time.Hour)
		require.Equal(t, Times(time.Second, 1), w.All())
	})
}

func TestTheLastWorkerOutstaysTheKeepAliveWhileTimersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 3, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		s.Prestart()
		w := NewStopwatch()
		Granted(s.Schedule(t.Context(), time.Hour, w.Task(time.Minute)))
		Granted(s.Schedule(t.Context(), time.Hour, w.Task()))
		last := Granted(s.Schedule(t.Context(), 9*time.Hour, Forbidden(t)))
		Elapse(time.Minute)
		require.Equal(t, 1, s.Stats().Workers)
		Elapse(2 * time.Hour)
		require.Equal(t, Times(time.Hour, 1, 1), w.All(), "a retired worker is replaced when it is needed")
		require.Equal(t, 1, s.Stats().Workers)
		last.Cancel()
		Elapse(time.Second)
		require.Zero(t, s.Stats().Workers)
	})
}

func TestPendingTimersNeedNoGoroutinesOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		before := runtime.NumGoroutine()
		s := TimerPool(t, 2)
		require.LessOrEqual(t, runtime.NumGoroutine(), before, "building a pool starts none")
		for range 1000 {
			Granted(s.Schedule(t.Context(), time.Hour, Noop))
		}
		synctest.Wait()
		require.LessOrEqual(t, runtime.NumGoroutine(), before+2)
	})
}

func TestResetMovesOnlyARunThatIsStillWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		f := Granted(s.Schedule(t.Context(), time.Second, w.Task(time.Second), executor.MaxWait(time.Second)))
		synctest.Wait()
		require.True(t, f.Reset(time.Hour))
		Elapse(10 * time.Second)
		require.True(t, f.Reset(-time.Hour))
		synctest.Wait()
		require.Equal(t, executor.TaskRunning, f.State())
		require.False(t, f.Reset(time.Second))
		Elapse(time.Hour)
		require.False(t, f.Reset(time.Second))
		Elapse(time.Hour)
		require.Equal(t, Times(time.Second, 10), w.All())
	})
}

func TestAWaitingTimerIsDroppedAtOnceByCancelOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		release := HoldWorkers(t, s, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		canceled := Granted(s.Schedule(ctx, time.Hour, Forbidden(t)))
		expired := Granted(s.Schedule(ctx, time.Hour, Forbidden(t)))
		detached := Granted(s.Schedule(ctx, time.Hour, Taking(time.Second), executor.Detached()))

		require.True(t, canceled.Cancel())
		require.False(t, canceled.Cancel())
		require.Equal(t, executor.TaskDropped, canceled.State())
		RequireNeverRan(t, ErrorNow(t, canceled), context.Canceled)
		Elapse(time.Second)
		RequireNeverRan(t, ErrorNow(t, expired), context.DeadlineExceeded)
		require.Equal(t, 1, s.Stats().Queued)
		require.ErrorIs(t, s.ExecuteAfter(ctx, time.Hour, Forbidden(t)), context.DeadlineExceeded)
		release()
		require.NoError(t, Refusal(detached.Get(t.Context())))
	})
}

func TestAFailureOfExecuteAfterGoesToOnDoneOrElseToTheHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log HandlerLog
		var done Recorder[error]
		s := TimerPool(t, 1, log.Option())
		require.NoError(t, s.ExecuteAfter(t.Context(), time.Second, Failing(ErrFirst), executor.Named("a")))
		require.NoError(t, s.ExecuteAfter(t.Context(), time.Second, Failing(ErrSecond), executor.OnDone(done.Add)))
		Granted(s.Schedule(t.Context(), time.Second, Failing(ErrSecond)))
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.Equal(t, []error{ErrFirst}, log.Errs.All())
		require.Equal(t, "a", log.Tasks.All()[0].Name())
		require.Equal(t, []error{ErrSecond}, done.All())

		require.NoError(t, s.ExecuteAfter(t.Context(), time.Second, Forbidden(t)))
		require.NoError(t, s.Close())
		RequireNeverRan(t, log.Errs.All()[1], executor.ErrShutdown)
	})
}

func TestWaitedAndMaxWaitCountFromTheDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outcomes Recorder[executor.Outcome]
		s := TimerPool(t, 1, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { outcomes.Add(o) },
		}))
		Granted(s.Schedule(t.Context(), time.Hour, Taking(5*time.Second)))
		hasty := Granted(s.Schedule(t.Context(), time.Hour, Forbidden(t), executor.MaxWait(4*time.Second)))
		Granted(s.Schedule(t.Context(), time.Hour, Taking(time.Second), executor.MaxWait(6*time.Second), executor.Timeout(2*time.Second)))
		Elapse(time.Hour + 4*time.Second - 1)
		require.Equal(t, executor.TaskQueued, hasty.State())
		require.Zero(t, hasty.Delay(), "it is overdue")
		Elapse(1)
		RequireNeverRan(t, ErrorNow(t, hasty), executor.ErrFull)
		Elapse(time.Hour)
		require.Equal(t, []executor.Outcome{{Ran: 5 * time.Second}, {Waited: 5 * time.Second, Ran: time.Second}}, outcomes.All())
	})
}

func TestJitterSpreadsOneShotsOverItsRange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		for range 200 {
			require.NoError(t, s.ExecuteAfter(t.Context(), time.Minute, w.Task(), executor.Jitter(10*time.Second)))
		}
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.InDelta(t, 61, slices.Min(w.All()).Seconds(), 1)
		require.InDelta(t, 69, slices.Max(w.All()).Seconds(), 1)
	})
}

func TestQueuedAndAwaitIdleCountWhatIsNotYetDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2, executor.WithName("timers")), NewStopwatch()
		Granted(s.Schedule(t.Context(), time.Hour, Noop))
		require.Equal(t, "timers", s.Name())
		require.Equal(t, executor.Stats{Core: 2, Max: 2, Workers: 1, Largest: 1, Queued: 1, QueueCap: executor.Unbounded, Accepted: 1}, s.Stats())
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.Equal(t, time.Hour, w.Elapsed())
		require.Equal(t, executor.StateRunning, s.State())
	})
}

func TestAScheduledPoolRefusesTasksPastItsCapacityHoweverManyWorkersAreFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := TimerPool(t, 4, executor.WithQueueCap(2)), t.Context()
		s.Prestart()
		first := Granted(s.Schedule(ctx, time.Hour, Noop))
		Granted(s.Schedule(ctx, time.Hour, Noop))
		require.ErrorIs(t, s.Execute(func() {}), executor.ErrFull)
		require.ErrorIs(t, Refusal(s.Schedule(ctx, 0, Forbidden(t))), executor.ErrFull)
		require.ErrorIs(t, Refusal(s.ScheduleAtFixedRate(ctx, 0, 1, Forbidden(t))), executor.ErrFull)
		require.EqualValues(t, 3, s.Stats().Rejected)
		discarded := Granted(s.ScheduleAtFixedRate(ctx, 0, 1, Forbidden(t), executor.OnFull(executor.Discard)))
		RequireNeverRan(t, ErrorNow(t, discarded), executor.ErrDiscarded)

		blocked := GoCall(func() error { return s.ExecuteAfter(ctx, time.Hour, Noop, executor.OnFull(executor.Block)) })
		require.Empty(t, blocked)
		first.Cancel()
		require.NoError(t, <-blocked)
		require.NoError(t, s.AwaitIdle(ctx))
	})
}

func TestShutdownRunsTheTimersThatAreDueAndDropsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		release := HoldWorkers(t, s, 1)
		due := Granted(s.Schedule(t.Context(), time.Second, Noop))
		early := Granted(s.Schedule(t.Context(), time.Second+1, Forbidden(t)))
		Elapse(time.Second)
		s.Shutdown()
		RequireNeverRan(t, ErrorNow(t, early), executor.ErrShutdown)
		require.ErrorIs(t, s.ExecuteAfter(t.Context(), 0, Forbidden(t)), executor.ErrShutdown)
		require.False(t, due.Reset(time.Hour), "Close must stay prompt")
		require.NoError(t, s.Context().Err())
		release()
		require.NoError(t, s.AwaitTermination(t.Context()))
		require.NoError(t, ErrorNow(t, due))
		require.Equal(t, time.Second, w.Elapsed())
		require.Error(t, s.Context().Err())
	})
}

func TestWithDelayedAfterShutdownCloseWaitsForEveryOneShot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2, executor.WithDelayedAfterShutdown(true)), NewStopwatch()
		Granted(s.Schedule(t.Context(), time.Hour, w.Task()))
		moved := Granted(s.Schedule(t.Context(), time.Hour, w.Task()))
		last := Granted(s.Schedule(t.Context(), 9*time.Hour, Forbidden(t)))
		series := Granted(s.ScheduleAtFixedRate(t.Context(), 1, 1, Forbidden(t)))
		closed := GoCall(s.Close)
		RequireNeverRan(t, ErrorNow(t, series), executor.ErrShutdown)
		require.True(t, moved.Reset(2*time.Hour))
		Elapse(3 * time.Hour)
		require.Empty(t, closed)
		last.Cancel()
		require.NoError(t, <-closed)
		require.Equal(t, 3*time.Hour, w.Elapsed())
		require.Equal(t, Times(time.Hour, 1, 2), w.All())
	})
}

func TestStopDropsTheTimersThatOutlastItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1, executor.WithDelayedAfterShutdown(true))
		running := Granted(s.Schedule(t.Context(), time.Second, Taking(time.Hour)))
		late := Granted(s.Schedule(t.Context(), time.Hour, Forbidden(t)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, s.Stop(ctx), context.DeadlineExceeded)
		require.Equal(t, context.Canceled, ErrorNow(t, running))
		RequireNeverRan(t, ErrorNow(t, late), executor.ErrShutdown)
		require.Equal(t, executor.StateTerminated, s.State())
	})
}

func TestShutdownNowHandsBackTimersByDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log HandlerLog
		var order Recorder[int]
		s := TimerPool(t, 1, log.Option())
		one := Granted(s.Schedule(t.Context(), 3*time.Hour, Adding(&order, 3)))
		require.NoError(t, s.ExecuteAfter(t.Context(), time.Hour, Adding(&order, 1)))
		series := Granted(s.ScheduleAtFixedRate(t.Context(), 2*time.Hour, 1, Adding(&order, 2)))
		for _, task := range s.ShutdownNow() {
			require.NoError(t, task.Run(t.Context()))
		}
		require.Equal(t, []int{1, 2, 3}, order.All())
		RequireNeverRan(t, ErrorNow(t, one), executor.ErrShutdown)
		RequireNeverRan(t, ErrorNow(t, series), executor.ErrShutdown)
		require.Empty(t, log.Errs.All())
	})
}

func TestAScheduledPoolRefusesBadInputAndChangesNothing(t *testing.T) {
	s, ctx := TimerPool(t, 1), t.Context()
	var noContext context.Context
	before := s.Stats()
	with := func(opt executor.Option) error { return Refusal(executor.NewScheduled(1, opt)) }
	for i, c := range []struct {
		names string
		err   error
	}{
		{"is 0", Refusal(executor.NewScheduled(0))},
		{"is -1", s.Resize(-1)},
		{"capacity is 0", with(executor.WithQueueCap(0))},
		{"WithWorkers", with(executor.WithWorkers(1, 2))},
		{"WithQueue", with(executor.WithQueue(executor.NewFIFOQueue(1)))},
		{"WithGrowFirst", with(executor.WithGrowFirst())},
		{"WithRejectPolicy", with(executor.WithRejectPolicy(executor.Block))},
		{"WithDelayedAfterShutdown", Refusal(executor.New(executor.WithDelayedAfterShutdown(true)))},
		{"WithPeriodicAfterShutdown", Refusal(executor.New(executor.WithPeriodicAfterShutdown(true)))},
		{"function is nil", s.ExecuteAfter(ctx, 0, nil)},
		{"function is nil", Refusal(executor.Schedule[int](ctx, s, 0, nil))},
		{"function is nil", Refusal(s.ScheduleAtFixedRate(ctx, 0, 1, nil))},
		{"context is nil", Refusal(s.Schedule(noContext, 0, Noop))},
		{"context is nil", Refusal(s.ScheduleWithFixedDelay(noContext, 0, 1, Noop))},
		{"executor is nil", (*executor.ScheduledPool)(nil).ExecuteAfter(ctx, 0, Noop)},
		{"period is 0s", Refusal(s.ScheduleAtFixedRate(ctx, 0, 0, Noop))},
		{"period is -1s", Refusal(s.ScheduleAtFixedRate(ctx, 0, -time.Second, Noop))},
		{"is 0s", Refusal(s.ScheduleWithFixedDelay(ctx, 0, 0, Noop))},
		{"calendar is nil", Refusal(s.ScheduleOn(ctx, nil, Noop))},
		{"CatchUp", Refusal(s.ScheduleWithFixedDelay(ctx, 0, 1, Noop, executor.CatchUp()))},
		{"StopOnError", s.ExecuteAfter(ctx, 0, Noop, executor.StopOnError())},
		{"Jitter is -1ns", s.ExecuteAfter(ctx, 0, Noop, executor.Jitter(-1))},
		{"Jitter", FixedPool(t, 1).ExecuteContext(ctx, Noop, executor.Jitter(1))},
		{"CallerRuns", s.ExecuteAfter(ctx, 0, Noop, executor.OnFull(executor.CallerRuns))},
		{"DiscardOldest", s.ExecuteAfter(ctx, 0, Noop, executor.OnFull(executor.DiscardOldest))},
	} {
		assert.ErrorIs(t, c.err, executor.ErrInvalid, "case %d", i)
		assert.ErrorContains(t, c.err, c.names, "case %d", i)
	}
	require.Equal(t, before, s.Stats())
}

func TestAPendingTimerHoldsAtMost200BytesAndACancelledOneNone(t *testing.T) {
	const n = 50_000
	s := TimerPool(t, 1)
	futures := make([]*executor.ScheduledFuture[struct{}], n)
	before := HeapInUse()
	for i := range futures {
		futures[i] = Granted(s.Schedule(t.Context(), 10*time.Minute, Noop))
	}
	require.LessOrEqual(t, (HeapInUse()-before)/n, int64(200))
	for _, f := range futures {
		f.Cancel()
	}
	clear(futures)
	require.Less(t, HeapInUse()-before, int64(n), "under a byte for each")
	runtime.KeepAlive(futures)
}

func TestSchedulingAndCancellingLeavesMemoryFlatAndTheQueueEmpty(t *testing.T) {
	const n = 100_000
	s := TimerPool(t, 2)
	before := HeapInUse()
	for range n {
		Granted(s.Schedule(t.Context(), 10*time.Minute, Noop)).Cancel()
	}
	require.Less(t, HeapInUse()-before, int64(n), "under a byte for each")
	require.EqualValues(t, n, RequireAllEnded(t, s).Canceled)
}

func TestTheFutureOfACancelledTimerOrSeriesKeepsNeitherClosureNorContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		type payload [1024]byte
		var payloads []weak.Pointer[payload]
		args := func() (context.Context, func(context.Context) error) {
			v := new(payload)
			payloads = append(payloads, weak.Make(v))
			return context.WithValue(t.Context(), payload{}, v), func(context.Context) error { v[0]++; return nil }
		}
		ctx, fn := args()
		one := Granted(s.Schedule(ctx, time.Hour, fn))
		ctx, fn = args()
		series := Granted(s.ScheduleAtFixedRate(ctx, 0, time.Second, fn))
		Elapse(time.Minute)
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
	seed := seeded.Seed(t)
	for round := range uint64(20) {
		s := TimerPool(t, 2)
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
		RequireAllEnded(t, s)
	}
}

func TestABacklogOfDueTimersKeepsItsOrderAndCanStillBeCancelledOrReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n, rows = 3000, 30
		s := TimerPool(t, 1)
		s.Pause()
		var got Recorder[int]
		futures := make([]*executor.ScheduledFuture[struct{}], n)
		for i := range n {
			id := i%rows*(n/rows) + i/rows // its place by due time, then by submission
			futures[id] = Granted(s.Schedule(t.Context(), time.Duration(i%rows)*time.Second, func(context.Context) error {
				if got.Add(id); id == 500 {
					assert.True(t, futures[501].Cancel())
					assert.True(t, futures[2000].Reset(0))
				}
				return nil
			}))
		}
		Elapse(time.Minute)
		s.Resume()
		synctest.Wait()
		want := slices.DeleteFunc(slices.Collect(Below(n)), func(id int) bool { return id == 501 || id == 2000 })
		require.Equal(t, append(want, 2000), got.All())
	})
}

func TestAFarTimerIsOnTimeAheadOfAFartherOneThatHasWaitedLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		Granted(s.Schedule(t.Context(), time.Hour, w.Task()))
		for range 3 {
			Granted(s.Schedule(t.Context(), time.Minute, w.Task()))
			Elapse(2 * time.Minute)
		}
		Elapse(time.Hour)
		require.Equal(t, Times(time.Minute, 1, 3, 5, 60), w.All())
	})
}

func TestABacklogOfDueTimersTakesNoneAlongThatIsNotDue(t *testing.T) {
	for _, n := range []int{3, 3000} {
		synctest.Test(t, func(t *testing.T) {
			s, w := TimerPool(t, 1), NewStopwatch()
			Granted(s.Schedule(t.Context(), time.Second+1, w.Task()))
			for range n {
				Granted(s.Schedule(t.Context(), time.Second, Noop))
			}
			Elapse(time.Minute)
			require.Equal(t, []time.Duration{time.Second + 1}, w.All(), "behind %d", n)
		})
	}
}

func TestATimerThatIsResetFromOneBacklogIntoAnotherCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		for _, d := range Times(time.Second, 1, 10) {
			Granted(s.Schedule(t.Context(), d, w.Task(2*time.Second, 2*time.Second)))
		}
		f := Granted(s.Schedule(t.Context(), time.Second, Forbidden(t)))
		Elapse(2 * time.Second)
		require.True(t, f.Reset(8*time.Second))
		Granted(s.Schedule(t.Context(), 8*time.Second, w.Task()))
		Elapse(9 * time.Second)
		require.True(t, f.Cancel())
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 1, 10, 12), w.All())
		require.EqualValues(t, 1, RequireAllEnded(t, s).Canceled)
	})
}

func TestATimerWhoseContextCannotEndMeetsTheCapacityAndShutdownLikeAnyOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := TimerPool(t, 1, executor.WithQueueCap(1)), context.Background()
		HoldWorkers(t, s, 1)
		Granted(s.Schedule(ctx, time.Hour, Forbidden(t)))
		require.ErrorIs(t, Refusal(s.Schedule(ctx, time.Hour, Forbidden(t))), executor.ErrFull)
		s.Shutdown()
		require.ErrorIs(t, Refusal(s.Schedule(ctx, time.Hour, Forbidden(t))), executor.ErrShutdown)
	})
}

func TestTheOnlyWorkerRetiresOnceTheTimerForWhichItOutstayedIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1, executor.WithCoreTimeout(true), executor.WithKeepAlive(time.Second))
		f := Granted(s.Schedule(context.Background(), time.Hour, Forbidden(t)))
		Elapse(time.Minute)
		require.Equal(t, 1, s.Stats().Workers)
		f.Cancel()
		synctest.Wait()
		require.Zero(t, s.Stats().Workers)
	})
}

func TestAGreatManyTimersThatAreDueTogetherKeepTheirOrderThroughCancelsAndResets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timers, halfway = 10_000, 5000
		random := seeded.Rand(t)
		s := TimerPool(t, 1)
		s.Pause()
		var (
			ran     Recorder[int]
			want    []int
			delays  = make([]time.Duration, timers)
			futures = make([]*executor.ScheduledFuture[struct{}], timers)
		)
		for i := range timers {
			delays[i] = time.Duration(random.IntN(1000)) * time.Millisecond
			want = append(want, i)
			futures[i] = Granted(s.Schedule(t.Context(), delays[i], func(context.Context) error {
				if ran.Add(i); i == want[halfway] {
					s.Pause()
				}
				return nil
			}))
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(delays[a], delays[b]) })
		time.Sleep(time.Second)
		s.Resume()
		synctest.Wait()

		canceled, moved := want[halfway+10], want[halfway+20]
		require.True(t, futures[canceled].Cancel())
		require.True(t, futures[moved].Reset(time.Millisecond))
		want = append(slices.DeleteFunc(want, func(i int) bool { return i == canceled || i == moved }), moved)
		s.Resume()
		require.NoError(t, s.AwaitIdle(t.Context()))
		require.Equal(t, want, ran.All())
	})
}
