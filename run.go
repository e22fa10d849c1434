package executor

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/guard"
	"github.com/executor/executor/internal/taskctx"
)

// How a task ends.
//
// Under takeMu, a waiting task is either claimed or marked as dropped, which puts
// one goroutine in charge of it. With no lock, that goroutine runs it if it was
// claimed, and reports the result to the callbacks. Under takeMu again,
// finishLocked counts the task, frees what it held and tells its owner. Until
// then the pool is neither idle nor terminated.

type outcome uint8

const (
	discarded outcome = iota
	canceled
	panicked
	failed
	succeeded
	outcomes // how many there are
)

// result is how a run or a wait has ended.
type result struct {
	err         error
	took        time.Duration // if timed: the length of the run, less its nested waits
	outcome     outcome
	ran         bool // the hooks and the body were called just now
	timed       bool // set took
	again       bool // a gate wants the task run again, so nobody hears of this run but the hooks
	interrupted bool // the error comes from the task's being stopped from outside
	quiet       bool // the default error handler need not log it
}

// place is where tasks run: a worker, or for one task a caller or a lent worker.
type place struct {
	pool        *Pool       // immutable
	task        *task       // guarded by takeMu: the one that runs here, while it does
	spare       *runContext // for a worker's next task, so that none is allocated under a lock; the worker's
	locals      localValues
	nestedWaits atomic.Int64 // nanoseconds that the present task has spent in them
	timed       atomic.Bool  // anybody wants to know that
	guest       bool         // immutable: it is not a worker's own
	beyond      *runContext  // for a guest: see parentTask; set before the task runs
}

func (at *place) takeContext(parent context.Context) *runContext {
	c := at.spare
	if at.spare = nil; c == nil {
		c = new(runContext)
	}
	c.Parent = parent
	return c
}

func (at *place) beginTiming() {
	if !at.timed.Load() || at.nestedWaits.Load() != 0 {
		at.timed.Store(true)
		at.nestedWaits.Store(0)
	}
}

// claimLocked is the moment at which a task, already out of the queue, stops
// waiting. The caller owes it run, with the returned result, and endRunLocked.
// If there is a reason, or its MaxWait has run out unnoticed, run only drops it.
func (p *Pool) claimLocked(t *task, at *place, reason *notRunError) (r result) {
	if reason == nil && t.limitsWait() && t.waitDeadline() < p.now() {
		reason = errWaitedOut
	}
	if t.links != nil || t.hasGates() || t.watch.in != nil {
		p.endWaitLocked(t, reason == nil)
	}
	p.counts.active++
	if reason != nil {
		t.markDropped()
		return dropResult(reason)
	}
	t.markClaimed()
	if !t.needsNoContext() {
		if t.x != nil && t.x.hasContext {
			t.x.run = at.takeContext(t.context())
		}
		t.runContext().Data, at.task = at, t
	}
	return result{}
}

// run does the part of a claimed task that is user code, and leaves the result in
// r. If the body or a callback calls Goexit, it still does the rest.
func (t *task) run(r *result) {
	if r.err != nil {
		t.reportDrop(r)
		return
	}
	var a attempt
	r.outcome, r.err = panicked, ErrGoexit // unless the body returns or panics
	defer t.afterRun(&a, r)
	if caught := guard.Catch(func() { t.attempt(&a, r) }); caught != nil {
		if a.inBody && t.pool.crash {
			caught.Crash()
		}
		r.outcome, r.err = panicked, errorOfRun(panicError(caught))
	}
}

// attempt is how far one run has come.
type attempt struct {
	ctx       context.Context // what the body is given
	began     time.Duration
	parentErr error // of the context that governs the task, if asked
	asked     bool  // after the body had returned
	inBody    bool
}

// attempt checks the task's context, and calls the BeforeExecute hooks and the body.
func (t *task) attempt(a *attempt, r *result) {
	p, c, mayEnd := t.pool, t.runContext(), t.mayEnd()
	if t.stage() == stageClaimed {
		if mayEnd && t.context().Err() != nil {
			t.markDropped()
			return
		}
		t.markRunning()
	}
	a.ctx, r.ran = c, true
	if r.timed || len(p.hooks) > 0 {
		if a.began = p.now(); r.timed && !t.needsNoContext() {
			c.Data.beginTiming()
		}
	}
	if t.x != nil && t.x.timeout > 0 {
		c.SetTimeout(t.x.timeout)
	}
	for _, h := range p.hooks {
		if h.BeforeExecute != nil {
			if next := h.BeforeExecute(a.ctx, t.handle()); next != nil {
				a.ctx = next
			}
		}
	}
	a.inBody = true
	err := t.owner.call(a.ctx)
	if a.inBody, a.asked, r.outcome, r.err = false, true, succeeded, nil; err != nil {
		r.outcome, r.err = failed, errorOfRun(err)
	}
	if mayEnd {
		a.parentErr = t.context().Err()
	}
}

// contextErr returns the error of the context that governs t. If asking for it panics, the error handler is told.
func (t *task) contextErr() (err error) {
	if t.mayEnd() {
		t.pool.guard(nil, func() { err = t.context().Err() })
	}
	return err
}

