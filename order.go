package executor

import (
	"fmt"

	"github.com/executor/executor/internal/guard"
	"github.com/executor/executor/internal/probe"
)

// Order decides which queued task runs next; see [NewCustomQueue]. Its methods
// are called under the queue's lock, so it needs none of its own. They must be
// quick, must return, and must not call the pool.
//
// If a method panics, or Pop returns a task that is not in the queue, the error
// handler is told and the queue carries on in FIFO order. No task is lost.
type Order interface {
	// Push adds a task.
	Push(Task)
	// Pop removes and returns the task to run next. It is called only while the order holds one.
	Pop() Task
	// Remove takes out a task that the order holds and that leaves early.
	Remove(Task)
}

// maxPushedBack is how many tasks that cannot be evicted one eviction gives back to an Order.
const maxPushedBack = 16

// customSource keeps its own list of what a user's Order holds, so that a faulty one loses nothing.
type customSource struct {
	listSource
	pool  *Pool
	order Order // nil once it has failed

	// ahead holds tasks that the order has popped, and that are the next to run.
	// Without it, each eviction would pop and push all that cannot be evicted.
	ahead   listSource
	isAhead map[*task]bool
}

// ask calls the order, unless it has failed.
func (s *customSource) ask(call func()) {
	if s.order != nil {
		if caught := guard.Catch(call); caught != nil {
			s.fail(panicError(caught))
		}
	}
}

func (s *customSource) fail(err error) {
	p, order := s.pool, s.order
	s.order = nil
	p.life.holds++
	go func() { // whoever holds the locks may be halfway through starting a task
		defer p.life.dropHold()
		p.alertError(nil, fmt.Errorf("executor: the queue is FIFO from now on, because its order %T failed: %w", order, err))
	}()
}

func (s *customSource) len() int       { return s.listSource.len() + s.ahead.len() }
func (s *customSource) tasks() []*task { return append(s.listSource.tasks(), s.ahead.tasks()...) }

func (s *customSource) push(t *task, counted bool) {
	s.listSource.push(t, counted)
	s.ask(func() { s.order.Push(t.handle()) })
}

func (s *customSource) remove(t *task) {
	if s.isAhead[t] {
		s.ahead.remove(t)
		if delete(s.isAhead, t); len(s.isAhead) == 0 {
			s.isAhead = nil
		}
		return
	}
	s.listSource.remove(t)
	s.ask(func() { s.order.Remove(t.handle()) })
}

func (s *customSource) replace(old, t *task) {
	s.remove(old)
	s.push(t, !t.isUncounted())
}

func (s *customSource) pop() (*task, *notRunError) {
	if t := s.ahead.queue.First(); t != nil {
		s.remove(t)
		return t, nil
	}
	return s.popFromOrder(), nil
}

func (s *customSource) popFromOrder() *task {
	probe.Step()
	if s.queue.Len() == 0 {
		return nil
	}
	var next Task
	s.ask(func() { next = s.order.Pop() })
	if s.order != nil {
		if s.orderHolds(next) {
			return s.take(next.t)
		}
		s.fail(invalid("Pop returned a task (named %q) that is not in the queue; return each pushed task once", next.Name()))
	}
	return s.take(s.queue.First())
}

func (s *customSource) orderHolds(h Task) bool {
	t := h.t
	return t != nil && t.pool == s.pool && h.ownsRecord() && t.stage() == stageWaiting &&
		t.links != nil && t.links.inOrder.Linked() && !t.isHeld() && !s.isAhead[t]
}

func (s *customSource) evict(*task) *task {
	var spared []*task
	victim := s.popFromOrder()
	for ; victim.isUncounted(); victim = s.popFromOrder() {
		spared = append(spared, victim)
	}
	for _, t := range spared {
		if len(spared) <= maxPushedBack {
			s.push(t, false)
			continue
		}
		if s.ahead.push(t, false); s.isAhead == nil {
			s.isAhead = map[*task]bool{}
		}
		s.isAhead[t] = true
	}
	return victim
}
