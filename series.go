package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/executor/executor/internal/ctl"
)

type scheduleKind uint8

const (
	oneShot scheduleKind = iota
	fixedRate
	fixedDelay
	onCalendar
)

// series is a task that repeats. Each run is an ordinary task, and the end of
// one arms the next, so runs cannot overlap. The future has a record of its own,
// which is never queued.
type series struct {
	// Immutable.
	queue    *delayQueue
	future   *task
	ctx      context.Context
	done     <-chan struct{} // ctx.Done()
	fn       func(context.Context) error
	options  taskOptions
	kind     scheduleKind
	period   time.Duration
	calendar Calendar

	// These belong to the owner of the present run.
	tick      time.Duration // its place on the grid
	wallTick  time.Time     // the same, for a calendar
	jitter    time.Duration // how long after that it is due
	began     time.Duration // when it started
	wallBegan time.Time
	ran       bool  // some run has started
	over      bool  // there is to be no next run
	err       error // why not

	// Guarded by mu.
	run      *task // the run that is armed or running; nil once the series is over
	canceled bool
}

// begin notes when the present run started, or was given up.
func (s *series) begin() {
	if s.began = s.queue.pool.now(); s.calendar != nil {
		s.wallBegan = s.queue.wall()
	}
}

func (s *series) wallDue() time.Time { return s.wallTick.Add(s.jitter) }

// nextRun makes the run for the present tick, and returns the request for it.
func (s *series) nextRun() request {
	s.jitter = s.options.drawJitter()
	t := &task{pool: s.queue.pool, ctx: s.ctx, body: errorFunc(s.fn), x: &extras{taskOptions: s.options, series: s}}
	t.since = addTime(s.tick, s.jitter)
	s.queue.key(t)
	s.run = t
	return request{entry: entry{Ref: t}, ctx: s.ctx, done: s.done}
}

// start submits the first run, which is due after delay unless there is a calendar.
func (s *series) start(delay time.Duration) error {
	p := s.queue.pool
	s.tick = addTime(p.now(), max(delay, 0))
	if s.calendar != nil && p.State() == StateRunning && !closed(s.done) {
		s.consult(nil, s.queue.wall())
	}
	p.lock()
	r := s.nextRun()
	p.series++
	if s.over && p.ctl.Load().State() == ctl.Running && !closed(s.done) {
		s.end() // the calendar has no first time
		p.unlock()
		return nil
	}
	err := p.admit(&r)
	if err != nil {
		p.lock()
		p.series--
		p.unlock()
	}
	return err
}

// interruption returns why the series' context has ended, or nil.
func (s *series) interruption() error {
	if s.options.detached || !closed(s.done) {
		return nil
	}
	return contextReason(s.ctx)
}

// runFailed reports whether a run ended in an error other than the echo of the series' own cancellation.
func (s *series) runFailed(t *task) bool {
	if t.outcome != failed {
		return t.outcome == panicked
	}
	c := t.run
	if why := c.ending(); why != byCancel && why != byShutdown && s.interruption() == nil {
		return true
	}
	return !errors.Is(t.err, c.Err()) && !errors.Is(t.err, context.Cause(c))
}

// plan is the part of a run's end that calls user code: it finds the next tick, or that there is none.
func (s *series) plan(t *task) {
	s.ran = s.ran || t.stage == started
	if t.stage == doomed {
		s.begin()
	}
	dropped, _ := t.err.(*notRunError) //nolint:errorlint // from doom or perform
	now := s.queue.pool.now()
	switch err := s.interruption(); {
	case t.stage == doomed && dropped != errWaitedOut:
		s.over, s.err = true, dropped.reason
	case s.options.stopOnError && s.runFailed(t):
		s.over, s.err = true, t.err
	case err != nil:
		s.over, s.err = true, err
	case s.kind == fixedDelay:
		s.tick = addTime(now, s.period)
	case s.kind == fixedRate && s.options.catchUp:
		s.tick = addTime(s.tick, s.period)
	case s.kind == fixedRate:
		// This run stood for every tick up to its start. Of those since, the last runs at once.
		s.tick = addTime(s.lastTickBy(s.began-s.jitter), s.period)
		s.tick = s.lastTickBy(now)
	default:
		from := s.wallBegan.Add(-s.jitter)
		if from.Before(s.wallTick) { // the clock was set back: no time runs twice
			from = s.wallTick
		}
		s.consult(t, from)
	}
}

// lastTickBy returns the last point of the grid from the present tick up to t.
func (s *series) lastTickBy(t time.Duration) time.Duration {
	return s.tick + max(0, t-s.tick)/s.period*s.period
}

// consult asks the calendar for its next time after from. t is the run that has just ended, if any.
func (s *series) consult(t *task, from time.Time) {
	var next time.Time
	err := ErrGoexit
	defer func() {
		if err == nil && !next.IsZero() && !next.After(from) {
			err = invalid("Next(%v) returned %v; return a later time, or the zero time to end the series", from, next)
		}
		s.wallTick, s.over = next, err != nil || next.IsZero()
		if err != nil {
			s.err = fmt.Errorf("executor: calendar %T ended its series: %w", s.calendar, err)
			s.queue.pool.alert(t, s.err)
		}
	}()
	err = catch(func() { next = s.calendar.Next(from).Round(0) })
}

// proceed is the part of a run's end that needs both locks: it arms the next run, or ends the series.
func (s *series) proceed() {
	p := s.queue.pool
	switch state := p.ctl.Load().State(); {
	case s.over:
	case s.canceled:
		s.err = context.Canceled
	case state >= ctl.Stop, state == ctl.Shutdown && !p.drainPeriodic:
		s.err = ErrShutdown
	default:
		r := s.nextRun()
		p.accept(&r)
		p.track(&r)
		p.enqueue(r.entry)
		p.nudge(&s.future.waiters)
		return
	}
	s.end()
}

// end calls OnDone and resolves the future. It needs both locks.
func (s *series) end() {
	p, f := s.queue.pool, s.future
	s.run, f.stage, f.err = nil, started, s.err
	if !s.ran {
		if f.stage = doomed; s.err != nil {
			f.err = &notRunError{s.err}
		}
	}
	resolve := func() {
		p.resolve(f)
		p.series--
	}
	if s.options.onDone == nil {
		resolve()
		return
	}
	p.later = append(p.later, func() {
		defer func() {
			p.lock()
			resolve()
			p.unlock()
		}()
		p.callOnDone(f)
	})
}
