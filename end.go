package executor

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// How a task ends.
//
// Under mu, an accepted task is either started or doomed, which gives it one
// owner. With no lock, the owner calls perform: that runs the body if the task
// started, and reports the outcome. Under mu again, finish counts the task,
// frees what it held and resolves it. Until then the pool is neither idle nor
// terminated.

type outcome uint8

const (
	discarded outcome = iota
	canceled
	panicked
	failed
	succeeded
	outcomes // how many there are
)

// notRunError is the error of a task that was accepted and never started.
type notRunError struct{ reason error }

func (e *notRunError) Error() string        { return fmt.Sprintf("%v: %v", ErrNotRun, e.reason) }
func (e *notRunError) Is(target error) bool { return target == ErrNotRun }
func (e *notRunError) Unwrap() error        { return e.reason }

var (
	errWaitedTooLong = fmt.Errorf("%w within its MaxWait", ErrFull)

	errWaitedOut = &notRunError{errWaitedTooLong}
	errDiscarded = &notRunError{ErrDiscarded}
	errCanceled  = &notRunError{context.Canceled}
	errStopped   = &notRunError{ErrShutdown}
)

// contextReason returns the error of a context that has ended, with its cause if that says more.
func contextReason(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	switch {
	case errors.Is(cause, ErrNotRun), errors.Is(cause, ErrDiscarded):
		// Another task's fate must not pass for this one's.
		return fmt.Errorf("%w: %s", err, cause.Error())
	case errors.Is(cause, err):
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// endWait unlinks a task, already out of the source, from all that tracks waiting tasks. It needs mu.
func (p *Pool) endWait(t *task) {
	t.slot = nil
	if t.node != nil {
		t.watch.tasks.Remove(t.node)
		t.node = nil
		p.unwatch(t.watch)
	}
	x := t.x
	if x == nil {
		return
	}
	if x.exempt {
		x.exempt = false
		p.exempt--
	}
	if x.inLine.Linked() {
		x.line.ready.Remove(&x.inLine)
	}
	if x.expiry != nil {
		x.expiry.Stop()
		x.expiry = nil
	}
}

// doom decides that an accepted task, in neither the source nor a line, will
// never start. A nil err stands for its context's. The caller now owns the task,
// and owes it conclude. It needs mu.
func (p *Pool) doom(t *task, err *notRunError) {
	p.endWait(t)
	t.stage, t.outcome = doomed, canceled
	p.dropping++
	if err != nil {
		t.err = err
	}
	if err == errDiscarded {
		t.outcome = discarded
	}
}

// withdraw takes a waiting task out of the source or its line. It needs both locks.
func (p *Pool) withdraw(t *task) {
	if t.inLine() {
		p.leaveLine(t)
		p.advance(t.x.line)
		return
	}
	p.src.remove(t)
	p.dequeued++
}

// drop ends a waiting task. It is called with both locks, and releases them.
func (p *Pool) drop(t *task, err *notRunError) {
	p.withdraw(t)
	p.doom(t, err)
	if t.x == nil && t.batch() == nil && !t.callsBack() {
		p.finish(t) // there is nobody to report to
		p.unlockEased(true)
		return
	}
	p.unlock()
	p.conclude(t)
}

// conclude performs and finishes a task that no worker holds.
func (p *Pool) conclude(t *task) {
	defer func() {
		p.lock()
		p.finish(t)
		p.unlock()
	}()
	p.perform(t)
}

// concludeAll concludes doomed tasks in order, but first those that call nobody
// back, so that no slow callback holds up their futures.
func (p *Pool) concludeAll(tasks []*task) {
	var rest []*task
	for _, t := range tasks {
		if t.callsBack() {
			rest = append(rest, t)
		} else {
			p.conclude(t)
		}
	}
	each(rest, p.conclude)
}

// callsBack reports whether the drop of t calls a hook, OnDone or the error handler.
func (t *task) callsBack() bool {
	return len(t.pool.hooks) > 0 || !t.awaited && !t.handedBack || t.x != nil && (t.x.onDone != nil || t.x.series != nil)
}

// report tells a task's outcome to its batch, the error handler, the hooks, and
// OnDone or its series, in that order. ctx and o are for AfterExecute.
func (p *Pool) report(t *task, ctx context.Context, o Outcome) {
	if x := t.x; x != nil {
		if x.series != nil {
			defer x.series.plan(t)
		} else if x.onDone != nil {
			defer p.callOnDone(t)
		}
	}
	if len(p.hooks) > 0 {
		defer p.callHooks(t, func(h *Hooks) {
			if t.stage == started && h.AfterExecute != nil {
				h.AfterExecute(ctx, t.handle(), o)
			} else if t.stage == doomed && h.Dropped != nil {
				h.Dropped(t.handle(), t.err)
			}
		})
	}
	if t.err == nil {
		return
	}
	if b := t.batch(); b != nil {
		b.failed(t.err)
	}
	if t.outcome == panicked || t.unheard() {
		p.alert(t, t.err)
	}
}

// unheard reports whether only the error handler is left to hear of t's failure.
func (t *task) unheard() bool {
	if s := t.seriesOf(); s != nil {
		return s.runFailed(t) || t.err == error(errWaitedOut) //nolint:errorlint // this very drop
	}
	return !t.awaited && !t.handedBack && (t.x == nil || t.x.onDone == nil)
}

// finish is where every task ends; t is nil for a bare function that returned.
// It needs mu, and put too if the task has a successor.
func (p *Pool) finish(t *task) {
	if t == nil {
		p.ended[succeeded]++
		p.active--
		return
	}
	p.finishRecord(t)
}

func (p *Pool) finishRecord(t *task) {
	p.ended[t.outcome]++
	if t.stage == started {
		p.active--
	} else {
		p.dropping--
	}
	if c := t.run; c != nil {
		if f := c.frame; f.node.Linked() {
			p.guests.Remove(&f.node)
		}
		t.run, c.frame.task, c.frame = nil, nil, nil
	}
	if x := t.x; x != nil {
		if x.line != nil {
			p.passSlot(t)
		}
		if x.series != nil {
			x.series.proceed()
		}
	}
	if t.recycled && t.outcome == succeeded {
		t.recycle()
		return
	}
	b := t.batch()
	p.resolve(t)
	if b != nil {
		b.finish(t)
	}
}

// resolve forgets all of a task but its result, and wakes those who wait for that. It needs mu.
func (p *Pool) resolve(t *task) {
	t.watch = nil
	if !t.handedBack && t.body != nil {
		t.body = t.body.forget()
	}
	if !t.exposed && !t.handedBack {
		t.ctx, t.x = nil, nil
	} else if t.x != nil {
		t.x.onDone = nil
	}
	t.resolved.Store(true)
	p.wakeAll(&t.waiters)
}

// waitLeft returns what is left of a task's MaxWait.
func (t *task) waitLeft(now time.Duration) time.Duration { return addTime(t.since, t.x.maxWait) - now }

// limitWait starts the clock of a task's MaxWait. It needs both locks.
func (p *Pool) limitWait(t *task) {
	t.x.expiry = time.AfterFunc(t.waitLeft(p.now()), func() {
		p.lock()
		if t.stage == waiting {
			p.src.delay(t) // a calendar's due time follows the wall clock
			left := t.waitLeft(p.now())
			if left <= 0 {
				p.drop(t, errWaitedOut)
				return
			}
			t.x.expiry.Reset(left)
		}
		p.unlock()
	})
}
