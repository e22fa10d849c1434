package executor

import (
	"context"

	"github.com/executor/executor/internal/guard"
)

// Task identifies a task to orders, hooks and handlers. It is cheap to copy, and
// two Tasks are equal if they are the same task. The zero Task stands for no
// task, and its methods are safe. A Task that is kept keeps its context and its tag alive.
type Task struct {
	t    *task
	use  uint64 // if bare: tells apart the tasks that have shared the record
	bare bool   // it has no options, key or context, and its record may be reused
}

// lazyKey is a key that has not been put in an interface yet, which may allocate.
type lazyKey interface{ boxedKey() any }

// handle returns the Task of t, which may be nil. Only the goroutine in charge of t may call it.
func (t *task) handle() Task {
	if t == nil || t.x == nil {
		return Task{t: t}
	}
	x := t.x
	switch {
	case x.seen:
	case x.key != nil:
		x.key, x.seen = x.key.(lazyKey).boxedKey(), true
	case x.hasContext:
		x.seen = true
	case x.reusable:
		return Task{t: t, use: x.uses, bare: true}
	}
	return Task{t: t}
}

func (t Task) extras() *extras {
	if t.t == nil || t.bare || t.t.x == nil {
		return &noExtras
	}
	return t.t.x
}

// ownsRecord reports whether the record is still this task's. It needs takeMu, or a record that is not reused.
func (t Task) ownsRecord() bool { return !t.bare || t.t.x.uses == t.use }

// Name returns the name given to [Named].
func (t Task) Name() string { return t.extras().name }

// Tag returns the value given to [Tag].
func (t Task) Tag() any { return t.extras().tag }

// Priority returns the value given to [Priority].
func (t Task) Priority() int { return t.extras().priority }

// Key returns the key of the [Keyed] that the task was submitted to, or nil.
// Where bulkheads are nested, it is the innermost key.
func (t Task) Key() any { return t.extras().key }

// Context returns the submitter's context: Background for a task of Execute,
// and the batch's for a task of a batch.
func (t Task) Context() context.Context {
	if t.t == nil || t.bare {
		return context.Background()
	}
	if d := t.t.detached(); d != nil {
		return d.From()
	}
	return t.t.context()
}

// Run runs the body of a task that [Pool.ShutdownNow] handed back, on the
// calling goroutine and under ctx, and returns its error or a [*PanicError]. The
// task's future and callbacks are already done, and hear nothing of this run.
// For any other task it returns [ErrInvalid].
func (t Task) Run(ctx context.Context) (err error) {
	if ctx == nil {
		return errNilContext
	}
	if t.t == nil || !t.t.handedBack() || t.t.stage() != stageFinished || !t.ownsRecord() {
		return invalid("task %q was not handed back; call Run only on what ShutdownNow returns", t.Name())
	}
	if p := guard.Catch(func() { err = t.t.owner.call(ctx) }); p != nil {
		if t.t.pool.crash {
			p.Crash()
		}
		return panicError(p)
	}
	return err
}