// afterRun ends the run's context, and reports the result.
func (t *task) afterRun(a *attempt, r *result) {
	p, c := t.pool, t.runContext()
	if !r.ran {
		if t.stage() == stageDropped {
			*r = dropResult(nil)
		} else { // its context has panicked
			t.markDropped()
			p.alertError(t, r.err)
			*r = dropResult(&notRunError{reason: r.err})
		}
		t.reportDrop(r)
		return
	}
	if !a.asked {
		a.parentErr = t.contextErr()
	}
	if !t.needsNoContext() && c.Return(a.parentErr) {
		defer c.Data.endTask(t, r.outcome == panicked)
	}
	var o Outcome
	if r.timed || len(p.hooks) > 0 {
		o = Outcome{Err: r.err, Waited: max(0, a.began-t.since), Ran: p.now() - a.began}
		if r.took = o.Ran; r.timed && !t.needsNoContext() {
			r.took = max(0, o.Ran-time.Duration(c.Data.nestedWaits.Load()))
		}
	}
	if r.err != nil || len(p.hooks) > 0 || t.x != nil && !t.x.reusable {
		t.report(r, a.ctx, o)
	}
}

// endedFromOutside reports whether the context of t's latest run was ended by the submitter, Cancel or ShutdownNow.
func (t *task) endedFromOutside() bool {
	why := t.runContext().Ending()
	return why != taskctx.Live && why != taskctx.ByReturn
}

// reportDrop is report for a task that was dropped. A nil error stands for its context's.
func (t *task) reportDrop(r *result) {
	if r.err == nil {
		r.err = errCanceled
		t.pool.guard(t, func() { r.err = &notRunError{reason: contextReason(t.context())} })
	}
	t.report(r, nil, Outcome{})
}

// report tells a result to the task's gates, its owner, the error handler, the
// hooks and OnDone, in that order. ctx and o are for AfterExecute.
func (t *task) report(r *result, ctx context.Context, o Outcome) {
	p := t.pool
	if t.x != nil && t.x.afterReport != nil {
		defer func() { t.x.afterReport(r.err) }()
	}
	if t.x != nil && len(t.x.onDone) > 0 {
		defer func() {
			if !r.again {
				p.callOnDone(t, t.x.onDone, r.err)
			}
		}()
	}
	if len(p.hooks) > 0 {
		defer p.callHooks(t, func(h *Hooks) {
			if r.ran && h.AfterExecute != nil {
				h.AfterExecute(ctx, t.handle(), o)
			} else if !t.hasRun() && h.Dropped != nil {
				h.Dropped(t.handle(), r.err)
			}
		})
	}
	if r.err != nil {
		t.reportFailure(r)
	}
}

func (t *task) reportFailure(r *result) {
	defer func() {
		if r.again {
			return
		}
		heard := t.owner.failed(t, *r) || t.handedBack() || t.x != nil && len(t.x.onDone) > 0
		if !heard || r.outcome == panicked {
			t.pool.alert(t, *r)
		}
	}()
	if r.outcome == failed && t.endedFromOutside() {
		t.pool.guard(t, func() {
			c := t.runContext()
			r.interrupted = errors.Is(r.err, c.Err()) || errors.Is(r.err, context.Cause(c))
		})
	}
	if t.x != nil {
		for _, g := range t.x.gates {
			*r = g.review(*r)
		}
	}
}

// claimAsGuestLocked is claimLocked for a task that is to run on its caller or on a lent worker.
func (p *Pool) claimAsGuestLocked(t *task) result {
	var at *place
	if !t.needsNoContext() {
		at = &place{pool: p, guest: true}
	}
	r := p.claimLocked(t, at, nil)
	l := t.linksLocked()
	l.guest, l.sample = true, 0
	if o := p.workers.observer; o != nil && r.err == nil {
		l.sample = o.startedLocked(p.workers.busy)
		r.timed = l.sample != 0
	}
	p.life.guests.Push(&l.inOrder, t, 0, false)
	return r
}

// runAndFinish runs and ends a task from claimAsGuestLocked. before, which may be nil, is called first.
func (p *Pool) runAndFinish(t *task, r result, before *chores) {
	defer func() {
		p.lockToFinish(t)
		p.lockPut()
		p.endRunLocked(t, r)
		p.unlock()
	}()
	defer func() {
		defer t.run(&r)
		if c := t.runContext(); c.Data != nil {
			p.guard(nil, func() { c.Data.beyond = p.beyondGuests(t.context()) })
		}
	}()
	if before != nil {
		before.run()
	}
}

// endRunLocked follows run: it finishes the task, or gives it back to its gates.
func (p *Pool) endRunLocked(t *task, r result) {
	p.counts.active--
	if at := t.runContext().Data; at != nil && at.task == t {
		at.task = nil
	}
	if l := t.links; l != nil {
		if l.guest {
			l.guest = false
			p.life.guests.Remove(&l.inOrder)
			if l.sample != 0 {
				p.workers.observer.endedLocked(l.sample, r)
			}
		}
		if l.loan != nil {
			l.loan.endLocked()
		}
	}
	if r.again {
		p.suspendLocked(t)
	} else {
		p.finishLocked(t, r)
	}
}

// finishLocked is where every task with a record ends.
func (p *Pool) finishLocked(t *task, r result) {
	p.counts.ended[r.outcome]++
	x := t.x
	if x != nil {
		t.leaveGatesLocked()
		if d := t.detached(); d != nil {
			d.Release()
		}
		if !x.reusable {
			x.onDone = nil
		}
	}
	if l := t.links; l != nil {
		l.followers.notifyAllLocked()
		t.links, l.expiry = nil, nil
		p.spares.links.Put(l)
	}
	if x != nil && x.reusable && !x.seen && r.outcome == succeeded {
		t.recycleLocked()
		return
	}
	t.markFinished()
	t.owner.finishLocked(t, r)
}
