package executor

import (
	"time"

	"github.com/executor/executor/internal/order"
	"github.com/executor/executor/internal/park"
)

// source is an order, other than FIFO, of the tasks that may start. Its methods
// are called with takeMu, and with putMu too unless it has an inbox.
type source interface {
	len() int
	// push adds a task. One that is not counted takes no room, and is never evicted or displaced.
	push(t *task, counted bool)
	// pop removes the next task, if one may start now. With a reason, the task is dropped and not run.
	pop() (t *task, reason *notRunError)
	// remove takes out a task that leaves early.
	remove(t *task)
	// expired is told, before remove, that the task leaves because its context or its MaxWait has ended.
	expired(t *task)
	// replace puts t in the place of old, as far as the order allows.
	replace(old, t *task)
	// evict removes the task that DiscardOldest drops for newcomer. It returns nil if that is newcomer itself.
	evict(newcomer *task) *task
	// displace may remove a task to make room for one that would get ErrFull.
	displace() (t *task, reason *notRunError)
	// makeAllDue lets pop return every task now, in the order in which they would have run.
	makeAllDue()
	// tasks returns all the tasks, in any order.
	tasks() []*task

	// The remaining methods are called only if the source delays tasks.

	// delay returns how long to wait before asking again whether t may start: 0 if it may.
	delay(t *task) time.Duration
	// workerToWake returns the parked worker that the queued tasks need, or nil. top parked last.
	workerToWake(top *worker) *worker
	// parking is told that a worker parks, and returns for how long at most.
	parking(w *worker) time.Duration
	// unparked is told that a worker is parked no longer.
	unparked(w *worker)
}

// sourceTraits is what a source needs of the pool.
type sourceTraits struct {
	inbox      bool // a task may wait in the FIFO until the next holder of both locks pushes it
	stamps     bool // every task needs the time of its submit
	delays     bool // a task may not be due yet
	priorities bool // it serves tasks by priority, and so should a line
}

// newSource returns the pool's source, or nil for a FIFO queue.
func (p *Pool) newSource() (source, sourceTraits) {
	if p.kind == scheduledPool {
		return newDelayQueue(p), sourceTraits{stamps: true, delays: true}
	}
	if q := p.givenQueue; q != nil {
		switch q.kind {
		case lifoQueue:
			return new(lifoSource), sourceTraits{inbox: true}
		case priorityQueue:
			return new(prioritySource), sourceTraits{inbox: true, priorities: true}
		case sheddingQueue:
			return newSheddingSource(p), sourceTraits{inbox: true, stamps: true}
		case customQueue:
			return &customSource{pool: p, order: q.order}, sourceTraits{}
		}
	}
	return nil, sourceTraits{}
}

// listSource is a source that serves the oldest task first, and delays none.
// Other sources embed it, and override what they need.
type listSource struct{ queue order.Queue[task] }

func (s *listSource) len() int                        { return s.queue.Len() }
func (s *listSource) pop() (*task, *notRunError)      { return s.take(s.queue.First()), nil }
func (s *listSource) remove(t *task)                  { s.take(t) }
func (s *listSource) expired(*task)                   {}
func (s *listSource) evict(*task) *task               { return s.take(s.queue.Victim()) }
func (s *listSource) displace() (*task, *notRunError) { return nil, nil }
func (s *listSource) makeAllDue()                     {}
func (s *listSource) tasks() []*task                  { return s.queue.Values() }
func (s *listSource) delay(*task) time.Duration       { return 0 }
func (s *listSource) workerToWake(w *worker) *worker  { return w }
func (s *listSource) parking(*worker) time.Duration   { return park.Forever }
func (s *listSource) unparked(*worker)                {}

func (s *listSource) push(t *task, counted bool) {
	s.queue.Push(&t.linksLocked().inOrder, t, 0, counted)
}

func (s *listSource) replace(old, t *task) {
	s.queue.Replace(&old.links.inOrder, &t.linksLocked().inOrder, t, 0)
}

// take removes t, which may be nil, and returns it.
func (s *listSource) take(t *task) *task {
	if t != nil {
		s.queue.Remove(&t.links.inOrder)
	}
	return t
}

type lifoSource struct{ listSource }

func (s *lifoSource) pop() (*task, *notRunError) { return s.take(s.queue.Newest()), nil }

type prioritySource struct{ listSource }

func (t *task) priority() int { return Task{t: t}.Priority() }

func (s *prioritySource) push(t *task, counted bool) {
	s.queue.Push(&t.linksLocked().inOrder, t, t.priority(), counted)
}

func (s *prioritySource) replace(old, t *task) {
	s.queue.Replace(&old.links.inOrder, &t.linksLocked().inOrder, t, t.priority())
}

func (s *prioritySource) evict(newcomer *task) *task {
	victim := s.queue.Victim()
	if victim == nil || newcomer.priority() < victim.priority() {
		return nil
	}
	return s.take(victim)
}
