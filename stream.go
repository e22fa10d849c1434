package executor

import (
	"context"
	"reflect"

	"github.com/executor/executor/internal/fifo"
)

// stream lets the tasks of one watch enter a FIFO queue on the fast path, under
// put alone. They point to the watch, but are not in its list, nor counted in
// its batch. Most start without anyone needing more. Whoever does need more, or
// takes a task out of turn, first calls endStream to catch up on the bookkeeping.
//
// A task with the stream's very context, and no options or future, is queued as
// its function alone. It gets a record from the worker that starts it, or from endStream.
type stream struct {
	ctx   context.Context // guarded by both; nil if == might panic on it
	watch *watch          // guarded by both; nil if there is no stream
	added int             // guarded by put: tasks that took the fast path since count
	seats int             // guarded by put: how high added may go, for a batch with a limit
	from  fifo.Mark[task] // guarded by both: where the stream began
}

// add makes r's task part of the stream, and reports true, if it has the stream's watch. It needs put.
func (s *stream) add(r *request) bool {
	w := s.watch
	if w == nil || w.batch != r.batch || r.batch == nil && w.done != r.done || s.added == s.seats || closed(w.done) {
		return false
	}
	if r.Ref != nil {
		r.Ref.watch = w
	} else if r.batch == nil && r.ctx != s.ctx {
		return false
	}
	s.added++
	return true
}

// count brings the stream's batch, if any, up to date, and renews the seats. It needs both locks.
func (s *stream) count() {
	if s.watch == nil {
		return
	}
	s.seats = Unbounded
	if b := s.watch.batch; b != nil {
		b.inFlight += s.added
		if b.limit > 0 {
			s.seats = max(0, b.limit-b.inFlight) // none while a submitter waits for one
		}
	}
	s.added = 0
}

// fill makes t the record of a task that the stream queued without one.
func (s *stream) fill(t *task, p *Pool, fn func(context.Context) error) entry {
	t.pool, t.ctx, t.body, t.watch, t.awaited = p, s.ctx, errorFunc(fn), s.watch, s.watch.batch != nil
	return entry{Ref: t}
}

// beginStream makes t's watch the stream's, if it has had a task before and may have more. It needs both locks.
func (p *Pool) beginStream(t *task) {
	w := t.watch
	if b := w.batch; !w.shared || closed(w.done) || b != nil && !b.waiters.Empty() {
		return
	}
	w.refs++
	p.endStream()
	p.stream = stream{watch: w, from: p.fifo.Back()}
	if reflect.TypeOf(t.ctx).Kind() == reflect.Pointer {
		p.stream.ctx = t.ctx
	}
}

// endStream needs both locks.
func (p *Pool) endStream() {
	p.streamOver = false
	if p.stream.watch == nil {
		return
	}
	p.stream.count()
	s := p.stream
	p.stream = stream{}
	for slot := range p.fifo.From(s.from) {
		if slot.Call != nil {
			*slot = s.fill(new(task), p, slot.Call)
			slot.Ref.slot = slot
		}
		if t := slot.Ref; t != nil && t.watch == s.watch && t.node == nil {
			s.watch.add(t)
		}
	}
	p.unwatch(s.watch)
}
