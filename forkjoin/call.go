package forkjoin

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/list"
)

// A call is one Invoke or Execute, with all that it forks.
//
// Its forks are not counted, since every worker would fight over the count. A
// worker serves one call at a time instead, and holds a reference to it from before
// it takes a task until its stack and its deque are empty. The call ends, whether it
// ran or not, when the last reference is released.
type call struct {
	root task
	pool *Pool         // immutable
	done chan struct{} // immutable; closed when an Invoke ends; nil for Execute

	// Only the holder of a reference may use these. They are cleared when the call
	// ends, so that a Task that the program keeps does not keep the contexts.
	caller context.Context             // the one given to Invoke
	ctx    atomic.Pointer[callContext] // derives from caller; nil until first used

	node    list.Node[call] // in pool.queue or pool.running; guarded by pool.mu
	queued  bool            // node is in pool.queue; guarded by pool.mu
	dropped error           // the error of a call that never started; written before the call ends

	refs    atomic.Int32
	failure atomic.Pointer[error]     // the first panic or Goexit
	guests  atomic.Pointer[[]*Worker] // those that serve this call; copied on write
}

// newCall returns a call with one reference, which belongs to whoever starts or drops it.
func (p *Pool) newCall(ctx context.Context, root body, done chan struct{}) *call {
	c := &call{pool: p, caller: ctx, done: done}
	c.root.call, c.root.body = c, root
	c.refs.Store(1)
	return c
}

// Execute queues fn and returns. The queue has no bound. A panic or Goexit in fn,
// or in what it forks, is logged to [slog.Default]. After shutdown Execute returns
// [executor.ErrShutdown], to a running task too.
func (p *Pool) Execute(fn func(*Worker)) error {
	switch {
	case p.isZero():
		return errZeroPool
	case fn == nil:
		return errNilFunc
	}
	return p.enqueue(p.newCall(context.Background(), funcBody(fn), nil))
}

// Invoke runs fn on p, and returns its result once fn and all that it forked have
// ended. If any of them panicked or called [runtime.Goexit], it returns the zero
// value and a [*executor.PanicError] or [executor.ErrGoexit], joined with fn's own
// error if there is one.
//
// If ctx has already ended, Invoke returns its error, and if the pool is shut down,
// [executor.ErrShutdown]. If ctx ends while the call is queued, Invoke returns at
// once with an error that matches both [executor.ErrNotRun] and ctx's. Once fn has
// started, the end of ctx only ends [Worker.Context], and the error never matches
// ErrNotRun: if fn returns one that does, it keeps its text and all else that it matches.
//
// A task that calls Invoke on its own pool must pass its [Worker.Context], or a
// context derived from it. Such a nested call needs no free worker, because it runs
// at once on the calling goroutine. It is accepted until [Pool.ShutdownNow], and the
// outer call does not end before it does. With any other context the call is
// queued, and may wait for ever.
func Invoke[T any](ctx context.Context, p *Pool, fn func(*Worker) (T, error)) (T, error) {
	var zero T
	switch {
	case ctx == nil:
		return zero, errNilContext
	case p.isZero():
		return zero, errZeroPool
	case fn == nil:
		return zero, errNilFunc
	}
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	root := &invocation[T]{fn: fn}
	c := p.newCall(ctx, root, make(chan struct{}))
	if outer, _ := ctx.Value(callKey{p}).(*call); outer != nil && outer.acquire() {
		defer outer.release()
		p.runNested(c)
	} else {
		p.runQueued(ctx, c)
	}
	switch failure := c.failure.Load(); {
	case c.dropped != nil:
		return zero, c.dropped
	case failure == nil:
		return root.value, hideNotRun(root.err)
	case root.err == nil:
		return zero, hideNotRun(*failure)
	default:
		return zero, hideNotRun(errors.Join(*failure, root.err))
	}
}

// An invocation is the body of the root task of an Invoke.
type invocation[T any] struct {
	fn    func(*Worker) (T, error) // immutable
	value T                        // written before the call ends, as is err
	err   error
}

