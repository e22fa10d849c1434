package executor

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/spare"
	"github.com/executor/executor/internal/table"
)

// Executor is what runs tasks: a [*Pool], a [*ScheduledPool], a [*Limited], or
// one key of a [*Keyed]. Only this package implements it; to wrap tasks, use [Hooks].
type Executor interface {
	// Execute runs fn. A panic in it goes to the error handler.
	Execute(fn func()) error
	// TryExecute is Execute, but returns ErrFull at once if there is no room.
	TryExecute(fn func()) error
	// ExecuteContext runs fn under ctx. A failure goes to OnDone, or else to the error handler.
	ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error
	// Submit runs fn under ctx, and returns its future.
	Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error)

	// base returns the pool whose workers run the tasks, or nil if the executor is a nil or zero value.
	base() *Pool
	// submit admits a prepared task.
	submit(r request) error
}

// cacheGap keeps fields apart on processors that fetch cache lines in pairs.
type cacheGap [128]byte

// Pool runs tasks on between core and max worker goroutines. Make one with
// [New], [NewFixed], [NewSingle] or [NewCached], and end it with [Pool.Close].
//
// A new task (1) starts a worker, if there are fewer than core; else (2) enters
// the queue, if that has room; else (3) starts a worker, if there are fewer
// than max; else (4) meets the [RejectPolicy].
type Pool struct {
	// There are two locks, and mu is taken before put. A submitter's fast path
	// takes put alone and a worker's takes mu alone; "both" below means that a
	// field is written under both and may be read under either.

	fixedConfig                         // immutable
	src         source                  // immutable; its contents are guarded by both
	direct      bool                    // immutable: src is fifo, so the fast paths apply
	bare        bool                    // immutable: Execute's tasks need no record
	timed       bool                    // immutable: every task needs its since
	epoch       time.Time               // immutable: the zero of now
	labels      context.Context         // immutable: the workers' pprof labels
	ctx         context.Context         // immutable
	cancel      context.CancelCauseFunc // immutable
	terminated  chan struct{}           // immutable; closed at StateTerminated
	waiters     *sync.Pool              // immutable; of *waiter, whose channels must stay in one synctest bubble
	ctl         ctl.Word                // both, or read with no lock
	floor       atomic.Int32            // both, or read with no lock: max(core, 1)

	_ [112]byte // a cacheGap, cut so that what a worker writes for each task fills one line

	// Guarded by mu. What a worker writes for each task comes last, beside the front of fifo.
	later      []func()         // to be called once mu is released
	wakeups    *waiter          // to be signalled once mu is released
	busy       int              // workers that hold a task
	active     int              // tasks running, on a worker or not
	ended      [outcomes]uint64 // tasks by outcome
	dequeued   int              // tasks that have left src; wraps, like enqueued
	express    bool             // a worker may take its next task from fifo, under mu alone
	streamOver bool             // settle is to end the stream
	mu         sync.Mutex

	fifo fifo.Queue[task] // its front is guarded by mu, its back by put

	// Guarded by put.
	put       sync.Mutex
	credit    int      // tasks that are sure to find room; see settle
	enqueued  int      // tasks that have entered src
	accepted  uint64   // submits that returned nil
	searching int      // workers on their way to src; see queue.go
	idle      waitList // parked workers, the latest at the back
	yielder   *worker  // a searching worker that is yielding and has not been handed a task, or nil
	stream    stream

	_ cacheGap

	// Guarded by mu.
	liveConfig
	paused     bool
	outstaying bool // a parked worker has outstayed its keep-alive for tasks that cannot start yet
	largest    int
	exempt     int               // queued tasks that do not count against the capacity
	dropping   int               // doomed tasks that have not finished; each may yet pass a slot to a task that needs a worker
	rejected   uint64            // submits that returned an error
	holds      int               // callbacks outside any task that termination waits for
	series     int               // series whose future has not resolved
	noRoom     waitList          // submitters that wait for room in the queue
	blocked    list.List[waiter] // submitters that wait for room anywhere
	numBlocked int               // the length of blocked
	lenders    waitList          // waits for a loan's end, Resume or a due time; see nested.go
	idlers     waitList          // callers of AwaitIdle
	lines      list.List[line]   // lines in which a task waits
	workers    list.List[worker] // those that ctl counts, so that ShutdownNow finds their tasks
	guests     list.List[task]   // tasks that run on a caller or a lent worker, likewise
	records    spare.Stock[task] // for tasks of Execute, which has to allocate nothing
	watches    table.Table[<-chan struct{}, watch]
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
	if c.queue != nil && c.queue.inUse.Swap(true) {
		return nil, invalid("the queue already serves a pool; make a new Queue for each pool")
	}
	p := &Pool{
		fixedConfig: c.fixedConfig,
		liveConfig:  c.liveConfig,
		epoch:       time.Now(),
		labels:      workerLabels(c.name),
		terminated:  make(chan struct{}),
		waiters:     &sync.Pool{New: func() any { return newWaiter() }},
	}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	p.src = p.newSource()
	_, p.direct = p.src.(*fifoSource)
	p.bare = p.direct && len(p.hooks) == 0
	p.timed = p.kind == scheduledPool || len(p.hooks) > 0
	p.floor.Store(int32(max(p.core, 1)))
	return p, nil
}

