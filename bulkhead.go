package executor

import (
	"math"
	"time"

	"github.com/executor/executor/internal/bucket"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/order"
	"github.com/executor/executor/internal/probe"
	"github.com/executor/executor/internal/spare"
)

// bulkhead is the state of one key: a number of slots, a token bucket, and the
// line of accepted tasks that wait for a slot and a token. A task holds its slot
// from before it is queued until it has finished. A submitter that waits for room
// holds none, or a nested wait behind it in the line could wait for ever.
// All of it is guarded by takeMu, from the moment that its first task is accepted.
//
// With many keys, most bulkheads see one task and are forgotten, and their cost
// is in cache misses. So until one is contended, only the fields up to first are touched.
type bulkhead struct {
	set       *bulkheadSet                // immutable
	home      interface{ forgetLocked() } // immutable: told, under both locks, when it has no ticket and a full bucket
	limits    Limits
	ready     list.List[ticket] // the slot holders that are not running, oldest first
	running   int               // slots taken
	refs      int32             // its tickets
	contended bool              // there may be a rate, or a field after first may be in use
	unsettled bool
	visiting  bool // a nested wait is looking for a task to run here

	coalescingIsLatest bool // the last of coalescing is the latest task

	bucket bucket.Bucket
	first  ticket // in use if it has a task; further tickets come from the set
	alarm  *alarm // for the next token, or for being forgotten; nil until needed
	line   order.Queue[ticket]
	room   *waitingRoom // nil until a submitter needs it

	// Nested waits that wait for a slot to pass on. Those whose tasks hold a slot of
	// this bulkhead or of an outer one can do what the others cannot, so all of them are told.
	lenders, slotLenders followerList

	coalescing list.List[ticket] // of the unfinished tasks with Coalesce, oldest first
}

// bulkheadSet is what the bulkheads of a Keyed share.
type bulkheadSet struct {
	pool *Pool // immutable

	_ cacheGap

	totals  KeyStats            // guarded by takeMu; Running leaves out the slots that were taken under putMu alone
	tickets spare.Stock[ticket] // guarded by takeMu
}

// ticket is a task's gate at one bulkhead. It is guarded by takeMu.
type ticket struct {
	baseGate
	bulkhead *bulkhead
	outer    *ticket // at the bulkhead that contains this one, if any
	sharers  *int    // if its slot is lent or borrowed: how many tasks hold it
	inReady  list.Node[ticket]

	index     int16 // among the task's gates
	own       bool  // the task was submitted to this bulkhead, and not to one inside it
	hasSlot   bool
	hasToken  bool // it has passed, and has not started
	returning bool // it has been here before, so it goes to the head of the line
	fromLine  bool // it has waited in the line since it last started

	inLine       order.Node[ticket]
	inCoalescing *list.Node[ticket] // nil without Coalesce
}

// addTicketLocked makes b the next gate of t. If b is new, it needs only putMu.
func (b *bulkhead) addTicketLocked(t *task) *ticket {
	tk := &b.first
	if tk.task != nil {
		if tk = b.set.tickets.Get(); tk == nil {
			tk = new(ticket)
		}
	}
	t.addGate(tk)
	tk.task, tk.bulkhead, tk.index = t, b, int16(len(t.x.gates)-1)
	b.refs++
	return tk
}

// firstTicket returns t's ticket at the bulkhead to which it was submitted, or nil.
func firstTicket(t *task) *ticket {
	if t.x != nil {
		for _, g := range t.x.gates {
			if tk, ok := g.(*ticket); ok {
				return tk
			}
		}
	}
	return nil
}

func (b *bulkhead) stats() KeyStats {
	s := KeyStats{Running: b.running, Waiting: b.line.Len()}
	if b.room != nil {
		s.Blocked = b.room.len
	}
	return s
}

// now reads the clock only if there is a rate.
func (b *bulkhead) now() time.Duration {
	if !b.bucket.Limited() {
		return 0
	}
	return b.set.pool.now()
}

func (b *bulkhead) hasToken() bool { return !b.bucket.Limited() || b.bucket.NextToken() <= b.now() }
func (b *bulkhead) serial() bool   { return b.limits.Running == 1 }

func (tk *ticket) slotAvailable() bool {
	return tk.hasSlot || tk.bulkhead.running < tk.bulkhead.limits.Running
}

func (tk *ticket) mayPass() bool { return tk.slotAvailable() && tk.bulkhead.hasToken() }

// keepsSlot reports whether the task has kept a slot, here or further out, from its last attempt.
func (tk *ticket) keepsSlot() bool { return tk != nil && (tk.hasSlot || tk.outer.keepsSlot()) }

// rank returns the ticket's priority in the line.
func (tk *ticket) rank() int {
	b := tk.bulkhead
	byPriority := !b.serial() && b.set.pool.queue.traits.priorities
	switch {
	case tk.returning && (byPriority || tk.keepsSlot()):
		return math.MaxInt
	case byPriority:
		return tk.task.priority()
	}
	return 0
}

