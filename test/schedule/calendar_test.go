package schedule_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestACalendarRunsAtItsTimesAndEndsWithNil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		var done Recorder[error]
		want := Times(time.Second, 1, 90, 100_000)
		f := Granted(s.ScheduleOn(t.Context(), OnlyAfter(want...), w.Task(), executor.OnDone(done.Add)))
		require.NoError(t, Refusal(f.Get(t.Context())))
		require.Equal(t, want, w.All())
		require.Equal(t, want[2], w.Elapsed())
		require.Equal(t, executor.TaskDone, f.State())
		require.Equal(t, []error{nil}, done.All())
	})
}

func TestACalendarWithNoTimesEndsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		var done Recorder[error]
		f := Granted(s.ScheduleOn(t.Context(), OnlyAfter(), Forbidden(t), executor.OnDone(done.Add)))
		require.NoError(t, ErrorNow(t, f))
		require.Equal(t, executor.TaskDropped, f.State())
		require.Equal(t, []error{nil}, done.All())
		require.Zero(t, s.Stats().Accepted)
	})
}

func TestACalendarRunsOnceAfterAnOverrunAndSkipsTheOtherTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 2), NewStopwatch()
		Granted(s.ScheduleOn(t.Context(), OnMultiplesOf(10*time.Second), w.Task(35*time.Second)))
		Elapse(time.Minute)
		require.Equal(t, Times(time.Second, 10, 45, 50, 60), w.All())
	})
}

func TestAFaultyCalendarEndsItsSeriesWithAClearError(t *testing.T) {
	for name, c := range map[string]struct {
		next CalendarFunc
		want error
	}{
		"panics":       {func(time.Time) time.Time { panic(ErrFirst) }, ErrFirst},
		"stands still": {func(t time.Time) time.Time { return t }, executor.ErrInvalid},
		"goes back":    {func(t time.Time) time.Time { return t.Add(-time.Hour) }, executor.ErrInvalid},
		"calls Goexit": {func(time.Time) time.Time { runtime.Goexit(); return time.Time{} }, executor.ErrGoexit},
	} {
		InBubble(t, name+" later", func(t *testing.T) {
			var log HandlerLog
			s, calls := TimerPool(t, 1, log.Option()), 0
			f := Granted(s.ScheduleOn(t.Context(), CalendarFunc(func(t time.Time) time.Time {
				if calls++; calls <= 2 {
					return t.Add(time.Second)
				}
				return c.next(t)
			}), Noop))
			Elapse(time.Hour)
			RequireEndedAfterRunning(t, f, c.want)
			require.ErrorContains(t, ErrorNow(t, f), "calendar pooltest.CalendarFunc")
			require.Equal(t, []error{ErrorNow(t, f)}, log.Errs.All())
			require.Equal(t, 3, calls)
			require.EqualValues(t, 2, RequireAllEnded(t, s).Succeeded)
			require.NoError(t, ErrorNow(t, Granted(s.Submit(t.Context(), Noop))), "the pool still has its worker")
		})
		if name == "calls Goexit" {
			continue // the first call is on the submitter's goroutine, which would end
		}
		InBubble(t, name+" at first", func(t *testing.T) {
			var log HandlerLog
			f := Granted(TimerPool(t, 1, log.Option()).ScheduleOn(t.Context(), c.next, Forbidden(t)))
			RequireNeverRan(t, ErrorNow(t, f), c.want)
			require.Len(t, log.Errs.All(), 1)
		})
	}
}

func TestACalendarMayCallThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		var armed Recorder[uint64]
		Granted(s.ScheduleOn(t.Context(), CalendarFunc(func(t time.Time) time.Time {
			armed.Add(s.Stats().Accepted)
			return t.Add(time.Second)
		}), Noop))
		Elapse(2 * time.Second)
		require.Equal(t, []uint64{0, 1, 2}, armed.All())
	})
}

func TestShutdownNowHandsBackCalendarRunsByDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		var order Recorder[int]
		Granted(s.ScheduleOn(t.Context(), OnlyAfter(3*time.Hour), Adding(&order, 3)))
		Granted(s.ScheduleOn(t.Context(), OnlyAfter(2*time.Hour), Adding(&order, 2)))
		Granted(s.Schedule(t.Context(), time.Hour, Adding(&order, 1)))
		for _, task := range s.ShutdownNow() {
			require.NoError(t, task.Run(context.Background()))
		}
		require.Equal(t, []int{1, 2, 3}, order.All())
	})
}

func TestTheErrorHandlerHearsOfACalendarWithNoFirstTimeButNotOfOneThatRunsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log HandlerLog
		s := TimerPool(t, 1, log.Option())
		require.NoError(t, Refusal(Granted(s.ScheduleOn(t.Context(), OnlyAfter(time.Second), Noop)).Get(t.Context())))
		require.Empty(t, log.Errs.All())

		f := Granted(s.ScheduleOn(t.Context(), OnlyAfter(), Forbidden(t), executor.Named("31 February"), executor.OnDone(func(error) {})))
		require.NoError(t, ErrorNow(t, f))
		require.Len(t, log.Errs.All(), 1)
		require.ErrorContains(t, log.Errs.All()[0], "calendar")
		require.Equal(t, "31 February", log.Tasks.All()[0].Name())
	})
}
