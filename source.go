package executor

import (
	"time"

	"github.com/executor/executor/internal/fifo"
	"github.com/executor/executor/internal/list"
)

// entry is a task as a source holds it: a record, or in a FIFO queue a bare function.
type entry = fifo.Item[task]

// source is where workers get their tasks: one of the queue orders, or the
// delay heap. Its methods need both locks.
type source interface {
	push(entry)
	// pop removes the next task, if one may start now.
	pop() (entry, bool)
	// remove takes out a task that the source holds.
	remove(*task)
	// evict removes the task that DiscardOldest drops for newcomer, unless that is newcomer itself.
	evict(newcomer *task) (entry, bool)
	// hasten lets every task start now, in the order in which they would have.
	hasten()

	// delay returns how long to wait before asking again whether t may start: 0 if it may.
	delay(t *task) time.Duration
	// demand returns how many free workers that many queued tasks call for.
	demand(queued int) int
	// summon returns the parked worker to wake, or nil. top parked last.
	summon(top *waiter) *waiter
	// parking is told that a worker parks, and returns for how long at most.
	parking(*waiter) time.Duration
	// unparked is told that a worker is parked no longer.
	unparked(*waiter)
}

func (p *Pool) newSource() source {
	if p.kind == scheduledPool {
		return newDelayQueue(p)
	}
	if p.queue != nil {
		switch p.queue.kind {
		case lifoQueue:
			return new(lifoSource)
		case priorityQueue:
			return newPrioritySource()
		case customQueue:
			return &customSource{pool: p, order: p.queue.order}
		}
	}
	return newFIFOSource(p)
}

// alwaysDue is the part of a source whose tasks may all start at once.
type alwaysDue struct{}

func (alwaysDue) hasten()                       {}
func (alwaysDue) delay(*task) time.Duration     { return 0 }
func (alwaysDue) demand(queued int) int         { return queued }
func (alwaysDue) summon(top *waiter) *waiter    { return top }
func (alwaysDue) parking(*waiter) time.Duration { return forever }
func (alwaysDue) unparked(*waiter)              {}

// fifoSource is the slow paths' view of Pool.fifo.
type fifoSource struct {
	alwaysDue
	pool *Pool
}

func newFIFOSource(p *Pool) *fifoSource {
	p.fifo.Init(func(slot *entry) { slot.Ref.slot = slot })
	return &fifoSource{pool: p}
}

func (s *fifoSource) push(e entry) {
	if slot := s.pool.fifo.Push(e); e.Ref != nil {
		e.Ref.slot = slot
	}
}

func (s *fifoSource) pop() (entry, bool) {
	s.pool.fifo.Refresh()
	return s.pool.fifo.Pop()
}

func (s *fifoSource) remove(t *task) {
	s.pool.endStream()
	s.pool.fifo.Remove(t.slot)
}

func (s *fifoSource) evict(*task) (e entry, ok bool) {
	s.pool.endStream()
	for slot := range s.pool.fifo.From(fifo.Mark[task]{}) {
		if e = *slot; !e.Ref.isExempt() {
			s.pool.fifo.Remove(slot)
			return e, true
		}
	}
	return entry{}, false
}

// taskList is a list of tasks through their place in an order.
type taskList struct{ list.List[task] }

func (l *taskList) add(t *task)    { l.Push(&t.x.inOrder, t) }
func (l *taskList) remove(t *task) { l.Remove(&t.x.inOrder) }

// take removes t, which may be nil, and returns it as a source does.
func (l *taskList) take(t *task) (entry, bool) {
	if t == nil {
		return entry{}, false
	}
	l.remove(t)
	return entry{Ref: t}, true
}

// oldestCounted returns the oldest task that counts against the capacity, or nil.
func (l *taskList) oldestCounted() *task {
	for t := range l.All() {
		if !t.isExempt() {
			return t
		}
	}
	return nil
}

type lifoSource struct {
	alwaysDue
	taskList
}

func (s *lifoSource) push(e entry)              { s.add(e.Ref) }
func (s *lifoSource) pop() (entry, bool)        { return s.take(s.Back()) }
func (s *lifoSource) evict(*task) (entry, bool) { return s.take(s.oldestCounted()) }
