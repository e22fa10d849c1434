package executor

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/taskctx"
)

// Executor is what runs tasks: a [*Pool], a [*ScheduledPool], a [*Limited], or
// one key of a [*Keyed]. Only this package implements it.
//
// To wrap tasks, use [Hooks]. A struct that embeds an Executor and overrides its
// methods is bypassed by [Submit], [Then] and batches, which go to the embedded one.
type Executor interface {
	// Execute runs fn. A panic in it goes to the error handler.
	Execute(fn func()) error
	// TryExecute is Execute, but returns ErrFull at once if there is no room.
	TryExecute(fn func()) error
	// ExecuteContext runs fn under ctx. A failure goes to OnDone, or else to the error handler.
	ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error
	// Submit runs fn under ctx, and returns its future.
	Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error)

	target
	// route returns the gates that the executor's tasks pass, or nil if there are none.
	route() (route, error)
	// submit admits a prepared task.
	submit(r request) error
}

// target is what the check of a task's arguments needs to know of an executor.
type target interface {
	// base returns the pool whose workers run the tasks, or nil if the executor is a nil or zero value.
	base() *Pool
	// hasRoute reports whether it puts gates of its own in the way of its tasks.
	hasRoute() bool
}

// cacheGap keeps fields apart on processors that fetch cache lines in pairs.
type cacheGap [128]byte

// Pool runs tasks on between core and max worker goroutines. Make one with
// [New], [NewFixed], [NewSingle], [NewCached] or [NewAdaptive], and end it with [Pool.Close].
//
// A new task (1) starts a worker, if there are fewer than core; else (2) enters
// the queue, if that has room; else (3) starts a worker, if there are fewer
// than max; else (4) meets the [RejectPolicy].
type Pool struct {
	// Each part says which of the two locks guards it; see lock.go. The order of
	// the fields keeps what workers write for each task, up to the front of queue,
	// on other cache lines than what submitters write, from the back of queue to idle.

	_       [16]byte // so that takeMu shares a line with all else that a bare function's end writes
	owed    lockDebts
	workers workerSet
	counts  taskCounts
	takeMu  sync.Mutex
	queue   workQueue
	idle    idleWorkers

	_ cacheGap

	fixedConfig           // immutable
	epoch       time.Time // immutable: the zero of now
	stamps      bool      // immutable: every task needs a record with the time of its submit
	ctl         ctl.Word  // written under both locks; may be read with none
	submitters  sync.Pool // of *blockedSubmit; for each pool, since a channel must stay in one synctest bubble
	getters     sync.Pool // of *getter, likewise
	hints       hints

	liveConfig // guarded by both locks

	_ cacheGap

	blocked blockedSubmits
	held    heldTasks
	watcher contextWatcher
	alarms  alarmClock
	life    lifetime
	spares  spares
	dropLog dropLog
}

// New returns a pool. Without options it has GOMAXPROCS workers (as read now),
// a FIFO queue of 1024 and the [Block] policy. Workers start as tasks arrive.
func New(opts ...Option) (*Pool, error) { return NewFixed(runtime.GOMAXPROCS(0), opts...) }

// NewFixed is [New] with n workers.
func NewFixed(n int, opts ...Option) (*Pool, error) {
	return newPool(newConfig(generalPool, n, n, defaultCapacity), opts)
}

// NewSingle returns a pool that runs one task at a time, in order. It refuses
// what would break that: a max above 1, [CallerRuns] and a LIFO queue.
func NewSingle(opts ...Option) (*Pool, error) {
	return newPool(newConfig(singlePool, 1, 1, defaultCapacity), opts)
}

// NewCached returns a pool that queues nothing: each task goes to a free worker
// or to a new one, and workers retire after the keep-alive.
func NewCached(opts ...Option) (*Pool, error) {
	return newPool(newConfig(generalPool, 0, MaxWorkers, 0), opts)
}

func newPool(c config, opts []Option) (*Pool, error) {
	if err := c.apply(opts); err != nil {
		return nil, err
	}
	if c.givenQueue != nil && c.givenQueue.inUse.Swap(true) {
		return nil, invalid("the queue already serves a pool; make a new Queue for each pool")
	}
	p := &Pool{fixedConfig: c.fixedConfig, epoch: time.Now()}
	p.queue.init(p)
	p.workers.init(p)
	p.held.init(p)
	p.watcher.pool = p
	p.alarms.init(p)
	p.life.init(p)
	p.dropLog.pool = p
	p.stamps = len(p.hooks) > 0 || p.queue.traits.stamps
	p.lock()
	p.configureLocked(c.liveConfig)
	p.unlock()
	return p, nil
}

// Name returns the name given to [WithName].
func (p *Pool) Name() string {
	if p == nil {
		return ""
	}
	return p.name
}

// now is the pool's monotonic clock.
func (p *Pool) now() time.Duration { return time.Since(p.epoch) }

// addTime adds a duration to a time of the pool's clock, and saturates.
func addTime(t, d time.Duration) time.Duration {
	if d > 0 && t > park.Forever-d {
		return park.Forever
	}
	return t + d
}