func (in *invocation[T]) run(w *Worker) { in.value, in.err = in.fn(w) }

// runQueued queues c and waits until it has ended. It drops c if ctx ends first.
func (p *Pool) runQueued(ctx context.Context, c *call) {
	if err := p.enqueue(c); err != nil {
		c.drop(err)
	}
	if canceled := ctx.Done(); canceled != nil {
		select {
		case <-c.done:
			return
		case <-canceled:
			if p.withdraw(c) {
				c.drop(notRun(ctx.Err()))
			}
		}
	}
	<-c.done
}

// runNested runs c on the calling goroutine, and waits until it has ended. The
// caller's reference to an outer call keeps the pool from draining.
func (p *Pool) runNested(c *call) {
	p.mu.Lock()
	stopped := p.ctl.Load().State() >= ctl.Stop
	if !stopped {
		p.running.Push(&c.node, c)
	}
	p.unlock()

	defer func() { <-c.done }() // deferred, so that a Goexit waits too
	if stopped {
		c.drop(executor.ErrShutdown)
	} else {
		runAsGuest(&c.root)
	}
}

func (p *Pool) enqueue(c *call) error {
	p.mu.Lock()
	if p.ctl.Load().State() != ctl.Running {
		p.unlock()
		return executor.ErrShutdown
	}
	p.queue.Push(&c.node, c)
	c.queued = true
	p.queued.Add(1)
	p.unlock()
	p.signalWork(nil, nil)
	return nil
}

// unqueueLocked takes c out of the queue.
func (p *Pool) unqueueLocked(c *call) {
	p.queue.Remove(&c.node)
	c.queued = false
	p.queued.Add(-1)
}

// withdraw takes c out of the queue, and reports false if it had left already.
func (p *Pool) withdraw(c *call) bool {
	p.mu.Lock()
	defer p.unlock()
	if !c.queued {
		return false
	}
	p.unqueueLocked(c)
	return true
}

// dequeue returns the oldest queued call, which now counts as running, or nil.
func (p *Pool) dequeue() *call {
	for p.queued.Load() > 0 {
		p.mu.Lock()
		c := p.queue.Front()
		if c == nil {
			p.unlock()
			break
		}
		p.unqueueLocked(c)
		p.running.Push(&c.node, c)
		p.unlock()

		err := c.caller.Err()
		if err == nil {
			return c
		}
		c.drop(notRun(err))
	}
	return nil
}

// drop gives up c, which has not started and is not queued, with err as its error.
func (c *call) drop(err error) {
	c.dropped = err
	c.release()
}

// acquire takes a reference to c, and reports false if c has ended.
func (c *call) acquire() bool {
	for {
		n := c.refs.Load()
		if n == 0 || c.refs.CompareAndSwap(n, n+1) {
			return n != 0
		}
	}
}

// release gives up a reference to c. If that was the last, it ends c and reports true.
func (c *call) release() bool {
	if c.refs.Add(-1) != 0 {
		return false
	}
	c.end()
	return true
}

// end cancels c's context, tells Invoke or the log, and lets the pool drain.
func (c *call) end() {
	defer func() {
		c.pool.mu.Lock()
		if c.node.Linked() {
			c.pool.running.Remove(&c.node)
		}
		c.pool.unlock()
	}()
	if cc := c.ctx.Swap(nil); cc != nil {
		cc.cancel(nil)
	}
	c.caller = nil
	if c.done != nil {
		close(c.done)
	} else if failure := c.failure.Load(); failure != nil {
		attrs := []any{"error", *failure}
		if p, ok := errors.AsType[*executor.PanicError](*failure); ok {
			attrs = append(attrs, "stack", string(p.Stack))
		}
		slog.Error("forkjoin: call failed", attrs...)
	}
}

// fail records err as c's failure, unless it has one.
func (c *call) fail(err error) { c.failure.CompareAndSwap(nil, &err) }
