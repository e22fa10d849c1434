package executor

import (
	"context"
	"time"

	"github.com/executor/executor/internal/ctl"
)

// ScheduledPool runs tasks after a delay, at a rate or on a calendar, on a
// bounded number of workers. It is a [Pool] whose workers drain a heap of due
// times, with no goroutine or runtime timer for each task.
//
// A task never runs early. A negative delay is zero, and the methods of
// [Executor] schedule with no delay. Tasks that are due at the same time start
// in the order of submission. Only [ScheduledPool.ScheduleOn] follows the wall clock.
type ScheduledPool struct {
	pool  *Pool       // immutable
	queue *delayQueue // immutable
}

// Calendar gives the times of a series. A parsed robfig/cron schedule is one.
type Calendar interface {
	// Next returns the first time after t, or the zero time to end the series.
	Next(t time.Time) time.Time
}

// NewScheduled returns a ScheduledPool with that many workers. These options
// apply: [WithName], [WithHooks], [WithErrorHandler], [WithoutPanicRecovery],
// [WithKeepAlive], [WithCoreTimeout], [WithDelayedAfterShutdown],
// [WithPeriodicAfterShutdown] and [WithQueueCap]. The capacity is [Unbounded] by
// default; with that many tasks waiting a new one gets [ErrFull], but a series goes on.
func NewScheduled(workers int, opts ...Option) (*ScheduledPool, error) {
	c := newConfig(scheduledPool, workers, workers, Unbounded)
	c.policy = Abort
	p, err := newPool(c, opts)
	if err != nil {
		return nil, err
	}
	return &ScheduledPool{p, p.queue.source.(*delayQueue)}, nil
}

// Resize changes the number of workers, as [Pool.Resize] does.
func (s *ScheduledPool) Resize(workers int) error {
	return s.base().Reconfigure(func(c *config) error { c.core, c.max = workers, workers; return nil })
}

func (s *ScheduledPool) base() *Pool {
	if s == nil {
		return nil
	}
	return s.pool
}

func (s *ScheduledPool) hasRoute() bool         { return false }
func (s *ScheduledPool) route() (route, error)  { return nil, nil }
func (s *ScheduledPool) submit(r request) error { return s.pool.admit(&r) }

// after submits t, whose owner is set, to run once.
func (s *ScheduledPool) after(ctx context.Context, delay time.Duration, t *task, opts []TaskOption) error {
	if err := t.prepare(ctx, s, opts, nil); err != nil {
		return err
	}
	t.since = addTime(t.since, max(delay, 0))
	return s.pool.admit(&request{job: job{Ref: t}, ctx: ctx})
}

// ExecuteAfter runs fn once, after delay. There is no future, so a failure or a
// drop goes to [OnDone], or else to the error handler.
func (s *ScheduledPool) ExecuteAfter(ctx context.Context, delay time.Duration, fn func(context.Context) error, opts ...TaskOption) error {
	return s.after(ctx, delay, newPlainTask(fn, len(opts) > 0), opts)
}

// Schedule runs fn once on s, after delay, and returns its future. If ctx ends first, the task is dropped.
func Schedule[T any](ctx context.Context, s *ScheduledPool, delay time.Duration, fn func(context.Context) (T, error), opts ...TaskOption) (*ScheduledFuture[T], error) {
	f := new(ScheduledFuture[T])
	if err := s.after(ctx, delay, newValueTask(&f.f, fn), opts); err != nil {
		return nil, err
	}
	return f, nil
}

// Schedule is the function [Schedule] for a task without a value.
func (s *ScheduledPool) Schedule(ctx context.Context, delay time.Duration, fn func(context.Context) error, opts ...TaskOption) (*ScheduledFuture[struct{}], error) {
	f := new(ScheduledFuture[struct{}])
	if err := s.after(ctx, delay, newErrorTask(&f.f.f, fn), opts); err != nil {
		return nil, err
	}
	return f, nil
}

// ScheduleAtFixedRate runs fn after initialDelay, and then at whole periods from that first run.
// After a stall or an overrun it runs once and skips the other missed ticks,
// unless [CatchUp] is given.
//
// Runs of a series never overlap, and each counts as a task. A failed run goes to
// the error handler, and the series goes on unless [StopOnError] is given. The
// future resolves when the series ends, with the reason.
func (s *ScheduledPool) ScheduleAtFixedRate(ctx context.Context, initialDelay, period time.Duration, fn func(context.Context) error, opts ...TaskOption) (*ScheduledFuture[struct{}], error) {
	if err := positive("the period", period); err != nil {
		return nil, err
	}
	return s.repeat(ctx, initialDelay, &series{recurrence: recurrence{kind: fixedRate}, period: period, fn: fn}, opts)
}

// ScheduleWithFixedDelay runs fn after initialDelay, and again delay after each
// run ends. In all else it is like [ScheduledPool.ScheduleAtFixedRate].
func (s *ScheduledPool) ScheduleWithFixedDelay(ctx context.Context, initialDelay, delay time.Duration, fn func(context.Context) error, opts ...TaskOption) (*ScheduledFuture[struct{}], error) {
	if err := positive("the delay between runs", delay); err != nil {
		return nil, err
	}
	return s.repeat(ctx, initialDelay, &series{recurrence: recurrence{kind: fixedDelay}, period: delay, fn: fn}, opts)
}