// Name returns the name given to [WithName].
func (p *Pool) Name() string { return p.name }

// now is the pool's monotonic clock.
func (p *Pool) now() time.Duration { return time.Since(p.epoch) }

func (p *Pool) base() *Pool {
	if p == nil || p.src == nil {
		return nil
	}
	return p
}

// Execute runs fn on the pool. If there is no room, the pool's policy applies.
// A panic in fn goes to the error handler. On a warm pool without hooks,
// Execute allocates nothing.
//
// Execute has no context, so it is never a nested call: a task that adds tasks
// should use [Pool.ExecuteContext].
func (p *Pool) Execute(fn func()) error {
	if fn != nil && p.bare && p.offerFast(entry{Func: fn}, nil) {
		return nil
	}
	return execute(p, fn, false)
}

// TryExecute is [Pool.Execute], but returns [ErrFull] at once if there is no
// room. No policy is consulted.
func (p *Pool) TryExecute(fn func()) error {
	if fn != nil && p.bare && p.offerFast(entry{Func: fn}, nil) {
		return nil
	}
	return execute(p, fn, true)
}

// ExecuteContext runs fn on the pool. ctx governs the wait for room, the time in
// the queue and the run. If fn fails or is dropped, the error goes to [OnDone],
// or else to the error handler.
func (p *Pool) ExecuteContext(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	if ctx != nil && p.offerCall(&request{entry: entry{Call: fn}, ctx: ctx, done: ctx.Done()}, opts) {
		return nil
	}
	return executeContext(ctx, p, fn, opts)
}

// offerCall is offerFast for a task that may be able to join the stream without a record.
func (p *Pool) offerCall(r *request, opts []TaskOption) bool {
	watched := r.batch != nil || r.done != nil
	return p.bare && watched && r.Call != nil && len(opts) == 0 && !closed(r.done) && p.offerFast(r.entry, r)
}

// Submit is [Pool.ExecuteContext] with a future for the task's error. For a
// task that returns a value, use the function [Submit].
func (p *Pool) Submit(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) (*Future[struct{}], error) {
	return submitFunc(ctx, p, fn, opts)
}

func (p *Pool) submit(r request) error {
	if t := r.Ref; t != nil && p.direct && !t.limitsWait() && !closed(r.done) {
		var watched *request
		if r.batch != nil || r.needsWatch() {
			watched = &r
		}
		if p.offerFast(r.entry, watched) {
			return nil
		}
	}
	p.lock()
	return p.admit(&r)
}

// offerFast is step 2 of admission, under put alone. watched is the task's
// request if it needs a watch. offerFast reports false, having changed nothing,
// if there is more to decide.
func (p *Pool) offerFast(e entry, watched *request) bool {
	if !p.staffed() {
		return false
	}
	p.put.Lock()
	// Read ctl again: the pool may have shut down, or its last worker retired,
	// since the reading above. Neither can happen while put is held, so the
	// task is taken back before anyone has seen it.
	if p.credit <= 0 || !p.staffed() || watched != nil && !p.stream.add(watched) {
		p.put.Unlock()
		return false
	}
	p.credit--
	p.accepted++
	p.enqueued++
	if slot := p.fifo.Push(e); e.Ref != nil {
		e.Ref.slot = slot
	}
	if p.searching > 0 || p.idle.Empty() {
		p.put.Unlock()
		return true
	}
	w := p.idle.Back()
	w.leave()
	p.searching++
	p.put.Unlock()
	w.signal()
	return true
}

