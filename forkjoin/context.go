package forkjoin

import "context"

// A callContext is the context that a call's tasks see, and the means to end it. It is immutable.
type callContext struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// context returns c's context, which it makes at first use, since many calls
// never ask for it. The caller must hold a reference to c.
func (c *call) context() *callContext {
	if cc := c.ctx.Load(); cc != nil {
		return cc
	}
	ctx, cancel := context.WithCancelCause(&callerContext{c.caller, c})
	if !c.ctx.CompareAndSwap(nil, &callContext{ctx, cancel}) {
		cancel(nil)
	}
	return c.ctx.Load()
}

// A callerContext is the parent of a call's context: the one given to Invoke,
// with the call added as a value. It is immutable.
type callerContext struct {
	context.Context
	call *call
}

// A callKey finds, in a context, the call on one pool from which the context derives.
type callKey struct{ pool *Pool }

func (c *callerContext) Value(key any) any {
	if key == (callKey{c.call.pool}) {
		return c.call
	}
	return c.Context.Value(key)
}

// AfterFunc is how package context watches a caller's context of a type that it
// does not know. Its own goroutine for that could call the context after Invoke has
// returned, when a web framework may have recycled it. This one holds a reference
// to the call while f reads the context's error, so Invoke waits for it.
func (c *callerContext) AfterFunc(f func()) (stop func() bool) {
	done, stopped := c.Done(), make(chan struct{})
	go func() {
		select {
		case <-done:
			if c.call.acquire() {
				defer c.call.release()
				f()
			}
		case <-stopped:
		}
	}()
	return func() bool { // package context calls this at most once, and ignores the result
		close(stopped)
		return true
	}
}