func (p *Pool) base() *Pool {
	if p == nil || p.life.terminated == nil {
		return nil
	}
	return p
}

func (p *Pool) hasRoute() bool        { return false }
func (p *Pool) route() (route, error) { return nil, nil }

// Execute runs fn on the pool. If there is no room, the pool's policy applies.
// A panic in fn goes to the error handler. On a warm pool without hooks,
// Execute allocates nothing.
//
// Execute has no context, so it is never a nested call: a task that adds tasks
// should use [Pool.ExecuteContext].
func (p *Pool) Execute(fn func()) error {
	if fn != nil && p != nil && !p.stamps && p.queue.offerFuncFast(p, fn) {
		return nil
	}
	return execute(p, fn, false)
}

// TryExecute is [Pool.Execute], but returns [ErrFull] at once if there is no
// room. No policy is consulted.
func (p *Pool) TryExecute(fn func()) error {
	if fn != nil && p != nil && !p.stamps && p.queue.offerFuncFast(p, fn) {
		return nil
	}
	return execute(p, fn, true)
}

// ExecuteContext runs fn on the pool. ctx governs the wait for room, the time in
// the queue and the run. If fn fails or is dropped, the error goes to [OnDone],
// or else to the error handler.
func (p *Pool) ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	if fn != nil && ctx != nil && p != nil && !p.stamps {
		if priority, ok := p.onlyPriority(opts); ok && ctx.Err() == nil &&
			p.queue.offerFast(p, &entry{Call: fn, Context: ctx, Priority: priority}, taskctx.MayEnd(ctx)) {
			return nil
		}
	}
	return executeContext(ctx, p, fn, opts)
}

// Submit is [Pool.ExecuteContext] with a future for the task's error. For a
// task that returns a value, use the function [Submit].
func (p *Pool) Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error) {
	return submitFunc(ctx, p, fn, opts)
}

func (p *Pool) submit(r request) error { return p.admit(&r) }

// admit is the slow way in. The fast one, which is step 2 alone, is workQueue.offerFast.
func (p *Pool) admit(r *request) error {
	r.inspect(p)
	p.lock()
	return p.admitAndUnlock(r)
}

// admitAndUnlock decides a submit. Whenever it lets go of the locks, to run user
// code or to wait, it starts over.
func (p *Pool) admitAndUnlock(r *request) error {
	for {
		if err := r.refusalLocked(p); err != nil {
			return p.refuseAndUnlock(r, err)
		}
		// While the pool drains, it still accepts nested work that is due at once.
		if state := p.ctl.Load().State(); state == ctl.Shutdown && !r.parentKnown {
			r.findParentLocked(p)
			continue
		} else if state != ctl.Running && (state != ctl.Shutdown || r.parent == nil || !r.dueAtOnceLocked(p)) {
			return p.refuseAndUnlock(r, ErrShutdown)
		}
		lack := p.offerLocked(r)
		if lack.room == nil {
			p.unlock()
			return nil
		}
		if decided, err := p.rejectLocked(r, lack); decided { // step 4
			return err
		}
	}
}

// offerLocked accepts r's task, or returns the room that it lacks.
func (p *Pool) offerLocked(r *request) shortage {
	if r.Ref.hasGates() {
		if lack, decided := p.offerToGatesLocked(r); decided {
			return lack
		}
	}
	q, ws := &p.queue, &p.workers
	var grow bool
	switch workers, room := p.ctl.Load().Workers(), q.roomLocked() > 0; {
	case room && workers < p.core: // step 1
		grow = true
	case room: // step 2
		grow = p.growFirst && q.lenLocked() >= ws.freeLocked()
	case workers < p.max && q.growthMakesRoomLocked(): // step 3
		grow = true
	case !r.mayExceed(&q.room):
		return shortage{room: &q.room}
	}
	p.acceptLocked(r)
	p.passGatesLocked(r.Ref)
	var w *worker
	if grow {
		w = ws.addLocked()
	}
	if w != nil && !p.life.paused && !q.traits.delays {
		w.claimFirstLocked(r.entry())
	} else {
		q.pushLocked(r.job, true) // unlocking starts a worker if there is none
		p.beginWaitLocked(r)
	}
	if w != nil {
		go w.work()
	}
	return shortage{}
}

// acceptLocked makes r's task the pool's: from here on it has exactly one
// outcome. The caller must have it claimed, queued, held or marked as dropped.
func (p *Pool) acceptLocked(r *request) {
	p.queue.accepted++
	if r.accepted = true; r.overflow {
		p.held.countOverflowLocked()
	}
	if p.queue.source != nil {
		r.recordLocked(p)
	}
	if t := r.Ref; t != nil && t.x != nil {
		t.acceptedLocked()
	}
}

// refuseAndUnlock ends a submit with err.
func (p *Pool) refuseAndUnlock(r *request, err error) error {
	if !isInvalid(err) {
		p.life.rejected++
	}
	r.Ref.leaveGatesLocked()
	down := p.ctl.Load().State() != ctl.Running
	p.unlock()
	if err == errContextEnded { //nolint:errorlint // a marker, never wrapped
		return r.contextErr(down)
	}
	return err
}
