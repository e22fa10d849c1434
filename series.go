package executor

import (
	"context"
	"fmt"
	"time"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/guard"
	"github.com/executor/executor/internal/taskctx"
)

type scheduleKind uint8

const (
	oneShot scheduleKind = iota
	fixedRate
	fixedDelay
	onCalendar
)

// series is a task that repeats. Each run is an ordinary task, and the end of one
// arms the next, so runs cannot overlap. The future always points to the latest run.
type series struct {
	// Immutable once it has started.
	recurrence
	period   time.Duration
	calendar Calendar
	fn       func(context.Context) error
	queue    *delayQueue
	future   *future
	signal   taskctx.Signal // of the runs' context
	settings taskSettings   // of each run
	onDone   []func(error)

	// These belong to the goroutine in charge of the latest run.
	run      *seriesRun
	tick     time.Duration // its place on the grid
	wallTick time.Time     // the same, for a calendar
	jitter   time.Duration // how long after that it is due
	ran      bool          // some run has started
	over     bool          // there is to be no next run
	err      error         // why not
}

// seriesRun is one run, and the owner of it.
type seriesRun struct {
	task
	series    *series
	result    result // if it has ended with an error
	begun     bool
	began     time.Duration // when it started, or was given up
	wallBegan time.Time
}

// seriesOf returns the series of an unfinished task, or nil.
func seriesOf(t *task) *series {
	if t.x != nil {
		if run, ok := t.owner.(*seriesRun); ok {
			return run.series
		}
	}
	return nil
}

// start submits the first run, which is due after delay unless there is a calendar.
func (s *series) start(ctx context.Context, pool *ScheduledPool, f *future, delay time.Duration, opts []TaskOption) error {
	s.run = &seriesRun{series: s}
	t := &s.run.task
	if s.fn != nil {
		t.owner = s.run
	}
	if err := t.prepare(ctx, pool, opts, &s.recurrence); err != nil {
		return err
	}
	p, x := pool.pool, t.ensureExtras()
	s.queue, s.future, s.signal, s.onDone = pool.queue, f, taskctx.SignalOf(t.context()), x.onDone
	x.onDone, x.afterReport = nil, s.plan
	s.settings = x.taskSettings
	s.tick = addTime(p.now(), max(delay, 0))
	r := request{job: job{Ref: t}, ctx: ctx, ctxErr: ctx.Err(), signal: s.signal, signalKnown: true, repeats: true}
	if s.calendar != nil && p.State() == StateRunning && r.ctxErr == nil {
		now := s.queue.wall()
		if s.askCalendar(now); s.over && s.err == nil {
			p.alertError(t, invalid("calendar %T has no time after %v, so its task will never run; check its dates", s.calendar, now))
		}
	}
	p.lock()
	s.timeRunLocked()
	s.beginLocked()
	if s.over && p.ctl.Load().State() == ctl.Running {
		t.markDropped()
		t.markFinished()
		s.endLocked()
		p.unlock()
		return nil
	}
	err := p.admitAndUnlock(&r)
	if err != nil {
		p.whileLocked(s.forgetLocked)
	}
	return err
}

// beginLocked keeps the pool from idleness, and a detached context from forgetting, until forgetLocked.
func (s *series) beginLocked() {
	s.queue.pool.life.unresolved++
	if d := s.run.detached(); d != nil {
		d.Retain()
	}
}

func (s *series) forgetLocked() {
	s.queue.pool.life.unresolved--
	if d := s.run.detached(); d != nil {
		d.Release()
	}
}

// timeRunLocked makes the latest run due at the present tick.
func (s *series) timeRunLocked() {
	t := &s.run.task
	s.jitter = drawJitter(s.maxJitter)
	t.since = addTime(s.tick, s.jitter)
	s.queue.refreshDue(t)
	s.future.task.Store(t)
}

func (s *series) wallDue() time.Time { return s.wallTick.Add(s.jitter) }

func (run *seriesRun) call(ctx context.Context) error {
	run.begin()
	return run.series.fn(ctx)
}

func (run *seriesRun) begin() {
	if s := run.series; !run.begun {
		if run.begun, run.began = true, run.pool.now(); s.calendar != nil {
			run.wallBegan = s.queue.wall()
		}
	}
}

