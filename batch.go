package executor

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/taskctx"
)

// BatchOption configures a [Group], [InvokeAll], [InvokeAny], [Map] or [MapUnordered].
type BatchOption func(*batchOptions) error

type batchOptions struct {
	limit     int
	keepGoing bool
	each      []TaskOption
}

// ContinueOnError makes a failed task cancel nothing: [Group.Wait] joins all the
// errors, and [Map] yields each and goes on. InvokeAll and InvokeAny always behave
// so. A joined error gives each reason for drops and refusals once, with a count.
func ContinueOnError() BatchOption {
	return func(o *batchOptions) error { o.keepGoing = true; return nil }
}

// MaxInFlight keeps at most n tasks of the batch in the pool at once, queued or
// running; a submit waits for its turn. For [Map] it is the window.
//
// A nested submit does not wait: its task is accepted, and starts in its turn. A
// task that one of the batch's own tasks adds does not wait for a turn at all.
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

// closedSeats is batch.seats once the batch takes no more tasks.
const closedSeats = math.MinInt64

// batch is the mechanism under groups, the Invoke functions and Map: tasks under
// one context, counted while they are in flight. Its fields are immutable unless they say otherwise.
type batch struct {
	batchOptions
	submitScope
	executor Executor
	pool     *Pool
	endCtx   context.CancelCauseFunc
	onError  func(failure) // if set, told of each failure and refusal while that is still in flight
	inTask   bool          // its context is a task's, so its waits may have to run tasks
	nested   bool          // that task is on the same pool

	_ cacheGap

	// seats counts the unfinished tasks and the submits under way that limit has let
	// through. It rises under no lock, and falls under takeMu. While anyone waits for
	// a seat it stays at the limit or above, since seats are then handed on and not freed.
	seats atomic.Int64

	// Guarded by takeMu.
	noSeat       waitingRoom         // submitters that wait for a seat
	held         list.List[seatGate] // tasks that wait for one
	waiters      park.List           // woken when the last seat is freed, or by wakeLocked
	unseen, seen list.List[seatGate] // the tasks that a nested wait may have to run, by whether one knows of them
	unstarted    int                 // how many of those have a seat and have not started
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
	if len(b.each) > 0 {
		if err := new(taskOptions).apply(b.each, e, oneShot); err != nil {
			return nil, err
		}
	}
	b.ctx, b.endCtx = taskctx.WithCancelCause(ctx)
	b.closed = errGroupOver
	b.inTask = taskctx.Nearest[*place](ctx) != nil
	b.nested = b.inTask && b.pool.parentTask(ctx) != nil
	return b, nil
}

// cancel ends the batch's context. If a task failed because ShutdownNow reached it
// first, the others must still see ShutdownNow's cause, and not that failure.
func (b *batch) cancel(cause error) {
	if b.pool.stopping() {
		cause = ErrShutdown
	}
	b.endCtx(cause)
}

// member is a task of a batch. The owners of such tasks embed it.
type member struct {
	task
	batch  *batch
	seated bool // guarded by takeMu once the task has been offered
}

func (m *member) memberOf() *member { return m }

// memberOf returns t, which is unfinished or nil, as a task of a batch, or nil.
func memberOf(t *task) *member {
	if t != nil {
		if m, ok := t.owner.(interface{ memberOf() *member }); ok {
			return m.memberOf()
		}
	}
	return nil
}

// forceSeatLocked gives the task a seat beyond the limit.
func (m *member) forceSeatLocked() {
	m.batch.seats.Add(1)
	m.seated = true
}

func (m *member) failed(_ *task, r result) bool {
	m.batch.fail(failureOf(r))
	return true
}

// fail passes on a failure. It must not be called under a lock.
func (b *batch) fail(f failure) {
	if b.onError != nil && f.err != errGroupOver { //nolint:errorlint // this very error
		b.onError(f)
	}
}

// submit adds a task whose owner is set. caller bounds the wait for room, and marks a nested call.
func (b *batch) submit(caller context.Context, m *member, opts []TaskOption, try bool) error {
	m.batch = b
	err := b.offer(caller, m, opts, try)
	if err == nil {
		return nil
	}
	if !try || err != ErrFull { //nolint:errorlint // this very error
		b.fail(failure{err: err, common: true}) // first, so that no wait returns without it
	}
	if m.seated {
		b.pool.lockTake()
		b.freeSeatLocked()
		b.pool.unlock()
	}
	return err
}

