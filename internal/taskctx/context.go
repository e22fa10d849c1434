// Package taskctx has the contexts that a pool makes for its tasks.
package taskctx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor/internal/probe"
)

// ErrShutdown is the cause of a context that ended ByShutdown.
var ErrShutdown = errors.New("executor: pool is shut down")

// Ending is the first reason for which a task's context ended.
type Ending uint32

// The endings.
const (
	Live Ending = iota
	ByParent
	ByCancel
	ByShutdown
	ByReturn
)

var causes = [...]error{
	ByCancel:   context.Canceled,
	ByShutdown: ErrShutdown,
	ByReturn: fmt.Errorf("%w: the task that owns the context has returned; "+
		"submit work that must outlive it with executor.Detached", context.Canceled),
}

// The parts of Context.state.
const (
	endingMask  = 1<<3 - 1
	returnedBit = 1 << 3 // the task's body has returned
	markedBit   = 1 << 4 // see Mark
	errCall     = 1 << 5 // the remaining bits count calls of Err

	// After this many calls, Err stops asking the parent. Otherwise tasks that
	// are nested n deep would each walk the whole chain of contexts.
	maxErrCalls = 16
)

// Context is the context of a running task, with the pool's data about that run.
//
// Most tasks never ask for Done, so it only notes why it has ended, and makes a
// standard cancellable context when one is needed. From then on Done and Value
// both lead to that one, so the context package links children to it without a
// goroutine, and finds the right Cause.
type Context[T any] struct {
	// Set before the task runs.
	Parent  context.Context
	Data    T
	Retries uint32 // the task's earlier attempts

	state atomic.Uint32
	std   atomic.Pointer[standard]
}

// standard is a context from the context package, under a stand-in for the parent.
type standard struct {
	context.Context
	cancel    context.CancelCauseFunc
	stopTimer context.CancelFunc // nil without a timeout
	parent    parentLink
}

// parentLink stands in for a task's parent context. For a parent of a foreign
// type the context package starts a goroutine, which may get round to calling it
// only after the task has finished. By then the link has the answers itself.
type parentLink struct {
	Signal
	ctx context.Context // immutable

	mu  sync.Mutex
	err error // guarded by mu: what Err returns from now on
}

func (l *parentLink) Deadline() (time.Time, bool) { return l.ctx.Deadline() }

func (l *parentLink) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = l.ctx.Err()
	}
	return l.err
}

func (l *parentLink) Value(key any) any {
	if key == cancelerKey {
		return l.canceler
	}
	return l.ctx.Value(key)
}

// seal makes Err stop asking the parent, whose error is err.
func (l *parentLink) seal(err error) {
	if err == nil {
		err = context.Canceled
	}
	l.mu.Lock()
	if l.err == nil {
		l.err = err
	}
	l.mu.Unlock()
}

// WithCancelCause is context.WithCancelCause, except that once cancel has
// returned, parent is called only on behalf of those who call the new context.
func WithCancelCause(parent context.Context) (context.Context, context.CancelCauseFunc) {
	link := &parentLink{Signal: SignalOf(parent), ctx: parent}
	ctx, cancel := context.WithCancelCause(link)
	return ctx, func(cause error) {
		cancel(cause)
		link.seal(nil)
	}
}

// Ending returns why the context has ended, as far as End and Return have said.
func (c *Context[T]) Ending() Ending { return Ending(c.state.Load() & endingMask) }

// Returned reports whether the task's body has returned.
func (c *Context[T]) Returned() bool { return c.state.Load()&returnedBit != 0 }

// Mark asks for Return to report true. It reports false if that has been called already.
func (c *Context[T]) Mark() bool { return c.state.Or(markedBit)&returnedBit == 0 }

// SetTimeout ends the context after d. It must be called before the task runs.
func (c *Context[T]) SetTimeout(d time.Duration) { c.standardize(d) }

