package executor

import (
	"context"

	"github.com/executor/executor/internal/ctl"
)

// State returns the pool's state.
func (p *Pool) State() State { return State(p.ctl.Load().State()) }

// Context returns a context that ends at [Pool.ShutdownNow] or at termination,
// with the cause [ErrShutdown]. It is for tasks given to Execute, which have none.
func (p *Pool) Context() context.Context { return p.ctx }

// Pause keeps any more tasks from starting, on a caller or a lent worker too,
// until [Pool.Resume] or [Pool.Shutdown]. Running tasks go on, and submits still
// queue. After shutdown it does nothing.
func (p *Pool) Pause() {
	p.lock()
	p.paused = p.ctl.Load().State() == ctl.Running
	p.unlock()
}

// Resume undoes [Pool.Pause], however often that was called.
func (p *Pool) Resume() {
	p.lock()
	p.resume()
	p.unlock()
}

func (p *Pool) resume() {
	if !p.paused {
		return
	}
	p.paused = false
	p.wakeWorkers()
	p.wakeAll(&p.lenders)
	for w := range p.noRoom.All() {
		if w.req.policy == CallerRuns {
			p.unblock(w)
		}
	}
}

// Shutdown refuses new tasks, those of blocked submitters too, and lets the
// accepted ones finish. It does not wait. Running tasks may still submit nested work.
func (p *Pool) Shutdown() { p.shutdown(nil) }

// shutdown is Shutdown that also drops the tasks that unwanted, if not nil, picks under both locks.
func (p *Pool) shutdown(unwanted func() []*task) {
	var tasks []*task
	p.lock()
	if p.advanceTo(ctl.Shutdown) && unwanted != nil {
		tasks = unwanted()
	}
	for _, t := range tasks {
		p.withdraw(t)
		p.doom(t, errStopped)
	}
	p.unlock()
	p.concludeAll(tasks)
}

// advanceTo moves to Shutdown or Stop, and reports whether that was a change. It needs both locks.
func (p *Pool) advanceTo(s ctl.State) bool {
	if !p.ctl.Advance(s) {
		return false
	}
	for !p.blocked.Empty() {
		p.unblock(p.blocked.Front())
	}
	p.resume()
	p.endStream()
	return true
}

// ShutdownNow refuses new tasks, cancels the contexts of the running ones with
// the cause [ErrShutdown], and hands back those that have not started: the queue
// in run order, then each line in its order. Those count as dropped, and their
// futures have resolved; [Task.Run] can still run them. It does not wait.
func (p *Pool) ShutdownNow() []Task { return p.stopNow(true) }

func (p *Pool) stopNow(handBack bool) (handles []Task) {
	var tasks []*task
	take := func(t *task) {
		p.doom(t, errStopped)
		tasks = append(tasks, t)
		if t.handedBack = handBack; handBack {
			handles = append(handles, t.handle())
		}
	}
	p.lock()
	p.advanceTo(ctl.Stop)
	p.src.hasten()
	for e, ok := p.src.pop(); ok; e, ok = p.src.pop() {
		p.dequeued++
		take(p.recordOf(e))
	}
	for !p.lines.Empty() {
		t := p.lines.Front().waiting.Front()
		p.leaveLine(t)
		take(t)
	}
	var interrupts []func()
	for t := range p.guests.All() {
		interrupts = append(interrupts, t.interrupter(byShutdown))
	}
	for w := range p.workers.All() {
		interrupts = append(interrupts, w.job.Ref.interrupter(byShutdown))
	}
	p.unlock()

	for _, interrupt := range interrupts {
		interrupt()
	}
	p.cancel(ErrShutdown)
	p.concludeAll(tasks)
	return handles
}

// Close is [Pool.Shutdown], and then waits for termination. It always returns
// nil. A task or a callback must not call it: it would wait for itself.
func (p *Pool) Close() error {
	p.Shutdown()
	return p.AwaitTermination(context.Background())
}

// Stop is [Pool.Close] until ctx ends. Then it drops the queue with
// [ErrShutdown], cancels the running tasks' contexts, and returns ctx's error
// without waiting for them.
func (p *Pool) Stop(ctx context.Context) error { return p.stop(ctx, p.Shutdown) }

func (p *Pool) stop(ctx context.Context, shutdown func()) error {
	if ctx == nil {
		return errNilContext
	}
	shutdown()
	err := p.AwaitTermination(ctx)
	if err != nil {
		p.stopNow(false)
	}
	return err
}

// AwaitTermination waits until the pool has terminated, or returns ctx's error.
// Terminated means that no task or hook is running and every future has resolved.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	select {
	case <-p.terminated:
	case <-ctx.Done():
		if p.State() != StateTerminated {
			return ctx.Err()
		}
	}
	return nil
}

// AwaitIdle waits for a moment at which no task is queued or running, or returns
// ctx's error. The pool stays open.
func (p *Pool) AwaitIdle(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	w := p.getWaiter()
	p.lock()
	w.join(&p.idlers)
	p.unlock()
	if p.doze(w, ctx.Done(), forever) {
		return nil
	}
	return ctx.Err()
}

// pending returns the number of accepted tasks that have not finished. It needs both locks.
func (p *Pool) pending() int {
	n := p.accepted
	for _, ended := range p.ended {
		n -= ended
	}
	return int(n)
}

// windDown is the part of settle for an empty source.
func (p *Pool) windDown() {
	if p.ctl.Load().State() != ctl.Running {
		p.wakeWorkers() // to retire
	}
	if p.pending() > 0 || p.series > 0 {
		return
	}
	p.wakeAll(&p.idlers)
	if p.holds == 0 && p.ctl.Tidy() {
		p.later = append(p.later, p.terminate)
	}
}

func (p *Pool) terminate() {
	defer func() {
		p.cancel(ErrShutdown)
		p.ctl.Advance(ctl.Terminated)
		close(p.terminated)
	}()
	p.callHooks(nil, func(h *Hooks) { callIfSet(h.Terminated) })
}

// dropHold undoes holds++.
func (p *Pool) dropHold() {
	p.lock()
	p.holds--
	p.unlock()
}