func (tk *ticket) checkLocked(firstIn *waitingRoom) verdict {
	b := tk.bulkhead
	if !b.contended && tk.slotAvailable() {
		return verdict{}
	}
	if b.contended = true; tk.replaceable() != nil {
		return verdict{needsNoRoom: true}
	}
	holds := b.line.Len() > 0 || !tk.mayPass() || !b.room.empty() && firstIn != b.room && b.bucket.Limited()
	if holds && b.room == nil {
		if p := b.set.pool; b.line.Counted() >= b.limits.Waiting || p.maxQueued != Unbounded {
			b.room = &waitingRoom{total: &b.set.totals.Blocked, occupancy: b.line.Len, onChange: b.changedLocked}
		}
	}
	return verdict{holds: holds, full: holds && b.line.Counted() >= b.limits.Waiting, room: b.room}
}

func (tk *ticket) enterLocked() bool {
	b, t := tk.bulkhead, tk.task
	if !tk.returning && tk.coalesceLocked() {
		return false
	}
	if (tk.returning || !b.contended || b.line.Len() == 0) && tk.mayPass() {
		tk.acquireLocked()
		return true
	}
	tk.joinLineLocked()
	t.pool.held.holdLocked(t, false)
	return false
}

// joinLineLocked puts the ticket in the line. In any line but its own, a task that has waited before takes no room.
func (tk *ticket) joinLineLocked() {
	b := tk.bulkhead
	counted := !tk.keepsSlot() && (tk.own || !tk.task.x.wasHeld)
	if tk.returning {
		b.line.PushFront(&tk.inLine, tk, tk.rank(), counted)
	} else {
		b.line.Push(&tk.inLine, tk, tk.rank(), counted)
	}
	tk.fromLine, b.contended = true, true
	b.set.totals.Waiting++
	b.changedLocked()
}

func (tk *ticket) leaveLineLocked() {
	tk.bulkhead.line.Remove(&tk.inLine)
	tk.bulkhead.set.totals.Waiting--
}

// acquireLocked gives the ticket a slot, unless it has one, and a token.
func (tk *ticket) acquireLocked() {
	if !tk.hasSlot {
		tk.bulkhead.set.totals.Running++
	}
	tk.acquire()
}

// acquire is the part of acquireLocked that touches only the ticket and its bulkhead.
func (tk *ticket) acquire() {
	b := tk.bulkhead
	if !tk.hasSlot {
		tk.hasSlot = true
		b.running++
	}
	if !tk.inReady.Linked() {
		b.ready.Push(&tk.inReady, tk)
	}
	tk.hasToken = true
	b.bucket.Reserve()
}

// endWaitLocked spends the token, or gives it back.
func (tk *ticket) endWaitLocked(starts bool) {
	b := tk.bulkhead
	wasReady := tk.inReady.Linked()
	if wasReady {
		b.ready.Remove(&tk.inReady)
	}
	if tk.hasToken && starts {
		b.bucket.Spend(b.now())
	} else if tk.hasToken {
		b.bucket.Return()
	}
	if tk.fromLine && starts {
		tk.fromLine = false
		b.room.countStart()
	}
	if wasReady && !starts {
		b.notifyLocked()
	}
	if tk.hasToken = false; b.contended && (b.bucket.Limited() || !b.room.empty()) {
		b.changedLocked()
	}
}

// releaseLocked gives back the token and the slot. A shared slot is free when the last of its holders lets go.
func (tk *ticket) releaseLocked() {
	b := tk.bulkhead
	if tk.inReady.Linked() || tk.hasToken {
		tk.endWaitLocked(false)
	}
	if tk.sharers != nil {
		*tk.sharers--
	}
	if tk.hasSlot && (tk.sharers == nil || *tk.sharers == 0) {
		b.running--
		b.set.totals.Running--
	}
	tk.hasSlot, tk.sharers = false, nil
	b.changedLocked()
}

// moveSlotLocked gives all that tk holds to another ticket of the same bulkhead, which holds nothing.
func (tk *ticket) moveSlotLocked(to *ticket) {
	to.hasSlot, to.hasToken, to.sharers = tk.hasSlot, tk.hasToken, tk.sharers
	tk.hasSlot, tk.hasToken, tk.sharers = false, false, nil
	if tk.inReady.Linked() {
		tk.bulkhead.ready.Replace(&tk.inReady, &to.inReady, to)
	}
}

// demoteLocked takes the slot from a holder that is not running. If it had passed, it goes back to the head of the line.
func (tk *ticket) demoteLocked() {
	if !tk.hasToken {
		tk.releaseLocked()
		return
	}
	tk.task.pool.withdrawLocked(tk.task)
	for each := tk; each != nil; each = each.outer {
		each.releaseLocked()
	}
	tk.returnToLineLocked()
}

// returnToLineLocked puts a task that has been withdrawn, and holds nothing from here outwards, at the head of the line.
func (tk *ticket) returnToLineLocked() {
	t := tk.task
	t.x.passed, tk.returning = int32(tk.index), true
	tk.joinLineLocked()
	t.pool.held.holdLocked(t, false)
}

