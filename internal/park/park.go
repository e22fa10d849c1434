// Package park is the one way in which a goroutine waits for a pool: a worker
// for a task, a submitter for room, a caller for a result.
//
// The goroutine joins a List under that list's lock, unlocks, and sleeps. Whoever
// takes it off the list owes it exactly one signal, and sends that after
// unlocking. A goroutine that stops sleeping for another reason locks again: if
// it is still on the list it leaves, and if not it collects the signal that is
// on its way. So no signal is pending when a wait begins.
package park

import (
	"math"
	"time"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/probe"
)

// Forever is the timeout that needs no timer.
const Forever = time.Duration(math.MaxInt64)

// Waiter is a goroutine's means of sleeping. Call Init before use.
type Waiter struct {
	ch    chan struct{} // immutable; buffered, so a signal never blocks
	timer *time.Timer   // the sleeping goroutine's; stopped between sleeps

	in   *List // guarded by the lock of that list
	node list.Node[Waiter]
	next *Waiter // its place in a Wakeups; the waker's
}

// List holds sleeping goroutines, oldest first.
type List = list.List[Waiter]

// Init prepares w.
func (w *Waiter) Init() { w.ch = make(chan struct{}, 1) }

// Join puts w at the back of l.
func (w *Waiter) Join(l *List) {
	w.in = l
	l.Push(&w.node, w)
}

// Listed reports whether w is on a list.
func (w *Waiter) Listed() bool { return w.in != nil }

// Leave takes w off its list.
func (w *Waiter) Leave() {
	w.in.Remove(&w.node)
	w.in = nil
}

// Signal wakes w's goroutine.
func (w *Waiter) Signal() {
	probe.Step()
	w.ch <- struct{}{}
}

// Collect waits for the signal.
func (w *Waiter) Collect() { <-w.ch }

// Sleep reports true once it has the signal, and false if a or b is closed or the timeout passes first.
func (w *Waiter) Sleep(a, b <-chan struct{}, timeout time.Duration) (signalled bool) {
	if b == nil && timeout == Forever {
		if a == nil {
			<-w.ch
			return true
		}
		select {
		case <-w.ch:
			return true
		case <-a:
			return false
		}
	}
	var expired <-chan time.Time
	if timeout != Forever {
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

// Wakeups collects, under a lock, the waiters to signal once that is released. Its zero value is empty.
type Wakeups struct{ first *Waiter }

// Add adds a waiter that is on no list.
func (ws *Wakeups) Add(w *Waiter) { w.next, ws.first = ws.first, w }

// AddAll takes every waiter off l, and adds it.
func (ws *Wakeups) AddAll(l *List) {
	for w := l.Front(); w != nil; w = l.Front() {
		w.Leave()
		ws.Add(w)
	}
}

// Empty reports whether there is nobody to signal.
func (ws Wakeups) Empty() bool { return ws.first == nil }

// Signal signals them all.
func (ws Wakeups) Signal() {
	for w := ws.first; w != nil; {
		next := w.next
		w.next = nil
		w.Signal()
		w = next
	}
}