// End ends the context, unless it has ended. parentErr is what the parent's Err
// returns now: if that has ended it came first, though the task may not have looked.
func (c *Context[T]) End(why Ending, parentErr error) {
	c.end(why, 0, parentErr)
	// End stores the ending and loads std; standardize stores std and loads the
	// ending. So at least one of them cancels.
	if s := c.std.Load(); s != nil {
		c.update(s)
	}
}

// Return is End for a task whose body has returned. After it, the context calls
// its parent only on behalf of those who call it. It reports whether Mark was called.
func (c *Context[T]) Return(parentErr error) (marked bool) {
	state := c.end(ByReturn, returnedBit, parentErr)
	if s := c.std.Load(); s != nil {
		s.parent.seal(parentErr)
		c.update(s)
	}
	return state&markedBit != 0
}

func (c *Context[T]) end(why Ending, bits uint32, parentErr error) uint32 {
	if parentErr != nil {
		why = ByParent
	}
	for {
		old := c.state.Load()
		state := old | bits
		if Ending(old&endingMask) == Live {
			state |= uint32(why)
		}
		if c.state.CompareAndSwap(old, state) {
			return state
		}
	}
}

// update cancels s if the context has ended for a reason of its own.
func (c *Context[T]) update(s *standard) {
	if cause := causes[c.Ending()]; cause != nil {
		s.stop(cause)
	}
}

func (s *standard) stop(cause error) {
	s.cancel(cause)
	if s.stopTimer != nil {
		s.stopTimer()
	}
}

// standardize returns the standard context, brought up to date with the ending.
func (c *Context[T]) standardize(timeout time.Duration) *standard {
	s := c.std.Load()
	if s == nil {
		probe.Step()
		s = new(standard)
		s.parent.ctx = c.Parent
		if causes[c.Ending()] == nil { // else the parent ended second if at all, so its cause must not show
			s.parent.Signal = SignalOf(c.Parent)
		}
		parent := context.Context(&s.parent)
		if timeout > 0 {
			parent, s.stopTimer = context.WithTimeout(parent, timeout)
		}
		s.Context, s.cancel = context.WithCancelCause(parent)
		if c.Ending() == ByParent && c.Parent.Err() == nil {
			s.cancel(nil) // the parent has been recycled since it ended
		}
		if !c.std.CompareAndSwap(nil, s) {
			s.stop(nil)
			s = c.std.Load()
		}
	}
	c.update(s)
	return s
}

// Deadline returns the earlier of the parent's deadline and the timeout.
func (c *Context[T]) Deadline() (time.Time, bool) {
	if s := c.std.Load(); s != nil {
		return s.Deadline()
	}
	return c.Parent.Deadline()
}

// Done is [context.Context.Done].
func (c *Context[T]) Done() <-chan struct{} { return c.standardize(0).Done() }

// Err is [context.Context.Err].
func (c *Context[T]) Err() error {
	probe.Step()
	if state := c.state.Load(); Ending(state&endingMask) == Live {
		if state/errCall >= maxErrCalls {
			return c.standardize(0).Err()
		}
		c.state.Add(errCall)
		if c.Parent.Err() == nil {
			if s := c.std.Load(); s != nil {
				return s.Err()
			}
			return nil
		}
	}
	s := c.standardize(0)
	<-s.Done() // under a parent of a foreign type, it ends a moment later
	return s.Err()
}

type nearestKey struct{}

// Value is [context.Context.Value].
func (c *Context[T]) Value(key any) any {
	probe.Step()
	if key == (nearestKey{}) {
		return c
	}
	if key == cancelerKey {
		if s := c.std.Load(); s != nil {
			return s.Value(key)
		}
	}
	return c.Parent.Value(key)
}

func (c *Context[T]) String() string { return "executor task context" }

func (c *Context[T]) parentContext() context.Context { return c.Parent }

// Nearest returns the nearest task context from which ctx derives, or nil.
func Nearest[T any](ctx context.Context) *Context[T] {
	c, _ := ctx.Value(nearestKey{}).(*Context[T])
	return c
}
