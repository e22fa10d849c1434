package executor

import (
	"math"
	"time"

	"github.com/executor/executor/internal/list"
)

// forever is the timeout that needs no timer.
const forever = time.Duration(math.MaxInt64)

// waiter is the one way in which a goroutine waits for a pool: a worker for a
// task, a submitter for room, a caller for a result.
//
// The goroutine joins a list under that list's lock, unlocks, and sleeps.
// Whoever takes it off the list owes it exactly one signal, and sends that after
// unlocking. A goroutine that stops sleeping for another reason locks again: if
// it is still on the list it leaves, and if not it collects the signal that is
// on its way. So the channel is empty whenever a wait begins.
type waiter struct {
	ch     chan struct{} // immutable; buffered, so a signal never blocks
	worker *worker       // immutable: whose it is, or nil
	timer  *time.Timer   // the sleeping goroutine's; stopped between sleeps

	// Guarded by the lock of the list that it is in.
	in     *waitList
	node   list.Node[waiter] // its place in that list
	also   list.Node[waiter] // its place in Pool.blocked, or in alsoIn
	alsoIn *waitList         // a second list that can wake a lender
	lends  bool              // a nested wait: new work for it is reason to wake it
	closes bool              // no goroutine: ch is a future's Done channel
	req    request           // a blocked submitter's

	nextWakeup *waiter // the chain of Pool.wakeups; its waker's
}

type waitList = list.List[waiter]

func newWaiter() *waiter { return &waiter{ch: make(chan struct{}, 1)} }

func (p *Pool) getWaiter() *waiter  { return p.waiters.Get().(*waiter) }
func (p *Pool) putWaiter(w *waiter) { p.waiters.Put(w) }

func (w *waiter) waiting() bool { return w.in != nil }

func (w *waiter) join(l *waitList) {
	w.in = l
	l.Push(&w.node, w)
}

func (w *waiter) leave() {
	w.in.Remove(&w.node)
	w.in = nil
	if w.alsoIn != nil {
		w.alsoIn.Remove(&w.also)
		w.alsoIn = nil
	}
}

func (w *waiter) signal() { w.ch <- struct{}{} }

// sleep reports true once it has the signal, and false if a or b is closed or the timeout passes first.
func (w *waiter) sleep(a, b <-chan struct{}, timeout time.Duration) (signalled bool) {
	if a == nil && b == nil && timeout == forever {
		<-w.ch
		return true
	}
	var expired <-chan time.Time
	if timeout != forever {
		if w.timer == nil {
			w.timer = time.NewTimer(timeout)
		} else {
			w.timer.Reset(timeout)
		}
		defer w.timer.Stop()
		expired = w.timer.C
	}
	select {
	case <-w.ch:
		return true
	case <-a:
	case <-b:
	case <-expired:
	}
	return false
}

// doze sleeps on a waiter from getWaiter that has joined a list guarded by mu,
// and then gives the waiter back. It is called with no lock.
func (p *Pool) doze(w *waiter, done <-chan struct{}, timeout time.Duration) (signalled bool) {
	if signalled = w.sleep(done, nil, timeout); !signalled {
		p.mu.Lock()
		if signalled = !w.waiting(); !signalled {
			w.leave()
		}
		p.mu.Unlock()
		if signalled {
			w.sleep(nil, nil, forever)
		}
	}
	w.lends = false
	p.putWaiter(w)
	return signalled
}

// wake takes w off its lists, and has it signalled when mu is released.
func (p *Pool) wake(w *waiter) {
	w.leave()
	if w.closes {
		close(w.ch) // at once, so that Done never lags behind State or AwaitIdle
		return
	}
	w.nextWakeup, p.wakeups = p.wakeups, w
}

func (p *Pool) wakeAll(l *waitList) {
	for !l.Empty() {
		p.wake(l.Front())
	}
}