// ScheduleOn runs fn at the calendar's times by the wall clock, which it rereads
// at least once a minute. If the system's clock is set forward over several times,
// fn runs once; if it is set back, no instant runs twice. Daylight saving is the
// calendar's business: see [InZone].
//
// The future resolves with nil at the calendar's end. If the calendar has no time
// at all, the error handler is told as well. If it panics or does not move forward,
// both get the error. In all else it is like [ScheduledPool.ScheduleAtFixedRate].
func (s *ScheduledPool) ScheduleOn(ctx context.Context, c Calendar, fn func(context.Context) error, opts ...TaskOption) (*ScheduledFuture[struct{}], error) {
	if c == nil {
		return nil, invalid("the calendar is nil, as InZone returns for a nil argument or a calendar that has a zone; pass one, such as a parsed cron schedule")
	}
	return s.repeat(ctx, 0, &series{recurrence: recurrence{kind: onCalendar}, calendar: c, fn: fn}, opts)
}

func (s *ScheduledPool) repeat(ctx context.Context, delay time.Duration, sr *series, opts []TaskOption) (*ScheduledFuture[struct{}], error) {
	f := new(ScheduledFuture[struct{}])
	if err := sr.start(ctx, s, &f.f.f, delay, opts); err != nil {
		return nil, err
	}
	return f, nil
}

// Execute is [Pool.Execute], with no delay.
func (s *ScheduledPool) Execute(fn func()) error { return execute(s, fn, false) }

// TryExecute is [Pool.TryExecute], with no delay.
func (s *ScheduledPool) TryExecute(fn func()) error { return execute(s, fn, true) }

// ExecuteContext is [Pool.ExecuteContext], with no delay.
func (s *ScheduledPool) ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	return executeContext(ctx, s, fn, opts)
}

// Submit is [Pool.Submit], with no delay.
func (s *ScheduledPool) Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error) {
	return submitFunc(ctx, s, fn, opts)
}

// Shutdown refuses new tasks and lets those that are due finish. It drops the
// one-shots that are not yet due, and ends the series, with [ErrShutdown], unless
// [WithDelayedAfterShutdown] or [WithPeriodicAfterShutdown] says otherwise. It does not wait.
func (s *ScheduledPool) Shutdown() {
	p := s.base()
	p.whileLocked(func() {
		if !p.life.advanceLocked(ctl.Shutdown) {
			return
		}
		now := p.now()
		for _, t := range append(s.queue.tasks(), p.held.tasks.Values()...) {
			if periodic := seriesOf(t) != nil; periodic && !p.drainPeriodic || !periodic && !p.drainDelayed && t.since > now {
				p.dropLocked(t, errStopped)
			}
		}
	})
}

// refusesDelays reports whether p is a ScheduledPool that has shut down, and would not wait for a delayed task.
func (p *Pool) refusesDelays() bool {
	return p.kind == scheduledPool && !p.drainDelayed && p.ctl.Load().State() != ctl.Running
}

// Close is [ScheduledPool.Shutdown], and then waits for termination. For a pool from [NewScheduled] it returns nil.
func (s *ScheduledPool) Close() error { return s.Stop(context.Background()) }

// Stop is [ScheduledPool.Close] until ctx ends, and then as [Pool.Stop].
func (s *ScheduledPool) Stop(ctx context.Context) error { return s.base().stop(ctx, s.Shutdown) }

// ShutdownNow is [Pool.ShutdownNow]. It hands back the waiting tasks by due time, with the next run of each series.
func (s *ScheduledPool) ShutdownNow() []Task { return s.base().ShutdownNow() }

// AwaitTermination is [Pool.AwaitTermination].
func (s *ScheduledPool) AwaitTermination(ctx context.Context) error {
	return s.base().AwaitTermination(ctx)
}

// AwaitIdle is [Pool.AwaitIdle]. It also waits for tasks that are not yet due, and so for every series to end.
func (s *ScheduledPool) AwaitIdle(ctx context.Context) error { return s.base().AwaitIdle(ctx) }

// Prestart is [Pool.Prestart].
func (s *ScheduledPool) Prestart() int { return s.base().Prestart() }

// Name is [Pool.Name].
func (s *ScheduledPool) Name() string { return s.base().Name() }

// Stats is [Pool.Stats]. Each run of a series adds to Accepted when it is scheduled.
func (s *ScheduledPool) Stats() Stats { return s.base().Stats() }

// Pause is [Pool.Pause].
func (s *ScheduledPool) Pause() { s.base().Pause() }

// Paused is [Pool.Paused].
func (s *ScheduledPool) Paused() bool { return s.base().Paused() }

// Resume is [Pool.Resume].
func (s *ScheduledPool) Resume() { s.base().Resume() }

// State is [Pool.State].
func (s *ScheduledPool) State() State { return s.base().State() }

// Context is [Pool.Context].
func (s *ScheduledPool) Context() context.Context { return s.base().Context() }
