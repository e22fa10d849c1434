package executor

import (
	"context"
	"slices"
	"sync/atomic"
)

// BatchOption configures a [Group], [InvokeAll], [InvokeAny], [Map] or [MapUnordered].
type BatchOption func(*batchOptions) error

type batchOptions struct {
	limit     int
	keepGoing bool
	each      []TaskOption
}

// ContinueOnError makes a failed task cancel nothing: [Group.Wait] joins all the
// errors, and [Map] yields each and goes on. InvokeAll and InvokeAny always behave so.
func ContinueOnError() BatchOption {
	return func(o *batchOptions) error { o.keepGoing = true; return nil }
}

// MaxInFlight keeps at most n tasks of the batch in the pool at once, queued or
// running. A nested submit is not held back by it. For [Map] it is the window.
func MaxInFlight(n int) BatchOption {
	return func(o *batchOptions) error {
		if o.limit = n; n < 1 {
			return invalid("MaxInFlight is %d; use 1 or more, or leave the option out", n)
		}
		return nil
	}
}

// EachTask applies opts to every task of the batch.
func EachTask(opts ...TaskOption) BatchOption {
	return func(o *batchOptions) error { o.each = append(o.each, opts...); return nil }
}

var errGroupOver = invalid("Go was called after Wait returned; make a new Group")

// batch is the mechanism under groups, the Invoke functions and Map: tasks under
// one context, counted while they are in flight. They wait for room whatever the
// pool's policy. Its fields are immutable unless they say otherwise.
type batch struct {
	batchOptions
	executor Executor
	pool     *Pool
	ctx      context.Context
	endCtx   context.CancelCauseFunc
	onError  func(error) // if set, told of each failure and refusal while that is still in flight
	plain    bool        // its tasks go to pool as they are
	collects bool        // finished is kept

	_ cacheGap

	// Guarded by pool.mu.
	watch    watch
	inFlight int         // unfinished tasks, and submits that hold a seat; too low during its stream
	over     bool        // wait has returned
	noSeat   waitList    // submitters held back by limit
	waiters  waitList    // woken when inFlight falls to 0, or finished grows
	finished []*task     // in order of completion
	ripe     atomic.Bool // finished is not empty; may be read with no lock
}

// newBatch returns a batch that the caller must end with wait.
func newBatch(ctx context.Context, e Executor, opts []BatchOption) (*batch, error) {
	b := &batch{executor: e, pool: baseOf(e)}
	switch {
	case b.pool == nil:
		return nil, errNilExecutor
	case ctx == nil:
		return nil, errNilContext
	}
	for i, opt := range opts {
		if opt == nil {
			return nil, invalid("batch option %d is nil; leave it out", i)
		}
		if err := opt(&b.batchOptions); err != nil {
			return nil, err
		}
	}
	if err := new(taskOptions).apply(b.each, b.pool.kind, oneShot); err != nil {
		return nil, err
	}
	b.plain = e == Executor(b.pool) && len(b.each) == 0
	b.ctx, b.endCtx = context.WithCancelCause(ctx)
	b.watch = watch{done: b.ctx.Done(), batch: b, refs: 1, shared: true}
	b.watch.stop = context.AfterFunc(b.ctx, func() { b.pool.expire(&b.watch) })
	return b, nil
}

// cancel ends the batch's context. If a task failed because ShutdownNow reached it
// first, the others must still see ShutdownNow's cause, and not that failure.
func (b *batch) cancel(cause error) {
	if b.pool.State() >= StateStop {
		cause = ErrShutdown
	}
	b.endCtx(cause)
}

// batch returns the batch of an unresolved task, or nil.
func (t *task) batch() *batch {
	if t.watch == nil {
		return nil
	}
	return t.watch.batch
}

// submit adds a task whose body is set. caller bounds the wait for room, and marks a nested call.
func (b *batch) submit(caller context.Context, t *task, opts []TaskOption) error {
	if len(opts) == 0 {
		opts = b.each
	} else if len(b.each) > 0 {
		opts = slices.Concat(b.each, opts)
	}
	err := errNilContext
	if caller != nil {
		err = t.prepare(b.ctx, b.pool, opts, oneShot)
	}
	if err != nil {
		b.failed(err)
		return err
	}
	t.awaited = true
	return b.executor.submit(request{entry: entry{Ref: t}, ctx: caller, done: caller.Done(), batch: b})
}

// seat counts r as in flight, if it may be, and reports whether it is. It needs mu.
func (b *batch) seat(r *request) bool {
	// Only a nested request that has been probed passes the limit. Whether it
	// also passes the capacity is for the policy to say, when it gets there.
	if !r.seated && (b.limit == 0 || b.inFlight < b.limit || r.nested) {
		r.seated = true
		b.inFlight++
	}
	return r.seated
}

// unseat counts one task out, and hands its seat to a waiting submitter. It needs mu.
func (b *batch) unseat() {
	b.inFlight--
	if w := b.noSeat.Front(); w != nil && b.seat(&w.req) {
		b.pool.unblock(w)
	}
	if b.inFlight == 0 {
		b.pool.wakeAll(&b.waiters)
	}
}

// failed passes on a failure. It must not be called under a lock.
func (b *batch) failed(err error) {
	if b.onError != nil && err != errGroupOver { //nolint:errorlint // this very error
		b.onError(err)
	}
}

// refused is a batch's part in a refusal. It must not be called under a lock.
func (b *batch) refused(r *request, err error) {
	b.failed(err) // first, so that no wait returns without it
	if r.seated {
		b.pool.mu.Lock()
		b.unseat()
		b.pool.release()
	}
}

// finish is a batch's part in the end of a task. It needs mu.
func (b *batch) finish(t *task) {
	if b.collects {
		if len(b.finished) == 0 {
			b.ripe.Store(true)
			b.pool.wakeAll(&b.waiters)
		}
		b.finished = append(b.finished, t)
	}
	b.unseat()
}

// wait outlasts every task, closes the batch to new ones, and ends its context.
// If a task on a lent worker ends the goroutine, the rest are cancelled.
func (b *batch) wait() {
	defer b.cancel(nil)
	for !b.pool.await(b.ctx, nil, b) {
	}
	b.watch.stop()
}

func (b *batch) reached() bool {
	if p := b.pool; p.stream.watch == &b.watch {
		p.put.Lock()
		if p.stream.count(); b.inFlight == 0 {
			p.endStream()
		}
		p.put.Unlock()
	}
	b.over = b.inFlight == 0
	return b.over
}

// unstarted also lets in the submitters that hold a seat and wait for room: the
// nested wait that asks would wait for them, and may hold the worker that makes room.
func (b *batch) unstarted() *task {
	if b.watch.tasks.Empty() {
		for w := range b.pool.blocked.All() {
			if w.req.batch == b && w.req.seated {
				w.req.overflow = true
				b.pool.unblock(w)
			}
		}
	}
	return b.watch.tasks.Front()
}

func (b *batch) waitList() *waitList { return &b.waiters }