// staffed reads ctl, and reports whether the pool is running with its core workers, and at least one.
func (p *Pool) staffed() bool { return p.ctl.Load().RunningWith(int(p.floor.Load())) }

// admit decides a submit. It is called with both locks, and releases them.
// Whenever it lets go of them to run user code or to wait, it starts over.
func (p *Pool) admit(r *request) error {
	for {
		if err := r.refusal(p); err != nil {
			return p.refuse(r, err)
		}
		if state := p.ctl.Load().State(); state != ctl.Running {
			if state == ctl.Shutdown && !r.probed {
				p.probe(r)
				continue
			}
			if state != ctl.Shutdown || !r.nested || !r.Ref.dueAtOnce() {
				return p.refuse(r, ErrShutdown)
			}
		}
		gate := p.offer(r)
		if gate == nil {
			p.unlock()
			return nil
		}
		if decided, err := p.reject(r, gate); decided {
			return err
		}
	}
}

// offer tries steps 1 to 3 of admission, after the limits of the task's batch
// and line. It returns nil if the task is accepted, and otherwise the list on
// which to wait for the room that it lacks. It needs both locks.
func (p *Pool) offer(r *request) *waitList {
	if r.batch != nil {
		if p.stream.count(); !r.batch.seat(r) {
			return &r.batch.noSeat
		}
	}
	if ln := r.line; ln != nil && !ln.slotFree() {
		if !ln.hasRoom() && !r.overflow {
			return &ln.noRoom
		}
		p.holdInLine(r)
		return nil
	}
	var grow bool
	switch workers := p.ctl.Load().Workers(); {
	case p.room() > 0:
		grow = workers < p.core || p.growFirst && p.queued() >= p.free()
	case workers < p.max && p.kind != scheduledPool:
		grow = true
	case !r.overflow:
		return &p.noRoom
	}
	p.accept(r)
	r.line.giveSlot(r.Ref)
	var w *worker
	if grow {
		w = p.newWorker()
	}
	switch {
	case p.paused || p.kind == scheduledPool:
	case w != nil:
		w.claim(r.entry)
		go w.work()
		return nil
	case p.direct && r.done != nil && p.handOver(r):
		return nil
	}
	p.track(r)
	p.enqueue(r.entry) // settle starts a worker if there is none
	if w != nil {
		go w.work()
	}
	return nil
}

// handOver gives an accepted task straight to a worker that has nothing to do, and
// reports true, if that saves setting up a watch for its context. It needs both locks.
func (p *Pool) handOver(r *request) bool {
	if p.queued() > 0 || r.batch != nil || p.ctl.Load().Workers() > p.max {
		return false
	}
	if w := p.yielder; w != nil {
		p.yielder = nil
		w.claim(r.entry)
		return true
	}
	w := p.idle.Back()
	if w != nil {
		w.worker.claim(r.entry)
		p.wake(w)
	}
	return w != nil
}

// accept makes r's task the pool's: from here on it has exactly one outcome.
// The caller must start it, doom it, or track and place it. It needs both locks.
func (p *Pool) accept(r *request) {
	p.accepted++
	r.accepted = true
	if !p.direct || r.line != nil {
		r.record(p)
	}
	if r.line != nil {
		r.Ref.x.line = r.line
	}
	if r.batch != nil {
		r.Ref.watch = &r.batch.watch
	}
}

// refuse ends a submit with err. It is called with both locks, and releases them.
func (p *Pool) refuse(r *request, err error) error {
	if !isInvalid(err) {
		p.rejected++
	}
	if r.line != nil {
		p.releaseLine(r.line)
	}
	down := p.ctl.Load().State() != ctl.Running
	p.unlock()
	if err == errContextEnded { //nolint:errorlint // a marker, never wrapped
		if err = r.contextErr(); down {
			err = fmt.Errorf("%w: %w", ErrShutdown, err)
		}
	}
	if r.batch != nil {
		r.batch.refused(r, err)
	}
	return err
}
