package executor_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// jumpingClock gives s a wall clock, and returns the function that makes it jump.
func jumpingClock(s *executor.ScheduledPool) (jump func(time.Duration)) {
	var offset atomic.Int64
	executor.SetWallClock(s, func() time.Time { return time.Now().Round(0).Add(time.Duration(offset.Load())) })
	return func(d time.Duration) { offset.Add(int64(d)) }
}

func TestACalendarFollowsTheWallClock(t *testing.T) {
	// The calendar is hourly, and the clock jumps at 90.5 minutes.
	for name, c := range map[string]struct {
		jump time.Duration
		want []time.Duration
	}{
		"forward": {20 * time.Minute, Times(time.Minute, 60, 100, 160, 220)},
		"forward over several times, to run once": {5*time.Hour + 10*time.Minute, Times(time.Minute, 60, 91, 110, 170, 230)},
		"back":                                   {-20 * time.Minute, Times(time.Minute, 60, 140, 200)},
		"back over a time, which does not recur": {-time.Hour, Times(time.Minute, 60, 180, 240)},
	} {
		InBubble(t, name, func(t *testing.T) {
			s, w := TimerPool(t, 2), NewStopwatch()
			jump := jumpingClock(s)
			Granted(s.ScheduleOn(t.Context(), OnMultiplesOf(time.Hour), w.Task()))
			Elapse(90*time.Minute + 30*time.Second)
			jump(c.jump)
			Elapse(150 * time.Minute)
			require.Equal(t, c.want, w.All())
		})
	}
}

func TestNoTimeRunsTwiceWhenTheClockGoesBackAsARunEndsOrIsDropped(t *testing.T) {
	InBubble(t, "ends", func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		jump := jumpingClock(s)
		Granted(s.ScheduleOn(t.Context(), OnMultiplesOf(time.Hour), w.Task(time.Minute)))
		Elapse(time.Hour)
		jump(-30 * time.Minute)
		Elapse(2 * time.Hour)
		require.Equal(t, Times(time.Minute, 60, 150), w.All())
	})
	InBubble(t, "is dropped", func(t *testing.T) {
		var jump func(time.Duration)
		s, w := TimerPool(t, 1, executor.WithErrorHandler(func(executor.Task, error) { jump(-30 * time.Minute) })), NewStopwatch()
		jump = jumpingClock(s)
		Granted(s.Submit(t.Context(), Taking(70*time.Minute)))
		Granted(s.ScheduleOn(t.Context(), OnMultiplesOf(time.Hour), w.Task(), executor.MaxWait(time.Minute)))
		Elapse(3 * time.Hour)
		require.Equal(t, Times(time.Minute, 150), w.All())
	})
}

func TestDelayMaxWaitAndResetOfACalendarGoByTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, w := TimerPool(t, 1), NewStopwatch()
		jump := jumpingClock(s)
		f := Granted(s.ScheduleOn(t.Context(), OnMultiplesOf(time.Hour), w.Task(), executor.MaxWait(time.Second)))
		require.Equal(t, time.Hour, f.Delay())
		jump(-30 * time.Minute)
		require.Equal(t, 90*time.Minute, f.Delay())
		Elapse(100 * time.Minute)
		require.True(t, f.Reset(5*time.Minute))
		Elapse(time.Hour)
		require.Equal(t, Times(time.Minute, 90, 105, 150), w.All())
	})
}

func TestAllButCalendarsIgnoreTheWallClock(t *testing.T) {
	for name, by := range map[string]time.Duration{"forward": 100 * time.Hour, "back": -100 * time.Hour} {
		InBubble(t, name, func(t *testing.T) {
			s, w := TimerPool(t, 1), NewStopwatch()
			jump := jumpingClock(s)
			Granted(s.Schedule(t.Context(), 10*time.Minute, w.Task()))
			Granted(s.ScheduleAtFixedRate(t.Context(), 20*time.Minute, time.Hour, w.Task()))
			Granted(s.ScheduleWithFixedDelay(t.Context(), 30*time.Minute, time.Hour, w.Task()))
			Elapse(time.Minute)
			jump(by)
			Elapse(2 * time.Hour)
			require.Equal(t, Times(time.Minute, 10, 20, 30, 80, 90), w.All())
		})
	}
}
