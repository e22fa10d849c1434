package executor

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/taskctx"
)

// request is one submit on its way through admission. It belongs to the
// submitter, and to whoever holds both locks while the submitter waits for room.
type request struct {
	job
	ctx   context.Context // the caller's; nil for Execute
	scope *submitScope    // nil for most

	// What the contexts have said. Their methods are user code, so they are asked with no lock held.
	ctxErr          error           // the error of one that has ended
	done, scopeDone <-chan struct{} // nil until the submitter is about to wait
	signal          taskctx.Signal  // of the task's own context, if signalKnown
	parent          *runContext     // the running task that makes this a nested submit, if parentKnown
	signalKnown     bool
	parentKnown     bool

	policy      RejectPolicy // what to do when there is no room, if policyKnown
	policyKnown bool
	try         bool         // TryExecute
	repeats     bool         // the task is the first of a series
	overflow    bool         // it would have waited, and is nested or holds up a nested wait: accept it beyond the bounds
	overdue     bool         // it has waited its turn for a bound on the whole pool, and may yet wait for other room
	firstIn     *waitingRoom // the room on whose behalf it is being offered
	accepted    bool
}

// submitScope is what several submits have in common: a second context that can
// refuse them, and a way to find those that wait for room. They wait whatever the pool's policy.
type submitScope struct {
	ctx       context.Context          // immutable
	closed    error                    // immutable: the refusal once isClosed is set
	isClosed  atomic.Bool              // set under takeMu
	blocked   list.List[blockedSubmit] // guarded by takeMu
	followers followerList             // guarded by takeMu: told when a submitter blocks
}

func (s *submitScope) blockedLocked(b *blockedSubmit) {
	s.blocked.Push(&b.inScope, b)
	s.followers.notifyAllLocked()
}

// errContextEnded stands for a context's error while a lock is held.
var errContextEnded = errors.New("executor: context ended")

func isInvalid(err error) bool { return errors.Is(err, ErrInvalid) }

// inspect asks the contexts what admission is likely to need.
func (r *request) inspect(p *Pool) {
	if r.ctx == nil || r.ctx == context.Background() && r.scope == nil {
		return
	}
	if r.ctxErr = r.ctx.Err(); r.ctxErr == nil && r.scope != nil {
		r.ctxErr = r.scope.ctx.Err()
	}
	if r.ctxErr == nil && r.Ref.mayEnd() && p.hints.watching.Load() {
		r.signal, r.signalKnown = taskctx.SignalOf(r.Ref.context()), true
	}
}

// findParent finds out whether r is nested, and if not what it needs in order to wait.
func (r *request) findParent(p *Pool) {
	if r.parentKnown = true; r.ctx == nil {
		return
	}
	if r.parent = p.parentTask(r.ctx); r.parent == nil {
		if r.done = r.ctx.Done(); r.scope != nil {
			r.scopeDone = r.scope.ctx.Done()
		}
	}
	if !r.signalKnown {
		r.signal, r.signalKnown = taskctx.SignalOf(r.Ref.context()), true
	}
}

// findParentLocked is findParent for a caller with both locks, which it releases meanwhile.
func (r *request) findParentLocked(p *Pool) {
	returned := false
	defer func() {
		if p.lock(); !returned { // a context has panicked, and the submit ends here
			r.Ref.leaveGatesLocked()
			p.unlock()
		}
	}()
	p.unlock()
	r.findParent(p)
	returned = true
}

// refusalLocked returns why r can no longer be accepted, whatever the pool's state.
func (r *request) refusalLocked(p *Pool) error {
	switch {
	case r.scope != nil && r.scope.isClosed.Load():
		return r.scope.closed
	case r.ctxErr != nil, taskctx.Closed(r.done), taskctx.Closed(r.scopeDone):
		return errContextEnded
	case r.Ref.limitsWait() && r.patience(p) <= 0:
		return errWaitedTooLong
	}
	return nil
}

// patience returns how much longer r may wait for room.
func (r *request) patience(p *Pool) time.Duration {
	if !r.Ref.limitsWait() {
		return park.Forever
	}
	return r.Ref.waitDeadline() - p.now()
}

// contextErr returns the error that errContextEnded stands for.
func (r *request) contextErr(shutDown bool) error {
	err := r.ctxErr
	if err == nil && taskctx.Closed(r.done) {
		err = r.ctx.Err()
	} else if err == nil {
		err = r.scope.ctx.Err()
	}
	if err == nil { // it has closed its Done channel, and is about to have an error
		err = context.Canceled
	}
	if shutDown {
		return fmt.Errorf("%w: %w", ErrShutdown, err)
	}
	return err
}

// dueAtOnceLocked reports whether r's task is to run once, and now.
func (r *request) dueAtOnceLocked(p *Pool) bool { return !r.repeats && p.queue.delayLocked(r.Ref) == 0 }

// mayExceed reports whether r is accepted though it lacks the room that w is for.
func (r *request) mayExceed(w *waitingRoom) bool {
	return r.overflow || w.isOverdue(r) || r.overdue && w.poolWide
}

// recordLocked returns r's task, and gives it a record first if it is a bare function.
func (r *request) recordLocked(p *Pool) *task {
	r.job = job{Ref: p.recordLocked(r.entry())}
	return r.Ref
}

// The functions below are the methods of every Executor.

var (
	errNilFunc     = invalid("the task's function is nil; pass the function to run")
	errNilContext  = invalid("the context is nil; pass context.Background() if there is none")
	errNilExecutor = invalid("the executor is nil or a zero value; make one with a constructor such as New")
)

func baseOf(e target) *Pool {
	if e == nil {
		return nil
	}
	return e.base()
}

// bareJob is the job for a task of Execute.
func bareJob(p *Pool, fn func()) (job, error) {
	switch {
	case p == nil:
		return job{}, errNilExecutor
	case fn == nil:
		return job{}, errNilFunc
	case len(p.hooks) == 0:
		return job{Func: fn}, nil
	}
	return job{Ref: p.newHookedRecord(fn)}, nil
}

func execute(e Executor, fn func(), try bool) error {
	j, err := bareJob(e.base(), fn)
	if err != nil || j.Ref != nil && offerRecordFast(e, j.Ref) {
		return err
	}
	return e.submit(request{job: j, try: try})
}

func executeContext(ctx context.Context, e Executor, fn func(context.Context) error, opts []TaskOption) error {
	return submitTask(ctx, e, newPlainTask(fn, len(opts) > 0), opts)
}

func submitFunc(ctx context.Context, e Executor, fn func(context.Context) error, opts []TaskOption) (*Future[struct{}], error) {
	f := new(Future[struct{}])
	if err := submitTask(ctx, e, newErrorTask(&f.f, fn), opts); err != nil {
		return nil, err
	}
	return f, nil
}

// submitTask submits a task whose owner is set, or nil for want of a function.
func submitTask(ctx context.Context, e Executor, t *task, opts []TaskOption) error {
	if err := t.prepare(ctx, e, opts, nil); err != nil {
		return err
	}
	if ctx.Err() == nil && offerRecordFast(e, t) {
		return nil
	}
	return e.submit(request{job: job{Ref: t}, ctx: ctx})
}

// offerRecordFast tries the fast way in, if e is a Pool and nothing about t needs takeMu.
func offerRecordFast(e Executor, t *task) bool {
	p, ok := e.(*Pool)
	switch {
	case !ok || t.needsSlowWay():
		return false
	case t.hasGates():
		return p.queue.offerGatedFast(t)
	}
	return p.queue.offerFast(p, &entry{Ref: t}, t.mayEnd())
}
