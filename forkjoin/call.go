package forkjoin

import (
	"container/list"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/ctl"
)

// A call is one Invoke or Execute, with all that it forks.
//
// Its forks are not counted, since every worker would fight over the count. A
// worker serves one call at a time instead, and holds a share in it from before it
// takes a task until its stack and its deque are empty. The call ends with the last share.
type call struct {
	root   task
	pool   *Pool                   // immutable
	caller context.Context         // immutable; the one given to Invoke
	ctx    context.Context         // immutable; derives from caller
	cancel context.CancelCauseFunc // immutable
	done   chan struct{}           // immutable; closed when an Invoke ends or is dropped; nil for Execute

	place   *list.Element // in pool.queue, or nil; guarded by pool.mu
	dropped error         // why it never started; written before done is closed

	refs    atomic.Int32
	failure atomic.Pointer[error] // the first panic or Goexit
}

// A callKey finds, in a context, the call on one pool from which the context derives.
type callKey struct{ pool *Pool }

// newCall returns a call with one share, which belongs to the worker that starts it.
func (p *Pool) newCall(ctx context.Context, fn func(*Worker)) *call {
	c := &call{pool: p, caller: ctx}
	c.root.call, c.root.body = c, funcBody(fn)
	c.ctx, c.cancel = context.WithCancelCause(context.WithValue(ctx, callKey{p}, c))
	c.refs.Store(1)
	return c
}

// Execute queues fn and returns. The queue has no bound. A panic or Goexit in fn,
// or in what it forks, is logged to [slog.Default]. After shutdown Execute returns
// [executor.ErrShutdown], to a running task too.
func (p *Pool) Execute(fn func(*Worker)) error {
	if fn == nil {
		return errNilFunc
	}
	return p.enqueue(p.newCall(context.Background(), fn))
}

// Invoke runs fn on p, and returns its result once fn and all that it forked have
// ended. If any of them panicked or called [runtime.Goexit], it returns the zero
// value and a [*executor.PanicError] or [executor.ErrGoexit], joined with fn's own error if there is one.
//
// Invoke refuses a ctx that has ended with its error, and a pool that is shut down
// with [executor.ErrShutdown]. If ctx ends while the call is queued, Invoke
// returns at once with an error that matches both [executor.ErrNotRun] and ctx's.
// Once fn has started, the end of ctx only ends [Worker.Context].
//
// A task that calls Invoke on its own pool must pass its [Worker.Context], or a
// context derived from it. Such a call needs no free worker: it starts at once on
// the calling goroutine, is accepted until ShutdownNow, and delays the end of the outer
// call until its own. With any other context it queues, and may wait for ever.
func Invoke[T any](ctx context.Context, p *Pool, fn func(*Worker) (T, error)) (T, error) {
	var zero, value T
	switch {
	case ctx == nil:
		return zero, errNilContext
	case p == nil:
		return zero, errNilPool
	case fn == nil:
		return zero, errNilFunc
	}
	var err error
	if failure := p.invoke(ctx, func(w *Worker) { value, err = fn(w) }); failure != nil {
		if err != nil {
			failure = errors.Join(failure, err)
		}
		return zero, failure
	}
	return value, err
}

func (p *Pool) invoke(ctx context.Context, fn func(*Worker)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := p.newCall(ctx, fn)
	c.done = make(chan struct{})
	defer c.cancel(nil)

	if outer, _ := ctx.Value(callKey{p}).(*call); outer != nil && outer.acquire() {
		defer outer.release()
		return p.runNested(c)
	}
	if err := p.enqueue(c); err != nil {
		return err
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if p.withdraw(c) {
			return notRun(ctx.Err())
		}
		<-c.done
	}
	return c.err()
}

// runNested runs c on the calling goroutine. The caller's share in an outer call keeps the pool from draining.
func (p *Pool) runNested(c *call) (err error) {
	p.mu.Lock()
	if p.ctl.Load().State() >= ctl.Stop {
		p.unlock()
		return executor.ErrShutdown
	}
	p.running[c] = struct{}{}
	p.unlock()

	defer func() { // deferred, so that a Goexit waits too
		<-c.done
		err = c.err()
	}()
	runAsGuest(&c.root)
	return nil
}

func (p *Pool) enqueue(c *call) error {
	p.mu.Lock()
	if p.ctl.Load().State() != ctl.Running {
		p.unlock()
		return executor.ErrShutdown
	}
	c.place = p.queue.PushBack(c)
	p.queued.Add(1)
	p.unlock()
	p.signalWork(nil, nil)
	return nil
}

// unqueueLocked takes c out of the queue. The caller holds mu.
func (p *Pool) unqueueLocked(c *call) {
	p.queue.Remove(c.place)
	c.place = nil
	p.queued.Add(-1)
}

// withdraw takes c out of the queue, and reports false if it had left already.
func (p *Pool) withdraw(c *call) bool {
	p.mu.Lock()
	defer p.unlock()
	if c.place == nil {
		return false
	}
	p.unqueueLocked(c)
	return true
}

// dequeue returns the oldest queued call, which now counts as running, or nil.
func (p *Pool) dequeue() *call {
	for p.queued.Load() > 0 {
		p.mu.Lock()
		if p.queue.Len() == 0 {
			p.unlock()
			break
		}
		c := p.queue.Front().Value.(*call)
		p.unqueueLocked(c)
		p.running[c] = struct{}{}
		p.unlock()

		if c.dropped = c.caller.Err(); c.dropped == nil {
			return c
		}
		c.release()
	}
	return nil
}

// acquire takes a share in c, and reports false if c has ended.
func (c *call) acquire() bool {
	for {
		n := c.refs.Load()
		if n == 0 || c.refs.CompareAndSwap(n, n+1) {
			return n != 0
		}
	}
}

// release gives up a share in c, and ends c if that was the last.
func (c *call) release() {
	if c.refs.Add(-1) != 0 {
		return
	}
	defer func() {
		c.pool.mu.Lock()
		delete(c.pool.running, c)
		c.pool.unlock()
	}()
	c.cancel(nil)
	if c.done != nil {
		close(c.done)
	} else if err := c.err(); err != nil {
		attrs := []any{"error", err}
		if p, ok := errors.AsType[*executor.PanicError](err); ok {
			attrs = append(attrs, "stack", string(p.Stack))
		}
		slog.Error("forkjoin: call failed", attrs...)
	}
}

// fail records err as c's failure, unless it has one.
func (c *call) fail(err error) { c.failure.CompareAndSwap(nil, &err) }

// err returns what kept c from starting or made it fail. The call must have ended.
func (c *call) err() error {
	if c.dropped != nil {
		return notRun(c.dropped)
	}
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}
