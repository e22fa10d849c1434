package executor

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/order"
	"github.com/executor/executor/internal/spare"
	"github.com/executor/executor/internal/taskctx"
)

// task is the record of a task. A bare function in the FIFO has none.
//
// One goroutine at a time is in charge of a record: the submitter; then, while it
// waits, whoever holds takeMu; then the goroutine that claimed it or marked it as
// dropped. Fields that say nothing else belong to that goroutine.
type task struct {
	state atomic.Uint32 // a stage, and the flags below
	index int32         // guarded by takeMu: its place in the delay heap
	slot  *entry        // guarded by both locks: its place in the FIFO
	links *links        // guarded by takeMu; nil for the commonest tasks
	x     *extras       // set by the submitter; nil for the commonest tasks
	pool  *Pool         // set by the submitter
	owner owner         // set by the submitter
	since time.Duration // when it was submitted or is due, if anything needs to know

	watch watchLink // guarded by takeMu

	// first is the context of its first run. Its parent, set by the submitter, is the context that governs the task.
	first runContext
}

// runContext is the context of one run of a task. Its data is where that runs.
type runContext = taskctx.Context[*place]

// A task's stages:
//
//	stageWaiting -> stageClaimed -> stageRunning -> stageFinished
//	     |  ^            |               |               ^
//	     |  +------------|---------------+               |   (it is to run again)
//	     v               v                               |
//	   stageDropped -------------------------------------+
//
// Cancel takes a task that has no callbacks from stageWaiting straight to stageFinished.
//
// A waiting task is in the queue or held by a gate. A claimed one has a goroutine,
// which has yet to check its context. The moves out of stageClaimed are made by
// that goroutine with no lock; all the others need takeMu. Reading needs none.
type stage uint32

const (
	stageWaiting stage = iota
	stageClaimed
	stageRunning
	stageDropped // it will not run, or not again, and its callbacks are under way
	stageFinished

	stageMask      = 1<<3 - 1
	flagHasRun     = 1 << 3
	flagHandedBack = 1 << 4
)

func (t *task) stage() stage     { return stage(t.state.Load() & stageMask) }
func (t *task) hasRun() bool     { return t.state.Load()&flagHasRun != 0 }
func (t *task) handedBack() bool { return t.state.Load()&flagHandedBack != 0 }

func (t *task) markClaimed() { t.move(1<<stageWaiting, stageClaimed, 0) }
func (t *task) markRunning() { t.move(1<<stageClaimed, stageRunning, flagHasRun) }
func (t *task) markWaiting() { t.move(1<<stageRunning, stageWaiting, 0) }
func (t *task) markDropped() { t.move(1<<stageWaiting|1<<stageClaimed, stageDropped, 0) }
func (t *task) markFinished() {
	t.move(1<<stageWaiting|1<<stageRunning|1<<stageDropped, stageFinished, 0)
}

// move changes the stage, which must be one of the set from, and adds flags.
func (t *task) move(from uint32, to stage, flags uint32) {
	old := t.state.Load()
	if from&(1<<(old&stageMask)) == 0 {
		panic(fmt.Sprintf("executor: a task cannot go from stage %d to stage %d", old&stageMask, to))
	}
	t.state.Store(old&^stageMask | uint32(to) | flags)
}

// owner is what a task was submitted as. It has the task's function, and hears how the task ended.
type owner interface {
	// call calls the function. After finishLocked it keeps no value.
	call(ctx context.Context) error
	// failed is told, under no lock, that the task has ended with an error. It
	// reports whether it passes that on to the user, so that the error handler need not.
	failed(t *task, r result) (heard bool)
	// finishLocked is told that the task has been counted. It lets go of the
	// function, unless the task was handed back.
	finishLocked(t *task, r result)
}

// bareFunc and errorFunc own the tasks that nobody waits for.
type (
	bareFunc  func()
	errorFunc func(context.Context) error
)

func (f bareFunc) call(context.Context) error      { f(); return nil }
func (f errorFunc) call(ctx context.Context) error { return f(ctx) }
func (bareFunc) failed(*task, result) bool         { return false }
func (errorFunc) failed(*task, result) bool        { return false }
func (bareFunc) finishLocked(t *task, _ result)    { t.forgetOwner() }
func (errorFunc) finishLocked(t *task, _ result)   { t.forgetOwner() }

// newPlainTask returns a task that nobody waits for. If fn is nil, so is its owner.
func newPlainTask(fn func(context.Context) error, withExtras bool) (t *task) {
	if withExtras {
		t = newTaskWithExtras()
	} else {
		t = new(task)
	}
	if fn != nil {
		t.owner = errorFunc(fn)
	}
	return t
}

func newTaskWithExtras() *task {
	both := new(struct {
		task
		extras
		_ [32]byte // into a size class that starts on a cache line
	})
	both.x = &both.extras
	return &both.task
}

func (t *task) forgetOwner() {
	if !t.handedBack() {
		t.owner = nil
	}
}

// extras is what a task needs for options and gates.
type extras struct {
	gating

	reusable   bool // immutable: the record was made for a bare function
	hasContext bool // that function takes a context; run has it, since the task may keep it
	seen       bool // user code has a Task that reads more than the defaults, so the record is not reused

	run  *runContext // guarded by takeMu: the context of its present run, unless that is first
	uses uint64      // guarded by takeMu: tasks that have had this record before

	taskSettings             // set by the submitter
	afterReport  func(error) // set by the submitter: for an owner that must call user code after all the callbacks
}

