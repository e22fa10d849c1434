package executor

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/list"
)

// runContext is the context of a running task. Most tasks never ask for Done, so
// it only notes why it has ended, and makes a real cancellable context when one
// is needed. From then on Done and Value both lead to that one, so the context
// package links children to it without a goroutine, and finds the right Cause.
type runContext struct {
	parent context.Context // set before the task runs
	pool   *Pool           // set before the task runs
	real   atomic.Pointer[realContext]
	ended  atomic.Uint32 // an ending, and the returned bit

	// Guarded by mu.
	lent  bool   // a nested wait is running another task on its worker
	frame *frame // nil once the task has finished
}

// frame says where a task runs. Each worker has one, and a guest (a task on a
// caller or on a lent worker) gets its own. It is guarded by mu.
type frame struct {
	task   *task
	worker *worker         // its own or lent; nil on a caller
	lender *runContext     // the task that lent it the worker
	node   list.Node[task] // a guest's place in Pool.guests
}

type realContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

// ending is the first reason for which a task's context ended.
type ending = uint32

const (
	live ending = iota
	byParent
	byCancel
	byShutdown
	byReturn

	returnedBit = 1 << 3 // the task's body has returned
)

var causes = [...]error{
	byCancel:   context.Canceled,
	byShutdown: ErrShutdown,
	byReturn: fmt.Errorf("%w: the task that owns the context has returned; "+
		"submit work that must outlive it with executor.Detached", context.Canceled),
}

func (c *runContext) ending() ending { return c.ended.Load() &^ returnedBit }
func (c *runContext) returned() bool { return c.ended.Load()&returnedBit != 0 }

// end ends the context, unless it has ended. It must not be called under a lock.
func (c *runContext) end(why ending) {
	for {
		old := c.ended.Load()
		now := old | why&returnedBit
		if old == live {
			now = why
		}
		if c.ended.CompareAndSwap(old, now) {
			break
		}
	}
	// end stores the ending and loads real; realize stores real and loads the
	// ending. So at least one of them cancels.
	if c.real.Load() != nil {
		c.realize()
	}
}

// interrupter returns the function that ends the context of a task, if that is
// running. It needs mu, and the function must be called without it.
func (t *task) interrupter(why ending) func() {
	if t == nil || t.run == nil {
		return func() {}
	}
	c, submitter, detached := t.run, t.ctx, t.detached()
	return func() {
		if !detached && submitter.Err() != nil {
			why = byParent // that came first, though the task may not have looked
		}
		c.end(why)
	}
}

// close ends the context because the task's body has returned.
func (c *runContext) close() {
	if c.parent.Err() != nil {
		c.end(byParent | returnedBit)
	} else {
		c.end(byReturn | returnedBit)
	}
}

// realize returns the real context, brought up to date with the ending.
func (c *runContext) realize() *realContext {
	r := c.real.Load()
	if r == nil {
		parent := c.parent
		if causes[c.ending()] != nil {
			parent = context.WithoutCancel(parent) // it came second, so its cause must not show
		}
		r = new(realContext)
		r.Context, r.cancel = context.WithCancelCause(parent)
		if !c.real.CompareAndSwap(nil, r) {
			r.cancel(nil)
			r = c.real.Load()
		}
	}
	if cause := causes[c.ending()]; cause != nil {
		r.cancel(cause)
	}
	return r
}

func (c *runContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *runContext) Done() <-chan struct{}       { return c.realize().Done() }
func (c *runContext) String() string              { return "executor task context" }

func (c *runContext) Err() error {
	if c.ending() == live && c.parent.Err() == nil {
		return nil
	}
	r := c.realize()
	<-r.Done() // under a parent of a foreign type, it ends a moment later
	return r.Err()
}

// hostKey is the key under which a task's context gives itself to its own pool.
type hostKey struct{ pool *Pool }

func (c *runContext) Value(key any) any {
	if k, ok := key.(hostKey); ok && k.pool == c.pool {
		return c
	}
	if r := c.real.Load(); r != nil {
		return r.Value(key)
	}
	return c.parent.Value(key)
}

// hostOf returns the context of the nearest task, still running on p, from which
// ctx derives, or nil if a call with ctx is not nested. It must not be called under a lock.
func (p *Pool) hostOf(ctx context.Context) *runContext {
	for {
		c, _ := ctx.Value(hostKey{p}).(*runContext)
		if c == nil || !c.returned() {
			return c
		}
		ctx = c.parent
	}
}
