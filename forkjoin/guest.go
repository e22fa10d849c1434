package forkjoin

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
)

// A guest is a short-lived worker that the pool does not count. It lets a goroutine
// run a nested Invoke, or a task of another call that it joins, since that
// goroutine's own worker, if it has one, is serving a different call.
//
// There can be any number of guests, so nothing looks at them all. A join needs
// only those of its own call, which the call lists. An idle worker needs only one
// that has a task to steal, which it gets from the pool's guestQueue.

// runAsGuest runs t, if it can claim it, and what t forks, on the calling
// goroutine. It takes over the caller's reference to t's call.
func runAsGuest(t *task) {
	c := t.call
	guest := newWorker(c.pool)
	guest.call, guest.isGuest = c, true
	c.editGuests(func(all []*Worker) []*Worker { return append(all, guest) })
	defer func() {
		if guest.deque.Len() > 0 { // Goexit
			retryOnGoexit(guest.runOwnTasks)
		}
		c.pool.guests.remove(guest)
		c.editGuests(func(all []*Worker) []*Worker {
			return slices.DeleteFunc(all, func(w *Worker) bool { return w == guest })
		})
		guest.releaseCall()
	}()
	if t.claim() {
		guest.run(t)
		guest.runOwnTasks()
	}
}

// editGuests replaces c's list of guests with what edit makes of a copy.
func (c *call) editGuests(edit func([]*Worker) []*Worker) {
	for {
		old := c.guests.Load()
		if all := edit(slices.Clone(listed(old))); c.guests.CompareAndSwap(old, &all) {
			return
		}
	}
}

// A guestQueue holds every guest whose deque has tasks, and some whose deque has emptied.
//
// A guest pushes a task and then reads its inQueue flag. withTasks clears the flag
// and then reads the deque. So the guest either stays in the queue or adds itself again.
type guestQueue struct {
	mu     sync.Mutex
	guests list.List[Worker] // guarded by mu
	len    atomic.Int64      // written under mu
}

// add is called by a guest that has pushed a task on its empty deque.
func (q *guestQueue) add(guest *Worker) {
	if guest.inQueue.Load() {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !guest.node.Linked() {
		q.guests.Push(&guest.node, guest)
		q.len.Add(1)
		guest.inQueue.Store(true)
	}
}

// remove forgets a guest that has finished.
func (q *guestQueue) remove(guest *Worker) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if guest.node.Linked() {
		q.removeLocked(guest)
	}
}

func (q *guestQueue) removeLocked(guest *Worker) {
	q.guests.Remove(&guest.node)
	q.len.Add(-1)
}

// withTasks returns a guest whose deque has a task, or nil. It removes the others that it meets.
func (q *guestQueue) withTasks() *Worker {
	if q.len.Load() == 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for guest := q.guests.Front(); guest != nil; guest = q.guests.Front() {
		guest.inQueue.Store(false)
		if guest.deque.Oldest().Item != nil {
			guest.inQueue.Store(true)
			return guest
		}
		q.removeLocked(guest)
	}
	return nil
}
