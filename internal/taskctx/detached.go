package taskctx

import (
	"context"
	"sync/atomic"
	"time"
)

// keptGenerations is how many generations at each end of a chain keep their values.
const keptGenerations = 100

// Detached is context.WithoutCancel, except that an endless chain of them takes bounded memory.
//
// A task that resubmits itself, as a poller does, derives each generation's
// context from the last. Other people's wrappers may lie between, so the chain
// can be cut only at a Detached. Every hundredth generation is a checkpoint. Once
// there is a later checkpoint, and no unfinished task has it among its latest
// hundred generations, it is pointed straight at the first checkpoint, and all
// that lay between can be collected.
type Detached struct {
	from       atomic.Pointer[context.Context]
	generation int         // immutable: how many Detached lie before it
	checkpoint *checkpoint // immutable: the latest at or before it, or nil
}

type checkpoint struct {
	at, first *Detached // immutable
	tasks     atomic.Int64
	outdated  atomic.Bool
}

type detachedKey struct{}

// Detach returns a context that has the values of ctx and never ends.
func Detach(ctx context.Context) *Detached {
	d := new(Detached)
	d.from.Store(&ctx)
	last, ok := ctx.Value(detachedKey{}).(*Detached)
	if !ok {
		return d
	}
	d.generation, d.checkpoint = last.generation+1, last.checkpoint
	if d.generation%keptGenerations == 0 {
		d.checkpoint = &checkpoint{at: d, first: d}
		if old := last.checkpoint; old != nil {
			d.checkpoint.first = old.first
			old.outdated.Store(true)
			old.cutIfUnused()
		}
	}
	return d
}

func (c *checkpoint) cutIfUnused() {
	if c.at != c.first && c.outdated.Load() && c.tasks.Load() == 0 {
		first := context.Context(c.first)
		c.at.from.Store(&first)
	}
}

// Retain keeps the values of the latest generations for a task, until it calls Release.
func (d *Detached) Retain() {
	if c := d.checkpoint; c != nil {
		c.tasks.Add(1)
	}
}

// Release undoes Retain.
func (d *Detached) Release() {
	if c := d.checkpoint; c != nil {
		c.tasks.Add(-1)
		c.cutIfUnused()
	}
}

// From returns the context whose values d has.
func (d *Detached) From() context.Context { return *d.from.Load() }

// Deadline reports no deadline.
func (*Detached) Deadline() (deadline time.Time, ok bool) { return }

// Done returns nil.
func (*Detached) Done() <-chan struct{} { return nil }

// Err returns nil.
func (*Detached) Err() error { return nil }

// Value is [context.Context.Value]. It steps over this package's own layers in
// a loop, so that a long chain of them does not deepen the stack.
func (d *Detached) Value(key any) any {
	switch key {
	case detachedKey{}:
		return d
	case nearestKey{}:
		return d.From().Value(key)
	case cancelerKey:
		return nil
	}
	for ctx := d.From(); ; {
		layer, ok := ctx.(interface{ parentContext() context.Context })
		if !ok {
			return ctx.Value(key)
		}
		ctx = layer.parentContext()
	}
}

func (d *Detached) parentContext() context.Context { return d.From() }
