package model_test

import (
	"time"

	"github.com/executor/executor"
)

// nextMultiple is the calendar of the model's series: the first multiple of period after t.
func nextMultiple(t, period time.Duration) time.Duration { return t.Truncate(period) + period }

// rearm queues the next run of a series, or else gives it the fate of its future and reports false.
func (m *model) rearm(t *task) bool {
	switch {
	case t.fate&notRun != 0:
		if t.runs > 0 {
			t.fate &^= notRun
		}
	case t.fate != 0 && t.stopOnError:
	case t.canceled:
		t.fate = canceled
	case m.State >= executor.StateStop, m.State == executor.StateShutdown && !m.drainPeriodic:
		t.fate = shutDown
	default:
		m.Accepted++
		t.due, t.hasRun, t.fate = t.nextRun(m.now), false, 0
		m.enqueue(t, true)
		return true
	}
	return false
}

// nextRun returns when the run after the one that has just ended is due.
func (t *task) nextRun(now time.Duration) time.Duration {
	lastTickBy := func(at time.Duration) time.Duration { return t.due + (at - t.due).Truncate(t.period) }
	switch {
	case t.method == byFixedDelay:
		return now + t.period
	case t.method == byCalendar:
		return nextMultiple(t.startedAt, t.period)
	case t.catchUp:
		return t.due + t.period
	}
	// This run stood for every tick up to its start. Of those since, only the last is run.
	return max(lastTickBy(t.startedAt)+t.period, lastTickBy(now))
}

// refusesDelays reports whether the pool has shut down, and would not wait for a one-shot that is not yet due.
func (m *model) refusesDelays() bool {
	return m.scheduled && !m.drainDelayed && m.State != executor.StateRunning
}

// reset is ScheduledFuture.Reset.
func (m *model) reset(t *task, d time.Duration) bool {
	if !t.waits() || d > 0 && !t.series() && m.refusesDelays() {
		return false
	}
	t.due = m.now + max(0, d)
	return true
}

// dropTimers is what Shutdown adds on a ScheduledPool.
func (m *model) dropTimers() {
	for t := range m.all {
		if t.waits() && (t.series() && !m.drainPeriodic || !t.series() && t.due > m.now && m.refusesDelays()) {
			m.drop(t, shutDown)
		}
	}
}
