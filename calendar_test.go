package executor_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

type calendarFunc func(time.Time) time.Time

func (f calendarFunc) Next(t time.Time) time.Time { return f(t) }

// onMultiplesOf is a calendar of round times. A bubble's clock starts at midnight.
func onMultiplesOf(d time.Duration) calendarFunc {
	return func(t time.Time) time.Time { return t.Truncate(d).Add(d) }
}

// onlyAfter is a calendar of the times that lie so far from now.
func onlyAfter(delays ...time.Duration) calendarFunc {
	now := time.Now()
	return func(t time.Time) time.Time {
		for _, d := range delays {
			if next := now.Add(d); next.After(t) {
				return next
			}
		}
		return time.Time{}
	}
}

// jumpingClock gives s a wall clock, and returns the function that makes it jump.
func jumpingClock(s *executor.ScheduledPool) (jump func(time.Duration)) {
	var offset atomic.Int64
	executor.SetWallClock(s, func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) })
	return func(d time.Duration) { offset.Add(int64(d)) }
}

func TestACalendarRunsAtItsTimesAndEndsWithNil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 2), newStopwatch()
		var done recorder[error]
		want := times(time.Second, 1, 90, 100_000)
		f := granted(s.ScheduleOn(t.Context(), onlyAfter(want...), w.task(), executor.OnDone(done.add)))
		require.NoError(t, refusal(f.Get(t.Context())))
		require.Equal(t, want, w.all())
		require.Equal(t, want[2], w.elapsed())
		require.Equal(t, executor.TaskDone, f.State())
		require.Equal(t, []error{nil}, done.all())
	})
}

func TestACalendarWithNoTimesEndsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1)
		var done recorder[error]
		f := granted(s.ScheduleOn(t.Context(), onlyAfter(), forbidden(t), executor.OnDone(done.add)))
		require.NoError(t, errorNow(t, f))
		require.Equal(t, executor.TaskDropped, f.State())
		require.Equal(t, []error{nil}, done.all())
		require.Zero(t, s.Stats().Accepted)
	})
}

func TestACalendarRunsOnceAfterAnOverrunAndSkipsTheOtherTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 2), newStopwatch()
		granted(s.ScheduleOn(t.Context(), onMultiplesOf(10*time.Second), w.task(35*time.Second)))
		elapse(time.Minute)
		require.Equal(t, times(time.Second, 10, 45, 50, 60), w.all())
	})
}

func TestACalendarFollowsTheWallClock(t *testing.T) {
	// The calendar is hourly, and the clock jumps at 90.5 minutes.
	for name, c := range map[string]struct {
		jump time.Duration
		want []time.Duration
	}{
		"forward": {20 * time.Minute, times(time.Minute, 60, 100, 160, 220)},
		"forward over several times, to run once": {5*time.Hour + 10*time.Minute, times(time.Minute, 60, 91, 110, 170, 230)},
		"back":                                   {-20 * time.Minute, times(time.Minute, 60, 140, 200)},
		"back over a time, which does not recur": {-time.Hour, times(time.Minute, 60, 180, 240)},
	} {
		inBubble(t, name, func(t *testing.T) {
			s, w := timerPool(t, 2), newStopwatch()
			jump := jumpingClock(s)
			granted(s.ScheduleOn(t.Context(), onMultiplesOf(time.Hour), w.task()))
			elapse(90*time.Minute + 30*time.Second)
			jump(c.jump)
			elapse(150 * time.Minute)
			require.Equal(t, c.want, w.all())
		})
	}
}

func TestNoTimeRunsTwiceWhenTheClockGoesBackAsARunEndsOrIsDropped(t *testing.T) {
	inBubble(t, "ends", func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		jump := jumpingClock(s)
		granted(s.ScheduleOn(t.Context(), onMultiplesOf(time.Hour), w.task(time.Minute)))
		elapse(time.Hour)
		jump(-30 * time.Minute)
		elapse(2 * time.Hour)
		require.Equal(t, times(time.Minute, 60, 150), w.all())
	})
	inBubble(t, "is dropped", func(t *testing.T) {
		var jump func(time.Duration)
		s, w := timerPool(t, 1, executor.WithErrorHandler(func(executor.Task, error) { jump(-30 * time.Minute) })), newStopwatch()
		jump = jumpingClock(s)
		granted(s.Submit(t.Context(), taking(70*time.Minute)))
		granted(s.ScheduleOn(t.Context(), onMultiplesOf(time.Hour), w.task(), executor.MaxWait(time.Minute)))
		elapse(3 * time.Hour)
		require.Equal(t, times(time.Minute, 150), w.all())
	})
}

