package executor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/list"
)

// Task identifies a task to orders, hooks and handlers. It is cheap to copy, and
// two Tasks are equal if they are the same task. The zero Task stands for no
// task, and its methods are safe.
type Task struct {
	t   *task
	use uint64 // tells apart the tasks that have shared a recycled record
}

func (t Task) options() *extras {
	if t.t == nil || t.t.x == nil {
		return &noExtras
	}
	return t.t.x
}

// current reports whether the record is still this task's. It needs mu, or a resolved record.
func (t Task) current() bool { return t.options().uses == t.use }

// Name returns the name given to [Named].
func (t Task) Name() string { return t.options().name }

// Tag returns the value given to [Tag].
func (t Task) Tag() any { return t.options().tag }

// Priority returns the value given to [Priority].
func (t Task) Priority() int { return t.options().priority }

// Context returns the submitter's context: Background for a task of Execute,
// and the batch's for a task of a batch.
func (t Task) Context() context.Context {
	if t.t == nil {
		return context.Background()
	}
	return t.t.ctx
}

// Run runs the body of a task that [Pool.ShutdownNow] handed back, on the
// calling goroutine and under ctx, and returns its error or a [*PanicError]. The
// task's future and callbacks are already done, and hear nothing of this run.
// For any other task it returns [ErrInvalid].
func (t Task) Run(ctx context.Context) (err error) {
	if ctx == nil {
		return errNilContext
	}
	if t.t == nil || !t.t.resolved.Load() || !t.current() || !t.t.handedBack {
		return invalid("task %q was not handed back; call Run only on what ShutdownNow returns", t.Name())
	}
	if panicked := catch(func() { err = t.t.body.run(ctx, false) }); panicked != nil {
		return t.t.pool.crashIfAsked(panicked)
	}
	return err
}

// body is a task's function, with the place for its result.
type body interface {
	// run calls the function. It stores the result if keep is set.
	run(ctx context.Context, keep bool) error
	// forget lets go of the function, and returns what is left of the body.
	forget() body
}

type (
	bareFunc  func()
	errorFunc func(context.Context) error
)

func (f bareFunc) run(context.Context, bool) error        { f(); return nil }
func (f errorFunc) run(ctx context.Context, _ bool) error { return f(ctx) }
func (bareFunc) forget() body                             { return nil }
func (errorFunc) forget() body                            { return nil }

// errorBody returns fn as a body, or nil if fn is nil.
func errorBody(fn func(context.Context) error) body {
	if fn == nil {
		return nil
	}
	return errorFunc(fn)
}

// stage is how far an accepted task has come.
type stage uint8

const (
	waiting stage = iota // in the source or in a line
	started
	doomed // it will never start
)

// task is the record of a task. A bare function in a FIFO queue has none.
//
// A record has one owner at a time: the submitter; then, while it waits, whoever
// holds mu; then the goroutine that starts or dooms it. Fields that say nothing
// else are the owner's. Once resolved it no longer changes.
type task struct {
	// Guarded by mu. With x and the flags, these are all that a worker reads under it.
	watch *watch
	node  *list.Node[task] // its place in watch.tasks, if it has one
	slot  *entry           // its place in a FIFO queue
	run   *runContext      // while it runs
	stage stage

	outcome    outcome
	awaited    bool // a future or a batch gets its error
	exposed    bool // user code has its Task, which reads ctx and x for good
	handedBack bool
	recycled   bool // the record is one of Pool.records

	x     *extras         // nil for the commonest tasks; changed only under mu
	pool  *Pool           // set by the submitter
	ctx   context.Context // the submitter's
	body  body
	since time.Duration // when it was submitted or is due, if anything needs to know
	err   error

	waiters  waitList    // guarded by mu
	index    int32       // guarded by both: its place in the delay heap
	resolved atomic.Bool // set under mu
}

// extras is what a task needs for options, a line, or an order other than FIFO.
type extras struct {
	taskOptions // immutable once the task is submitted

	// Guarded by mu.
	line    *line
	hasSlot bool // it holds one of its line's Running slots
	sharers *int // if it has lent or borrowed that slot: how many tasks hold it
	exempt  bool // it is queued, and does not count against the capacity
	inLine  list.Node[task]
	inOrder list.Node[task]
	expiry  *time.Timer // for MaxWait
	uses    uint64      // tasks that have had this record before

	series *series // immutable
}

// noExtras is never written.
var noExtras extras

// newRecord returns a record for a task of Execute. Unless the pool has hooks, it needs mu.
func (p *Pool) newRecord(fn func()) (t *task) {
	if len(p.hooks) > 0 {
		t = &task{pool: p, ctx: context.Background()}
	} else if t = p.records.Get(); t == nil {
		both := new(struct {
			task
			extras
		})
		t = &both.task
		t.pool, t.ctx, t.x, t.recycled = p, context.Background(), &both.extras, true
	}
	t.body = bareFunc(fn)
	t.fitPool()
	return t
}

// recycle keeps the record of a task of Execute that succeeded. What a Task's methods read stays as it is. It needs mu.
func (t *task) recycle() {
	t.body, t.stage = nil, waiting
	t.x.uses++
	t.pool.records.Put(t)
}

// recordOf returns e's record, making one if it is a bare function.
func (p *Pool) recordOf(e entry) *task {
	if e.Ref != nil {
		return e.Ref
	}
	return p.newRecord(e.Func)
}

// prepare checks a submit's arguments and completes the record, whose body is set.
func (t *task) prepare(ctx context.Context, p *Pool, opts []TaskOption, kind scheduleKind) error {
	switch {
	case p == nil:
		return errNilExecutor
	case ctx == nil:
		return errNilContext
	case t.body == nil:
		return errNilFunc
	}
	t.pool, t.ctx = p, ctx
	if len(opts) > 0 {
		t.x = new(extras)
		if err := t.x.apply(opts, p.kind, kind); err != nil {
			return err
		}
	}
	t.fitPool()
	if t.x != nil && kind == oneShot {
		t.since = addTime(t.since, t.x.drawJitter())
	}
	return nil
}

// fitPool adds what the pool's source and hooks need of every task.
func (t *task) fitPool() {
	p := t.pool
	if t.x == nil && !p.direct && p.kind != scheduledPool {
		t.x = new(extras)
	}
	if p.timed || t.limitsWait() {
		t.since = p.now()
	}
}

// handle returns the Task of t, which may be nil. Only the owner may call it.
func (t *task) handle() Task {
	if t == nil {
		return Task{}
	}
	if !t.exposed {
		t.exposed = true
	}
	h := Task{t: t}
	h.use = h.options().uses
	return h
}

func (t *task) limitsWait() bool { return t.x != nil && t.x.maxWait > 0 }
func (t *task) detached() bool   { return t.x != nil && t.x.detached }

// The methods below also take nil, the record of a bare function.

func (t *task) isExempt() bool { return t != nil && t.x != nil && t.x.exempt }

// hasSuccessor reports whether t's end may queue another task, which takes both locks. It needs mu.
func (t *task) hasSuccessor() bool {
	if t == nil || t.x == nil {
		return false
	}
	ln := t.x.line
	return t.x.series != nil || ln != nil && (ln.numWaiting > 0 || !ln.noRoom.Empty())
}

// dueAtOnce reports whether t is to run once, and now.
func (t *task) dueAtOnce() bool {
	return t == nil || t.seriesOf() == nil && t.since <= t.pool.now()
}

func (t *task) seriesOf() *series {
	if t.x == nil {
		return nil
	}
	return t.x.series
}
