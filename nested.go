package executor

import (
	"context"
	"time"
)

// Lending a worker.
//
// A nested wait would hold a worker that the awaited task may need, so it runs
// that task itself. When it cannot do so yet, it sleeps on its goal's list like
// any other wait, and on a second list for whatever stands in the way:
//
//	the task is in a line with no slot to be had   line.lenders, woken when a slot passes on
//	the pool is paused, or the worker is lent      Pool.lenders, woken by Resume and a loan's end
//	the task is not due                            a timer
//
// A goal that gains a task to run, such as a batch that grows, nudges its
// waiters. Every wake-up only means "look again".

// goal is what a caller waits for. Its methods need mu.
type goal interface {
	reached() bool
	// unstarted returns a waiting task that the goal depends on, or nil. Only nested waits ask.
	unstarted() *task
	// waitList returns the list that is woken when the goal may have been reached.
	waitList() *waitList
}

// await reports true if g has been reached. If not, it runs one task for g, or
// sleeps until there is news or done is closed, and reports false.
func (p *Pool) await(ctx context.Context, done <-chan struct{}, g goal) bool {
	host := p.hostOf(ctx)
	p.mu.Lock()
	if g.reached() {
		p.release()
		return true
	}
	var also *waitList
	timeout := forever
	if host != nil {
		if host.returned() {
			p.release()
			return false
		}
		p.put.Lock()
		p.endStream()
		if t := g.unstarted(); t != nil {
			if t, also, timeout = p.borrower(host, t); t != nil {
				p.lend(host, t)
				return false
			}
		}
		p.settle()
		p.put.Unlock()
	}
	w := p.getWaiter()
	w.join(g.waitList())
	if w.lends, w.alsoIn = host != nil, also; also != nil {
		also.Push(&w.also, w)
	}
	p.release()
	p.doze(w, done, timeout)
	return false
}

// borrower returns the task to run on host's worker for the sake of t. If there
// is none, it returns what to wait on. It needs both locks.
func (p *Pool) borrower(host *runContext, t *task) (*task, *waitList, time.Duration) {
	if p.paused || host.lent {
		return nil, &p.lenders, forever
	}
	if d := p.src.delay(t); d > 0 {
		return nil, nil, d
	}
	if t.inLine() && host.slotHolder(t.x.line) == nil {
		return t.x.line.ready.Front(), &t.x.line.lenders, forever
	}
	return t, nil, forever
}

// slotHolder returns the task, or the one that lent it the worker, that holds a slot of ln, or nil. It needs mu.
func (c *runContext) slotHolder(ln *line) *task {
	for ; c != nil && c.frame != nil; c = c.frame.lender {
		if t := c.frame.task; t.x != nil && t.x.line == ln {
			return t
		}
	}
	return nil
}

// lend runs t on host's worker. It is called with both locks, and releases them.
func (p *Pool) lend(host *runContext, t *task) {
	p.withdraw(t)
	if t.inLine() {
		shareSlot(host.slotHolder(t.x.line), t)
	}
	w := host.frame.worker
	p.startGuest(t, host)
	host.lent = true
	if w != nil {
		w.tasks++
	}
	p.unlock()
	defer func() {
		p.lock()
		p.finish(t)
		host.lent = false
		if w != nil {
			w.drop()
		}
		p.wakeAll(&p.lenders)
		p.unlock()
	}()
	p.perform(t)
}

// awaitLoans holds a worker back while a goroutine that its last task left
// behind still runs a task on it. It needs both locks, and releases them meanwhile.
func (w *worker) awaitLoans() {
	for p := w.pool; w.tasks > 0; p.lock() {
		w.waiter.join(&p.lenders)
		p.unlock()
		w.waiter.sleep(nil, nil, forever)
	}
}

// nudge wakes the nested waits among a goal's waiters. It needs mu.
func (p *Pool) nudge(waiters *waitList) {
	for w := range waiters.All() {
		if w.lends {
			p.wake(w)
		}
	}
}
