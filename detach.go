package executor

import (
	"context"
	"sync/atomic"
	"time"
)

// detachedContext is context.WithoutCancel, except that it lets go of the
// contexts of tasks that have returned. Otherwise a task that resubmits itself,
// as a poller does, would keep every generation alive, and search them all for a value.
type detachedContext struct {
	values atomic.Pointer[context.Context]
}

func (*detachedContext) Deadline() (deadline time.Time, ok bool) { return }
func (*detachedContext) Done() <-chan struct{}                   { return nil }
func (*detachedContext) Err() error                              { return nil }
func (d *detachedContext) Value(key any) any                     { return (*d.values.Load()).Value(key) }

// timedContext marks the layer that a Timeout puts on base.
type timedContext struct {
	context.Context
	base context.Context
}

// take makes d carry the values of ctx, without the outer layers that the pool
// added and that hold none. A task that still runs stays: it makes calls nested.
func (d *detachedContext) take(ctx context.Context) {
	for {
		switch c := ctx.(type) {
		case *detachedContext:
			ctx = *c.values.Load()
			continue
		case *timedContext:
			ctx = c.base
			continue
		case *runContext:
			if c.returned() {
				ctx = c.parent
				continue
			}
		}
		d.values.Store(&ctx)
		return
	}
}

// shed lets go of the tasks that have returned since take, if ctx is the parent of a detached task's context.
func shed(ctx context.Context) {
	if c, ok := ctx.(*timedContext); ok {
		ctx = c.base
	}
	if d, ok := ctx.(*detachedContext); ok {
		d.take(d)
	}
}
