package executor

import (
	"context"
	"errors"
	"time"
)

// request is one submit on its way through admission. It belongs to the
// submitter, and to whoever holds both locks while the submitter waits for room.
type request struct {
	entry
	ctx   context.Context // the caller's; nil for Execute
	done  <-chan struct{} // ctx.Done()
	batch *batch
	line  *line // referenced until the submit is refused or the task ends

	policy   RejectPolicy // what to do when there is no room, if chosen is set
	chosen   bool
	try      bool // TryExecute
	probed   bool // nested is known
	nested   bool
	overflow bool // it would have waited, and is nested or holds up a nested wait: accept it beyond the bounds
	seated   bool // counted among its batch's tasks in flight
	accepted bool
}

// errContextEnded stands for a context's error while a lock is held: Err is user code.
var errContextEnded = errors.New("executor: context ended")

func isInvalid(err error) bool { return errors.Is(err, ErrInvalid) }

// closed reports whether a context's Done channel, which may be nil, is closed.
func closed(done <-chan struct{}) bool { return done != nil && poll(done) }

func poll(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// refusal returns why r can no longer be accepted, whatever the pool's state. It needs mu.
func (r *request) refusal(p *Pool) error {
	switch {
	case r.batch != nil && r.batch.over:
		return errGroupOver
	case closed(r.done), r.batch != nil && closed(r.batch.watch.done):
		return errContextEnded
	case r.Ref != nil && r.Ref.limitsWait() && r.patience(p) <= 0:
		return errWaitedTooLong
	}
	return nil
}

// patience returns how much longer r may wait for room.
func (r *request) patience(p *Pool) time.Duration {
	if r.Ref == nil || !r.Ref.limitsWait() {
		return forever
	}
	return r.Ref.waitLeft(p.now())
}

func (r *request) contextErr() error {
	if closed(r.done) {
		return r.ctx.Err()
	}
	return r.batch.ctx.Err()
}

// probe finds out whether r is nested. It releases both locks meanwhile.
func (p *Pool) probe(r *request) {
	p.unlock()
	r.probed, r.nested = true, r.ctx != nil && p.hostOf(r.ctx) != nil
	p.lock()
}

// needsWatch reports whether the end of the caller's context drops the task.
func (r *request) needsWatch() bool { return r.done != nil && !r.Ref.detached() }

// record returns r's task, and gives it a record first if it is a bare function. It needs mu.
func (r *request) record(p *Pool) *task {
	if r.Ref == nil {
		r.entry = entry{Ref: p.newRecord(r.Func)}
	}
	return r.Ref
}

// The functions below are the methods of every Executor.

var (
	errNilFunc     = invalid("the task's function is nil; pass the function to run")
	errNilContext  = invalid("the context is nil; pass context.Background() if there is none")
	errNilExecutor = invalid("the executor is nil or a zero value; make one with a constructor such as New")
)

func baseOf(e Executor) *Pool {
	if e == nil {
		return nil
	}
	return e.base()
}

// bareRequest is the request for a task of Execute.
func bareRequest(p *Pool, fn func(), try bool) (request, error) {
	switch {
	case p == nil:
		return request{}, errNilExecutor
	case fn == nil:
		return request{}, errNilFunc
	case len(p.hooks) == 0:
		return request{entry: entry{Func: fn}, try: try}, nil
	}
	return request{entry: entry{Ref: p.newRecord(fn)}, try: try}, nil
}

func execute(e Executor, fn func(), try bool) error {
	r, err := bareRequest(e.base(), fn, try)
	if err != nil {
		return err
	}
	return e.submit(r)
}

func executeContext(ctx context.Context, e Executor, fn func(context.Context) error, opts []TaskOption) error {
	return submitTask(ctx, e, &task{body: errorBody(fn)}, opts)
}

func submitFunc(ctx context.Context, e Executor, fn func(context.Context) error, opts []TaskOption) (*Future[struct{}], error) {
	f := new(Future[struct{}])
	f.t.body, f.t.awaited = errorBody(fn), true
	if err := submitTask(ctx, e, &f.t, opts); err != nil {
		return nil, err
	}
	return f, nil
}

func submitTask(ctx context.Context, e Executor, t *task, opts []TaskOption) error {
	if err := t.prepare(ctx, baseOf(e), opts, oneShot); err != nil {
		return err
	}
	return e.submit(request{entry: entry{Ref: t}, ctx: ctx, done: ctx.Done()})
}