func (b *batch) offer(caller context.Context, m *member, opts []TaskOption, try bool) error {
	if len(opts) == 0 {
		opts = b.each
	} else if len(b.each) > 0 {
		opts = slices.Concat(b.each, opts)
	}
	if caller == nil {
		return errNilContext
	}
	t := &m.task
	if err := t.prepare(b.ctx, b.executor, opts, nil); err != nil {
		return err
	}
	submit := func() request { return request{job: job{Ref: t}, ctx: caller, scope: &b.submitScope, try: try} }
	if m.seated = b.takeSeat(); !m.seated {
		if err := b.awaitSeat(m, new(submit())); err != nil {
			return err
		}
	}
	if tracked := b.nested || b.inTask && t.x != nil && t.x.needsPool; tracked || !m.seated {
		addSeatGate(m, tracked)
	}
	if caller.Err() == nil && b.ctx.Err() == nil && offerRecordFast(b.executor, t) {
		return nil
	}
	return b.executor.submit(submit())
}

// awaitSeat returns once m has a seat, or with the refusal. A nested submit does not wait, and may be left without one.
func (b *batch) awaitSeat(m *member, r *request) error {
	p := b.pool
	r.inspect(p)
	r.findParent(p)
	for !m.seated {
		p.lock()
		err := r.refusalLocked(p)
		switch {
		case err != nil:
		case r.parent == nil && p.State() != StateRunning:
			err = ErrShutdown
		case b.takeSeat():
			m.seated = true
		case r.try:
			err = ErrFull
		case r.parent == nil:
			p.blockAndUnlock(r, shortage{room: &b.noSeat})
			continue
		case b.isMember(r.parent.Data.task) || b.serialLocked():
			m.forceSeatLocked()
		}
		if err != nil {
			return p.refuseAndUnlock(r, err)
		}
		p.unlock()
		break
	}
	return nil
}

// takeSeat takes a seat if one is free.
func (b *batch) takeSeat() bool {
	for {
		n := b.seats.Load()
		if n < 0 || b.limit > 0 && n >= int64(b.limit) {
			return false
		}
		if b.seats.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// freeSeatLocked hands a seat to a task or a submitter that waits for one, or else frees it.
func (b *batch) freeSeatLocked() {
	p := b.pool
	if (!b.held.Empty() || !b.noSeat.empty()) && b.seats.Load() <= int64(b.limit) {
		if g := b.held.Front(); g != nil {
			g.withdrawLocked()
			g.seatLocked()
			p.lockPut()
			p.held.releaseLocked(g.task)
		} else {
			blocked := b.noSeat.submitters.Front()
			memberOf(blocked.request.Ref).seated = true
			p.unblockLocked(blocked)
		}
		return
	}
	if b.seats.Add(-1) == 0 {
		b.wakeLocked()
	}
}

// wakeLocked has the batch's waits look again.
func (b *batch) wakeLocked() {
	b.pool.wakeAllLocked(&b.waiters)
	b.followers.notifyAllLocked()
}

// await returns once reachedLocked, which is called with takeMu, has reported true.
func (b *batch) await(reachedLocked func() bool) {
	p := b.pool
	if b.inTask {
		b.help(reachedLocked)
		return
	}
	for p.lockTake(); !reachedLocked(); p.lockTake() {
		p.sleepAndUnlock(&b.waiters, nil)
	}
	p.unlock()
}

// closeLocked closes the batch to new tasks, and reports true, if none is in flight.
func (b *batch) closeLocked() bool {
	if b.seats.CompareAndSwap(0, closedSeats) {
		b.isClosed.Store(true)
	}
	return b.isClosed.Load()
}

// wait outlasts every task, closes the batch to new ones, and ends its context.
// If a task on a lent worker ends the goroutine, the rest are cancelled.
func (b *batch) wait() {
	defer b.cancel(nil)
	b.await(b.closeLocked)
}
