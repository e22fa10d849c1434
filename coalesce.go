package executor

import "github.com/executor/executor/internal/list"

// Coalesce lets a task take the place of an earlier one, on a key or a bulkhead.
// If the key's latest task was also given Coalesce and is not running (it has not
// started, or is between attempts), the new task replaces it. It needs no room, and
// does not wait out the old task's back-off. So any number of requests during a run cause one more
// run, with the latest function. With [Retry], that is a Kubernetes-style work queue.
//
// The old task ends with [ErrDiscarded], which is not logged. If it has run, it
// counts as failed, and its error also matches that of its last attempt. A task
// with Coalesce that fails while a later one waits is not retried, and ends the same way.
func Coalesce() TaskOption {
	return func(o *taskOptions) error { o.coalesce = true; return nil }
}

func (tk *ticket) coalesces() bool { return tk.own && tk.task.x.coalesce }

// replaceable returns the ticket whose place a new task would take, or nil.
func (tk *ticket) replaceable() *ticket {
	b := tk.bulkhead
	if b.coalescingIsLatest && tk.coalesces() && b.coalescing.Back().task.stage() == stageWaiting {
		return b.coalescing.Back()
	}
	return nil
}

// superseded reports whether t has Coalesce, and a later such task waits at its key.
func superseded(t *task) bool {
	tk := firstTicket(t)
	if tk == nil || !tk.coalesces() {
		return false
	}
	later := tk.bulkhead.coalescing.Back()
	return later != tk && later.task.stage() == stageWaiting
}

// coalesceLocked notes the arrival of a new task, and has it take over all that a
// replaceable one holds. It reports whether that has given it a place to wait.
func (tk *ticket) coalesceLocked() (placed bool) {
	b, old := tk.bulkhead, tk.replaceable()
	if b.coalescingIsLatest = tk.coalesces(); b.coalescingIsLatest {
		b.contended, tk.inCoalescing = true, new(list.Node[ticket])
		b.coalescing.Push(tk.inCoalescing, tk)
	}
	if old == nil {
		return false
	}
	t, oldTask, p := tk.task, old.task, b.set.pool
	if b.serial() && old.returning && !old.hasSlot {
		// It passed the line on a lent slot. The new task has no such claim, and keeps the order.
		p.dropLocked(oldTask, errDiscarded)
		return false
	}
	heldAt := oldTask.heldAt()
	var to, from *ticket // at the line in which the old task waits, if it does
	for newer, older := tk, old; newer != nil; newer, older = newer.outer, older.outer {
		older.moveSlotLocked(newer)
		newer.returning, newer.fromLine = older.returning, older.fromLine
		if heldAt == gate(older) {
			to, from = newer, older
		}
	}
	switch {
	case heldAt == nil:
		t.x.passed = int32(len(t.x.gates))
		p.queue.replaceLocked(oldTask, t)
	case to != nil:
		to.bulkhead.line.Replace(&from.inLine, &to.inLine, to, to.rank())
		p.held.unholdLocked(oldTask)
		t.x.passed = int32(to.index)
		p.held.holdLocked(t, false)
	default: // between attempts
		p.withdrawLocked(oldTask)
	}
	p.abandonLocked(oldTask, errDiscarded)
	return heldAt == nil || to != nil
}

func (tk *ticket) stopCoalescingLocked() {
	b := tk.bulkhead
	b.coalescingIsLatest = b.coalescingIsLatest && b.coalescing.Back() != tk
	b.coalescing.Remove(tk.inCoalescing)
	tk.inCoalescing = nil
}
