package executor

import (
	"context"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/order"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/table"
	"github.com/executor/executor/internal/taskctx"
)

// lifetime is a pool's pause, idleness, stopping and termination. Unless they say
// otherwise, its fields are guarded by takeMu and its methods need both locks.
type lifetime struct {
	pool       *Pool                   // immutable
	ctx        context.Context         // immutable
	cancel     context.CancelCauseFunc // immutable
	terminated chan struct{}           // immutable; closed at StateTerminated

	paused     bool
	resumed    followerList              // nested waits that wait for Resume
	idlers     park.List                 // callers of AwaitIdle
	guests     order.Queue[task]         // tasks that run on a caller or a lent worker, so that ShutdownNow finds them
	loans      table.Table[uint32, loan] // those on a lent worker, by tag; see inline.go
	holds      int                       // callbacks outside any task, which termination waits for
	unresolved int                       // futures that outlive their tasks, which idleness and termination wait for
	rejected   uint64                    // submits that returned an error
}

func (l *lifetime) init(p *Pool) {
	l.pool, l.terminated = p, make(chan struct{})
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
}

// State returns the pool's state.
func (p *Pool) State() State {
	if p == nil {
		return StateRunning
	}
	return State(p.ctl.Load().State())
}

// stopping reports whether ShutdownNow has been called, so that no waiting task will run.
func (p *Pool) stopping() bool { return p.ctl.Load().State() >= ctl.Stop }

// terminating reports whether the pool has no task left, and never will have.
func (p *Pool) terminating() bool { return p.ctl.Load().State() >= ctl.Tidying }

// Context returns a context that ends at [Pool.ShutdownNow] or at termination,
// with the cause [ErrShutdown]. It is for tasks given to Execute, which have none.
func (p *Pool) Context() context.Context {
	if p.base() == nil {
		return endedContext(errNilExecutor)
	}
	return p.life.ctx
}

func endedContext(cause error) context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(cause)
	return ctx
}

// whileLocked calls fn under both locks, unless p is a nil or zero value.
func (p *Pool) whileLocked(fn func()) {
	if p.base() != nil {
		p.lock()
		defer p.unlock()
		fn()
	}
}

// Pause keeps any more tasks from starting, on a caller or a lent worker too,
// until [Pool.Resume] or [Pool.Shutdown]. Running tasks go on, and submits still
// queue. After shutdown it does nothing.
func (p *Pool) Pause() {
	p.whileLocked(func() { p.life.paused = p.ctl.Load().State() == ctl.Running })
}

// Paused reports whether the pool is paused.
func (p *Pool) Paused() (paused bool) {
	p.whileLocked(func() { paused = p.life.paused })
	return paused
}

// Resume undoes [Pool.Pause], however often that was called.
func (p *Pool) Resume() { p.whileLocked(func() { p.life.resumeLocked() }) }

func (l *lifetime) resumeLocked() {
	l.paused = false
	l.resumed.notifyAllLocked()
	l.pool.unblockAllLocked(&l.pool.blocked.untilResume.submitters)
}

// Shutdown refuses new tasks, those of blocked submitters too, and lets the
// accepted ones finish. It does not wait. Running tasks may still submit nested
// work, so one that keeps resubmitting itself holds up termination.
func (p *Pool) Shutdown() { p.whileLocked(func() { p.life.advanceLocked(ctl.Shutdown) }) }

// advanceLocked moves to Shutdown or Stop, and reports whether that was a change.
func (l *lifetime) advanceLocked(s ctl.State) bool {
	p := l.pool
	if !p.ctl.Advance(s) {
		return false
	}
	p.unblockAllLocked(&p.blocked.all)
	l.resumeLocked()
	return true
}

// ShutdownNow refuses new tasks, cancels the contexts of the running ones with
// the cause [ErrShutdown], and hands back those that are waiting: the queue in run
// order, then the held tasks, each line in its order. Their futures have resolved
// with ErrShutdown; [Task.Run] can still run them. It does not wait.
func (p *Pool) ShutdownNow() []Task { return p.stopNow(true) }

func (p *Pool) stopNow(handBack bool) (handles []Task) {
	p.whileLocked(func() {
		l := &p.life
		l.advanceLocked(ctl.Stop)
		for _, t := range l.guests.Values() {
			p.interruptLocked(t, taskctx.ByShutdown)
		}
		for w := range p.workers.all.All() {
			p.interruptLocked(w.job.Ref, taskctx.ByShutdown)
		}
		p.choresLocked().addQuick(func(*chores) { l.cancel(ErrShutdown) })
		take := func(t *task) {
			if handBack {
				t.state.Or(flagHandedBack)
				handles = append(handles, t.handle())
			}
			p.abandonLocked(t, errStopped)
		}
		p.queue.drainLocked(take)
		p.held.drainLocked(take)
	})
	return handles
}

// Close is [Pool.Shutdown], and then waits for termination. For a pool from a
// constructor it returns nil. A task or a callback must not call it: it would wait for itself.
func (p *Pool) Close() error { return p.Stop(context.Background()) }

// Stop is [Pool.Close] until ctx ends. Then it drops the queue with
// [ErrShutdown], cancels the running tasks' contexts, and returns ctx's error
// without waiting for them.
func (p *Pool) Stop(ctx context.Context) error { return p.stop(ctx, p.Shutdown) }

func (p *Pool) stop(ctx context.Context, shutdown func()) error {
	if err := p.checkWait(ctx); err != nil {
		return err
	}
	shutdown()
	err := p.AwaitTermination(ctx)
	if err != nil {
		p.stopNow(false)
	}
	return err
}

func (p *Pool) checkWait(ctx context.Context) error {
	switch {
	case p.base() == nil:
		return errNilExecutor
	case ctx == nil:
		return errNilContext
	}
	return nil
}

// AwaitTermination waits until the pool has terminated, or returns ctx's error.
// Terminated means that no task or hook is running and every future has resolved.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	if err := p.checkWait(ctx); err != nil {
		return err
	}
	select {
	case <-p.life.terminated:
	case <-ctx.Done():
		if p.State() != StateTerminated {
			return ctx.Err()
		}
	}
	return nil
}

// AwaitIdle waits for a moment at which no task is queued, held or running, or
// returns ctx's error. The pool stays open.
func (p *Pool) AwaitIdle(ctx context.Context) error {
	if err := p.checkWait(ctx); err != nil {
		return err
	}
	done := ctx.Done()
	p.lock()
	if p.sleepAndUnlock(&p.life.idlers, done) {
		return nil
	}
	return ctx.Err()
}

// windDownLocked is the part of reconciling for an empty queue.
func (l *lifetime) windDownLocked() {
	p := l.pool
	if p.ctl.Load().State() != ctl.Running {
		p.workers.wakeAllLocked() // to retire
	}
	if p.queuedLocked()+p.counts.active+l.unresolved > 0 {
		return
	}
	p.wakeAllLocked(&l.idlers)
	if l.holds == 0 && p.ctl.Tidy() {
		p.alarms.stopAllLocked()
		p.choresLocked().addCallback(l.terminate)
	}
}

// terminate needs no lock.
func (l *lifetime) terminate(*chores) {
	p := l.pool
	defer func() {
		l.cancel(ErrShutdown)
		p.ctl.Advance(ctl.Terminated)
		close(l.terminated)
	}()
	defer p.callHooks(nil, func(h *Hooks) { callIfSet(h.Terminated) })
	p.dropLog.flush()
}

// dropHold undoes holds++. It takes the locks itself.
func (l *lifetime) dropHold() { l.pool.whileLocked(func() { l.holds-- }) }