func (tk *ticket) withdrawLocked() {
	tk.leaveLineLocked()
	tk.bulkhead.changedLocked()
}

func (tk *ticket) movedLocked() {
	if tk.hasSlot {
		tk.bulkhead.notifyLocked()
	}
}

func (b *bulkhead) notifyLocked() {
	if b.contended {
		b.lenders.notifyOneLocked()
		b.slotLenders.notifyAllLocked()
	}
}

// suspendLocked keeps the slot only where that keeps the order.
func (tk *ticket) suspendLocked() bool {
	b := tk.bulkhead
	if tk.returning = true; b.serial() && (tk.sharers == nil || *tk.sharers == 1) {
		b.ready.PushFront(&tk.inReady, tk)
		b.changedLocked() // a blocked submitter with Coalesce can take its place now
	} else {
		tk.releaseLocked()
	}
	return true
}

func (tk *ticket) leaveLocked() {
	b := tk.bulkhead
	if b.contended && tk.inCoalescing != nil {
		tk.stopCoalescingLocked()
	}
	b.refs--
	tk.releaseLocked()
	tk.task, tk.bulkhead, tk.outer, tk.own, tk.returning, tk.fromLine = nil, nil, nil, false, false, false
	if tk != &b.first {
		b.set.tickets.Put(tk)
	}
}

func (tk *ticket) headLocked() *task {
	if head := tk.bulkhead.line.First(); head != nil {
		return head.task
	}
	return nil
}

func (tk *ticket) evictLocked() *task {
	if victim := tk.bulkhead.line.Victim(); victim != nil && victim.rank() <= tk.rank() {
		return victim.task
	}
	return nil
}

// changedLocked sees to it that a free slot, token or place is handed on, and that an idle bulkhead is forgotten.
func (b *bulkhead) changedLocked() {
	switch {
	case b.unsettled:
	case b.contended && (b.line.Len() > 0 || !b.room.empty() || b.bucket.Limited() || b.alarm != nil):
		b.unsettled = true
		b.set.pool.settleLater(b)
	case b.refs == 0:
		b.unsettled = true
		b.set.pool.settleEventually(b)
	}
}

func (b *bulkhead) ringLocked() { b.changedLocked() }

func (b *bulkhead) settleLocked() {
	if !b.contended {
		if b.unsettled = false; b.refs == 0 {
			b.home.forgetLocked()
		}
		return
	}
	p := b.set.pool
	b.advanceLocked()
	b.unsettled = false
	var askedAt time.Duration // a token that falls due after this may have come too late for the submitters
	if !b.room.empty() {
		askedAt = b.now()
		b.room.admitLocked(p)
	}
	if b.unsettled {
		return // it will be settled again
	}
	wakeAt := bucket.Never
	switch head := b.line.First(); {
	case !b.bucket.Limited():
	case b.refs == 0:
		if full := b.bucket.FullAt(); full > b.now() && !p.terminating() {
			b.setAlarmLocked(full)
			return
		}
	case head != nil && head.slotAvailable():
		wakeAt = b.bucket.NextToken()
	case head == nil && !b.room.empty() && b.running < b.limits.Running && b.bucket.NextToken() > askedAt:
		wakeAt = b.bucket.NextToken()
	}
	if wakeAt != bucket.Never {
		b.setAlarmLocked(wakeAt)
		return
	}
	if b.alarm != nil {
		p.alarms.stopLocked(b.alarm)
		b.alarm = nil
	}
	if b.refs == 0 {
		b.home.forgetLocked()
	}
}

func (b *bulkhead) setAlarmLocked(at time.Duration) {
	if b.alarm == nil {
		b.alarm = &alarm{handler: b}
	}
	b.set.pool.alarms.setLocked(b.alarm, at)
}

// advanceLocked gives slots and tokens to the tasks at the head of the line.
func (b *bulkhead) advanceLocked() {
	for tk := b.line.First(); tk != nil; tk = b.line.First() {
		probe.Step()
		// A task that has kept an outer slot cannot wait for this one: its holders wait for that.
		var displaced *ticket
		if !tk.mayPass() {
			if displaced = b.ready.Back(); displaced == nil || tk.hasSlot || !tk.keepsSlot() {
				return
			}
		}
		tk.leaveLineLocked()
		if displaced != nil {
			displaced.demoteLocked()
		}
		tk.acquireLocked()
		b.set.pool.held.releaseLocked(tk.task)
	}
}

// configureLocked sets the limits and the rate.
func (b *bulkhead) configureLocked(l Limits, r Rate) {
	wasSerial := b.serial()
	if b.limits = l; b.contended && b.serial() != wasSerial && b.line.Len() > 0 && b.set.pool.queue.traits.priorities {
		b.line.Reprioritize((*ticket).rank)
	}
	if r.PerSecond > 0 || b.bucket.Limited() {
		b.contended = true
		b.bucket.SetRate(r.PerSecond, r.Burst, b.set.pool.now())
	}
}
