package executor

import "github.com/executor/executor/internal/bucket"

// How a nested wait gets a task through a line. In order of preference:
//
//   - If a task that shares the worker holds a slot of the line, it lends that too.
//   - In a line with Running 1, the wait runs the slot's holder, if that has not started.
//   - In a wider line, the task takes the slot of a holder that has not started.
//
// A task moves only when it can start at once. Otherwise two waits could take a
// slot from each other for ever, or a lent slot could be used after its lender has gone on.

// lentSlots finds the slot holders among the tasks that share a worker, without a
// walk over them all. For each bulkhead it has a stack, the innermost holder on top.
type lentSlots map[*bulkhead][]lentSlot

type lentSlot struct {
	loan   *loan
	ticket *ticket // valid while the loan lasts
}

func (s *lentSlots) add(l *loan) {
	for tk := firstTicket(l.task); tk != nil; tk = tk.outer {
		if *s == nil {
			*s = lentSlots{}
		}
		(*s)[tk.bulkhead] = append((*s)[tk.bulkhead], lentSlot{l, tk})
	}
}

// remove is told that l has ended. Loans need not end in order, so it may leave l's entries for later.
func (s lentSlots) remove(l *loan) {
	for tk := firstTicket(l.task); tk != nil; tk = tk.outer {
		stack := s[tk.bulkhead]
		for len(stack) > 0 && !stack[len(stack)-1].loan.node.Linked() {
			stack[len(stack)-1], stack = lentSlot{}, stack[:len(stack)-1]
		}
		if s[tk.bulkhead] = stack; len(stack) == 0 {
			delete(s, tk.bulkhead)
		}
	}
}

// holder returns the ticket whose slot of b can be lent, or nil.
func (s lentSlots) holder(b *bulkhead) *ticket {
	if stack := s[b]; len(stack) > 0 && stack[len(stack)-1].ticket.hasSlot {
		return stack[len(stack)-1].ticket
	}
	return nil
}

func (tk *ticket) helpLocked(l *lead) *task {
	b := tk.bulkhead
	if b.visiting {
		return nil
	}
	b.visiting = true
	defer func() { b.visiting = false }()

	tk.followLocked(l)
	lender := l.loans.slots.holder(b)
	if lender != nil && tk.borrowLocked(lender, l) {
		return tk.task
	}
	if tk.hasSlot || b.ready.Empty() {
		return nil
	}
	if b.serial() {
		return l.findLocked(b.ready.Front().task)
	}
	// The newest holder loses least by going back, but the oldest has come furthest.
	holder := b.ready.Back()
	if holder.task.isHeld() && b.ready.Front().hasToken {
		holder = b.ready.Front()
	}
	if next := l.findLocked(holder.task); next != holder.task || !next.isHeld() && tk.outer.anySerial() {
		return next // in an outer line with Running 1, the holder is ahead
	}
	tk.takeSlotsLocked(holder)
	return tk.task
}

// anySerial reports whether this line or one further out has Running 1. tk may be nil.
func (tk *ticket) anySerial() bool {
	return tk != nil && (tk.bulkhead.serial() || tk.outer.anySerial())
}

// followLocked has the lead told when a slot of the ticket's bulkhead passes on.
func (tk *ticket) followLocked(l *lead) {
	for each := tk; each != nil; each = each.outer {
		if l.loans.slots.holder(each.bulkhead) != nil {
			l.follow(&tk.bulkhead.slotLenders, false)
			return
		}
	}
	l.follow(&tk.bulkhead.lenders, true)
}

// tokenHolder returns a ticket that has reserved a token of b, or nil.
func (b *bulkhead) tokenHolder() *ticket {
	if tk := b.ready.Back(); tk != nil && tk.hasToken {
		return tk
	}
	return nil
}

// borrowLocked takes the task through all its remaining gates on lender's slots, if it can have a token at each.
func (tk *ticket) borrowLocked(lender *ticket, l *lead) bool {
	for each := tk; each != nil; each = each.outer {
		if b := each.bulkhead; !b.hasToken() && b.tokenHolder() == nil {
			if at := b.bucket.NextToken(); at != bucket.Never {
				l.lookAgainAt(at)
			}
			l.follow(&b.slotLenders, false) // it has a rate, so it is contended
			return false
		}
	}
	tk.withdrawLocked()
	for each := tk; each != nil; each, lender = each.outer, lender.outer {
		if b := each.bulkhead; !b.hasToken() && b.tokenHolder() != nil {
			b.tokenHolder().demoteLocked()
		}
		if !each.hasSlot {
			if lender.sharers == nil {
				lender.sharers = new(1)
			}
			*lender.sharers++
			each.hasSlot, each.sharers = true, lender.sharers
		}
		each.acquireLocked()
	}
	tk.task.x.passed = int32(len(tk.task.x.gates))
	return true
}

// takeSlotsLocked takes the task through all its remaining gates on the slots of holder, whose task has passed them all.
func (tk *ticket) takeSlotsLocked(holder *ticket) {
	tk.task.pool.withdrawLocked(holder.task)
	tk.withdrawLocked()
	for to, from := tk, holder; to != nil; to, from = to.outer, from.outer {
		to.releaseLocked()
		from.moveSlotLocked(to)
	}
	tk.task.x.passed = int32(len(tk.task.x.gates))
	holder.returnToLineLocked()
}
