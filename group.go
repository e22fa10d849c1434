package executor

import (
	"context"
	"errors"
	"sync"
)

// Group runs related tasks on an executor and waits for them all. Its tasks wait
// for room whatever the pool's policy, so a group larger than the queue paces
// itself. Make one with [NewGroup], and always call [Group.Wait].
type Group struct {
	b   *batch // immutable; nil if NewGroup's arguments were bad
	bad error  // immutable: what was wrong with them

	mu     sync.Mutex
	errs   []error // guarded by mu: the first failure, or all under ContinueOnError
	sealed bool    // guarded by mu: Wait has returned errs
}

// NewGroup returns a group whose tasks run on e, under ctx. If ctx is that of a
// task on the same pool, Wait lends that task's worker. If an argument is bad, Go
// and Wait return [ErrInvalid].
func NewGroup(ctx context.Context, e Executor, opts ...BatchOption) *Group {
	g := new(Group)
	if g.b, g.bad = newBatch(ctx, e, opts); g.b != nil {
		g.b.onError = g.fail
	}
	return g
}

func (g *Group) fail(err error) {
	g.mu.Lock()
	if !g.sealed && (g.b.keepGoing || len(g.errs) == 0) {
		g.errs = append(g.errs, err)
	}
	if len(g.errs) > 0 {
		err = g.errs[0]
	}
	g.mu.Unlock()
	if !g.b.keepGoing {
		g.b.cancel(err)
	}
}

// err returns the group's error so far, and makes it final if seal is set.
func (g *Group) err(seal bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sealed = g.sealed || seal
	if g.b.keepGoing || len(g.errs) == 0 {
		return errors.Join(g.errs...)
	}
	return g.errs[0]
}

func (g *Group) unusable() error {
	if g.bad != nil {
		return g.bad
	}
	return invalid("the Group is a zero value; make one with NewGroup")
}

// Go adds a task. ctx is the caller's own: it bounds the wait for room, and marks
// a nested call, so a task that adds tasks passes the context that it was given.
// The new task runs under the group's context.
//
// If Go returns an error the task never runs, and the error is also the group's.
// Once the group has failed, Go returns that failure; once Wait has returned, [ErrInvalid].
func (g *Group) Go(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	if g.b == nil {
		return g.unusable()
	}
	if b := g.b; b.plain && ctx != nil && b.pool.offerCall(&request{entry: entry{Call: fn}, done: ctx.Done(), batch: b}, opts) {
		return nil
	}
	err := g.b.submit(ctx, &task{body: errorBody(fn)}, opts)
	if err != nil && !g.b.keepGoing && !isInvalid(err) {
		if first := g.err(false); first != nil && !errors.Is(err, first) {
			return errors.Join(first, err)
		}
	}
	return err
}

// Wait outlasts every task, those that tasks added too, and returns the first
// error, which cancelled the rest. Under [ContinueOnError] it joins all the errors.
// A task of the group must not call it.
func (g *Group) Wait() error {
	if g.b == nil {
		return g.unusable()
	}
	g.b.wait()
	return g.err(true)
}