// noExtras is never written.
var noExtras extras

// links are a task's places in the pool's lists. They are guarded by takeMu.
type links struct {
	inOrder   order.Node[task] // in a source, among the held tasks, or among those that run on no worker of their own
	expiry    *alarm           // for MaxWait
	followers followerList     // nested waits to tell when it moves
	loan      *loan            // if it has lent or borrowed a worker
	sample    uint64           // for a guest: the observer's name for its run, or 0
	pins      int32            // goroutines that are calling its context; see cancel.go
	uncounted bool             // it is queued, and takes no room
	held      bool             // a gate holds it
	outside   bool             // it is held, and not in any line
	guest     bool             // it runs on a caller or a lent worker
}

// spares are the things that a pool keeps for reuse, so that Execute allocates nothing. They are guarded by takeMu.
type spares struct {
	records spare.Stock[task]
	links   spare.Stock[links]
}

func (t *task) linksLocked() *links {
	if t.links == nil {
		if t.links = t.pool.spares.links.Get(); t.links == nil {
			t.links = new(links)
		}
	}
	return t.links
}

// recordLocked returns e's record. For a bare function it takes a reusable one.
func (p *Pool) recordLocked(e entry) *task {
	if e.Ref != nil {
		return e.Ref
	}
	return p.reusableRecord(&p.spares.records, &e)
}

// reusableRecord returns a record for e, which is a bare function. It needs the lock that guards from.
func (p *Pool) reusableRecord(from *spare.Stock[task], e *entry) *task {
	t := from.Get()
	if t == nil {
		t = newTaskWithExtras()
		t.pool, t.first.Parent, t.x.reusable = p, context.Background(), true
	}
	if e.Call != nil {
		t.owner, t.first.Parent, t.x.priority, t.x.hasContext = errorFunc(e.Call), e.Context, e.Priority, true
	} else if t.owner = bareFunc(e.Func); p.stamps {
		t.since = p.now()
	}
	return t
}

// recycleLocked keeps a reusable record whose task has succeeded.
func (t *task) recycleLocked() {
	x := t.x
	if t.owner = nil; x.hasContext {
		t.first.Parent, x.priority, x.run, x.hasContext = context.Background(), 0, nil, false
	}
	t.state.Store(uint32(stageWaiting))
	x.uses++
	t.pool.spares.records.Put(t)
}

// newHookedRecord returns a record for a bare function on a pool whose hooks will see its context.
func (p *Pool) newHookedRecord(fn func()) *task {
	t := &task{pool: p, owner: bareFunc(fn), since: p.now()}
	t.first.Parent = context.Background()
	return t
}

// prepare checks a submit's arguments and completes the record, whose owner is
// set. rec is nil unless the task is to recur.
func (t *task) prepare(ctx context.Context, e target, opts []TaskOption, rec *recurrence) error {
	p := baseOf(e)
	switch {
	case p == nil:
		return errNilExecutor
	case ctx == nil:
		return errNilContext
	case t.owner == nil:
		return errNilFunc
	}
	t.pool, t.first.Parent = p, ctx
	if p.stamps {
		t.since = p.now()
	}
	if len(opts) == 0 {
		return nil
	}
	return t.applyOptions(e, opts, rec)
}

// context returns the context that governs t.
func (t *task) context() context.Context { return t.first.Parent }

// mayEnd reports false if t's context is known never to end.
func (t *task) mayEnd() bool { return taskctx.MayEnd(t.first.Parent) }

// runContext returns the context of t's present or next run.
func (t *task) runContext() *runContext {
	if t.x != nil && t.x.run != nil {
		return t.x.run
	}
	return &t.first
}

// detached returns the context of a task that was given Detached, or nil.
func (t *task) detached() *taskctx.Detached {
	if t.x == nil || !t.x.detached {
		return nil
	}
	return t.first.Parent.(*taskctx.Detached)
}

// acceptedLocked is the part of acceptance for a task with extras.
func (t *task) acceptedLocked() {
	if d := t.detached(); d != nil {
		d.Retain()
	}
	for _, g := range t.x.gates {
		g.acceptedLocked()
	}
}

// The methods below also take nil, which stands for a bare function.

func (t *task) hasGates() bool    { return t != nil && t.x != nil && len(t.x.gates) > 0 }
func (t *task) limitsWait() bool  { return t != nil && t.x != nil && t.x.maxWait > 0 && !t.hasRun() }
func (t *task) isUncounted() bool { return t != nil && t.links != nil && t.links.uncounted }
func (t *task) isHeld() bool      { return t != nil && t.links != nil && t.links.held }

// needsSlowWay reports whether t has an option that takes both locks to set up.
func (t *task) needsSlowWay() bool {
	return t != nil && t.x != nil && (t.x.maxWait > 0 || t.x.detached)
}

// needsNoContext reports whether no user code will see the context of t's run.
func (t *task) needsNoContext() bool { return t.x != nil && t.x.reusable && !t.x.hasContext }

// waitDeadline returns when the task's MaxWait runs out.
func (t *task) waitDeadline() time.Duration { return addTime(t.since, t.x.maxWait) }