// failed leaves to the error handler a run that has failed, or has waited too long: the series may go on.
func (run *seriesRun) failed(_ *task, r result) bool {
	run.result = r
	return !run.failedByItself() && !run.waitedOut()
}

// failedByItself reports whether the run ended in an error other than the echo of the series' own cancellation.
func (run *seriesRun) failedByItself() bool {
	return run.result.err != nil && run.result.ran && !run.result.interrupted
}

func (run *seriesRun) waitedOut() bool { return run.result.err == error(errWaitedOut) } //nolint:errorlint // this very drop

// plan is the part of a run's end that calls user code: it finds the next tick, or that there is none.
func (s *series) plan(err error) {
	run := s.run
	s.ran = s.ran || run.hasRun()
	run.begin()
	now := run.pool.now()
	switch {
	case !run.hasRun() && !run.waitedOut():
		s.over, s.err = true, err.(*notRunError).reason //nolint:errorlint // straight from the pool
	case s.stopOnError && run.failedByItself():
		s.over, s.err = true, err
	case run.contextErr() != nil:
		s.over, s.err = true, contextReason(run.context())
	case s.kind == fixedDelay:
		s.tick = addTime(now, s.period)
	case s.kind == fixedRate && s.catchUp:
		s.tick = addTime(s.tick, s.period)
	case s.kind == fixedRate:
		// This run stood for every tick up to its start. Of those since, the last runs at once.
		s.tick = addTime(s.lastTickBy(run.began-s.jitter), s.period)
		s.tick = s.lastTickBy(now)
	default:
		from := run.wallBegan.Add(-s.jitter)
		if from.Before(s.wallTick) { // the clock was set back: no time runs twice
			from = s.wallTick
		}
		s.askCalendar(from)
	}
}

// lastTickBy returns the last point of the grid from the present tick up to t.
func (s *series) lastTickBy(t time.Duration) time.Duration {
	return s.tick + max(0, t-s.tick)/s.period*s.period
}

// askCalendar asks for the next time after from.
func (s *series) askCalendar(from time.Time) {
	var next time.Time
	err := ErrGoexit
	defer func() {
		if err == nil && !next.IsZero() && !next.After(from) {
			err = invalid("Next(%v) returned %v; return a later time, or the zero time to end the series", from, next)
		}
		s.wallTick, s.over = next, err != nil || next.IsZero()
		if err != nil {
			s.err = errorOfRun(fmt.Errorf("executor: calendar %T ended its series: %w", s.calendar, err))
			s.queue.pool.alertError(&s.run.task, s.err)
		}
	}()
	if caught := guard.Catch(func() { next, err = s.calendar.Next(from).Round(0), nil }); caught != nil {
		err = panicError(caught)
	}
}

// finishLocked arms the next run, or ends the series.
func (run *seriesRun) finishLocked(t *task, _ result) {
	s, p := run.series, t.pool
	p.lockPut()
	switch state := p.ctl.Load().State(); {
	case s.over:
	case t.x.canceled:
		s.err = context.Canceled
	case state >= ctl.Stop, state == ctl.Shutdown && !p.drainPeriodic:
		s.err = ErrShutdown
	default:
		s.run = &seriesRun{series: s}
		next := &s.run.task
		next.pool, next.owner, next.first.Parent = p, s.run, t.context()
		next.x = &extras{taskSettings: s.settings, afterReport: t.x.afterReport}
		s.timeRunLocked()
		r := request{job: job{Ref: next}, signal: s.signal, signalKnown: true}
		p.acceptLocked(&r)
		p.queue.pushLocked(r.job, true)
		p.beginWaitLocked(&r)
		return
	}
	s.endLocked()
}

// endLocked calls OnDone and resolves the future.
func (s *series) endLocked() {
	p, err := s.queue.pool, s.err
	if !s.ran && err != nil {
		err = &notRunError{reason: err}
	}
	resolve := func() {
		s.future.resolveLocked(p, err, s.ran)
		s.forgetLocked()
	}
	if s.onDone == nil {
		resolve()
		return
	}
	p.choresLocked().addCallback(func(next *chores) {
		defer func() {
			p.lock()
			resolve()
			next.add(p.release())
		}()
		p.callOnDone(&s.run.task, s.onDone, err)
	})
}