func TestDelayMaxWaitAndResetOfACalendarGoByTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := timerPool(t, 1), newStopwatch()
		jump := jumpingClock(s)
		f := granted(s.ScheduleOn(t.Context(), onMultiplesOf(time.Hour), w.task(), executor.MaxWait(time.Second)))
		require.Equal(t, time.Hour, f.Delay())
		jump(-30 * time.Minute)
		require.Equal(t, 90*time.Minute, f.Delay())
		elapse(100 * time.Minute)
		require.True(t, f.Reset(5*time.Minute))
		elapse(time.Hour)
		require.Equal(t, times(time.Minute, 90, 105, 150), w.all())
	})
}

func TestAllButCalendarsIgnoreTheWallClock(t *testing.T) {
	for name, by := range map[string]time.Duration{"forward": 100 * time.Hour, "back": -100 * time.Hour} {
		inBubble(t, name, func(t *testing.T) {
			s, w := timerPool(t, 1), newStopwatch()
			jump := jumpingClock(s)
			granted(s.Schedule(t.Context(), 10*time.Minute, w.task()))
			granted(s.ScheduleAtFixedRate(t.Context(), 20*time.Minute, time.Hour, w.task()))
			granted(s.ScheduleWithFixedDelay(t.Context(), 30*time.Minute, time.Hour, w.task()))
			elapse(time.Minute)
			jump(by)
			elapse(2 * time.Hour)
			require.Equal(t, times(time.Minute, 10, 20, 30, 80, 90), w.all())
		})
	}
}

func TestAFaultyCalendarEndsItsSeriesWithAClearError(t *testing.T) {
	for name, c := range map[string]struct {
		next calendarFunc
		want error
	}{
		"panics":       {func(time.Time) time.Time { panic(errFirst) }, errFirst},
		"stands still": {func(t time.Time) time.Time { return t }, executor.ErrInvalid},
		"goes back":    {func(t time.Time) time.Time { return t.Add(-time.Hour) }, executor.ErrInvalid},
		"calls Goexit": {func(time.Time) time.Time { runtime.Goexit(); return time.Time{} }, executor.ErrGoexit},
	} {
		inBubble(t, name+" later", func(t *testing.T) {
			var log handlerLog
			s, calls := timerPool(t, 1, log.option()), 0
			f := granted(s.ScheduleOn(t.Context(), calendarFunc(func(t time.Time) time.Time {
				if calls++; calls <= 2 {
					return t.Add(time.Second)
				}
				return c.next(t)
			}), noop))
			elapse(time.Hour)
			requireEndedAfterRunning(t, f, c.want)
			require.ErrorContains(t, errorNow(t, f), "calendar executor_test.calendarFunc")
			require.Equal(t, []error{errorNow(t, f)}, log.errs.all())
			require.Equal(t, 3, calls)
			require.EqualValues(t, 2, requireAllEnded(t, s).Succeeded)
			require.NoError(t, errorNow(t, granted(s.Submit(t.Context(), noop))), "the pool still has its worker")
		})
		if name == "calls Goexit" {
			continue // the first call is on the submitter's goroutine, which would end
		}
		inBubble(t, name+" at first", func(t *testing.T) {
			var log handlerLog
			f := granted(timerPool(t, 1, log.option()).ScheduleOn(t.Context(), c.next, forbidden(t)))
			requireNeverRan(t, errorNow(t, f), c.want)
			require.Len(t, log.errs.all(), 1)
		})
	}
}

func TestACalendarMayCallThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1)
		var armed recorder[uint64]
		granted(s.ScheduleOn(t.Context(), calendarFunc(func(t time.Time) time.Time {
			armed.add(s.Stats().Accepted)
			return t.Add(time.Second)
		}), noop))
		elapse(2 * time.Second)
		require.Equal(t, []uint64{0, 1, 2}, armed.all())
	})
}

func TestShutdownNowHandsBackCalendarRunsByDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := timerPool(t, 1)
		var order recorder[int]
		granted(s.ScheduleOn(t.Context(), onlyAfter(3*time.Hour), noting(&order, 3)))
		granted(s.ScheduleOn(t.Context(), onlyAfter(2*time.Hour), noting(&order, 2)))
		granted(s.Schedule(t.Context(), time.Hour, noting(&order, 1)))
		for _, task := range s.ShutdownNow() {
			require.NoError(t, task.Run(context.Background()))
		}
		require.Equal(t, []int{1, 2, 3}, order.all())
	})
}
