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
	first  error    // guarded by mu: the first failure
	errs   errorSet // guarded by mu: all of them, under ContinueOnError
	sealed bool     // guarded by mu: Wait has returned errs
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

func (g *Group) fail(f failure) {
	if g.b.keepGoing {
		reason := f.reason()
		g.mu.Lock()
		defer g.mu.Unlock()
		if !g.sealed {
			g.errs.add(f.err, reason)
		}
		return
	}
	g.mu.Lock()
	if g.first == nil && !g.sealed {
		g.first = f.err
	}
	cause := g.first
	g.mu.Unlock()
	g.b.cancel(cause)
}

// err returns the group's error so far, and makes it final if seal is set.
func (g *Group) err(seal bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sealed = g.sealed || seal
	if g.b.keepGoing {
		return g.errs.join()
	}
	return g.first
}

// groupTask is a task of a group, and the owner of it.
type groupTask struct {
	member
	fn func(context.Context) error
}

func (t *groupTask) call(ctx context.Context) error { return t.fn(ctx) }

func (t *groupTask) finishLocked(*task, result) {
	if !t.handedBack() {
		t.fn = nil
	}
	t.batch.freeSeatLocked()
}

// unusable returns what is wrong with g, or nil.
func (g *Group) unusable() error {
	switch {
	case g != nil && g.b != nil:
		return nil
	case g != nil && g.bad != nil:
		return g.bad
	}
	return invalid("the Group is nil or a zero value; make one with NewGroup")
}

// Context returns the context under which the group's tasks run. It ends at the
// first failure, unless [ContinueOnError] is given, and when [Group.Wait] returns.
func (g *Group) Context() context.Context {
	if err := g.unusable(); err != nil {
		return endedContext(err)
	}
	return g.b.ctx
}

// Go adds a task. ctx is the caller's own: it bounds the wait for room, and tells
// the pool whether the caller is one of its tasks. So a task that adds tasks passes the context that it was given.
// The new task runs under the group's context.
//
// If Go returns an error the task never runs, and the error is also the group's.
// Once the group has failed, Go returns that failure; once Wait has returned, [ErrInvalid].
func (g *Group) Go(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	return g.add(ctx, fn, opts, false)
}

// TryGo is [Group.Go], but returns [ErrFull] at once if there is no room, or if
// [MaxInFlight] has been reached. That refusal is not the group's error.
func (g *Group) TryGo(ctx context.Context, fn func(context.Context) error, opts ...TaskOption) error {
	return g.add(ctx, fn, opts, true)
}

func (g *Group) add(ctx context.Context, fn func(context.Context) error, opts []TaskOption, try bool) error {
	if err := g.unusable(); err != nil {
		return err
	}
	t := &groupTask{fn: fn}
	if fn != nil {
		t.owner = t
	}
	err := g.b.submit(ctx, &t.member, opts, try)
	if err != nil && !g.b.keepGoing && !isInvalid(err) {
		if first := g.err(false); first != nil && !errors.Is(err, first) {
			return errors.Join(first, err)
		}
	}
	return err
}

// Wait waits for every task, those that tasks added too, and returns the first
// error, which cancelled the rest. Under [ContinueOnError] it joins all the errors.
// A task of the group must not call it.
func (g *Group) Wait() error {
	if err := g.unusable(); err != nil {
		return err
	}
	g.b.wait()
	return g.err(true)
}
