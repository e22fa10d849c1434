package executor

import "fmt"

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

// customSource keeps its own list of what a user's Order holds, so that a faulty one loses nothing.
type customSource struct {
	alwaysDue
	pool  *Pool
	order Order // nil once it has failed
	held  taskList
}

// ask calls the order, unless it has failed.
func (s *customSource) ask(call func()) {
	if s.order != nil {
		if err := catch(call); err != nil {
			s.fail(err)
		}
	}
}

func (s *customSource) fail(err error) {
	p, order := s.pool, s.order
	s.order = nil
	p.holds++
	go func() { // whoever holds the locks may be halfway through starting a task
		defer p.dropHold()
		p.alert(nil, fmt.Errorf("executor: the queue is FIFO from now on, because its order %T failed: %w", order, err))
	}()
}

func (s *customSource) push(e entry) {
	s.held.add(e.Ref)
	s.ask(func() { s.order.Push(e.Ref.handle()) })
}

func (s *customSource) remove(t *task) {
	s.held.remove(t)
	s.ask(func() { s.order.Remove(t.handle()) })
}

func (s *customSource) pop() (entry, bool) {
	if s.held.Empty() {
		return entry{}, false
	}
	var next Task
	s.ask(func() { next = s.order.Pop() })
	if s.order != nil {
		if t := next.t; t != nil && t.pool == s.pool && next.current() && t.x.inOrder.Linked() {
			return s.held.take(t)
		}
		s.fail(invalid("Pop returned a task (named %q) that is not in the queue; return each pushed task once", next.Name()))
	}
	return s.held.take(s.held.Front())
}

func (s *customSource) evict(*task) (entry, bool) {
	var spared []entry
	e, ok := s.pop()
	for ; e.Ref.isExempt(); e, ok = s.pop() {
		spared = append(spared, e)
	}
	for _, e := range spared {
		s.push(e)
	}
	return e, ok
}
