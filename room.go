package executor

import (
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/probe"
)

// waitingRoom holds the submitters that wait for one kind of room, oldest first. It is guarded by takeMu.
//
// Whoever makes room offers the oldest submitter's task for it, and then wakes it,
// so no newcomer can get in between. Tasks that need no room can still keep the
// place full for ever. So the oldest submitter is let in, beyond the bound, once
// more tasks have started than the place held when that submitter became the oldest.
type waitingRoom struct {
	submitters list.List[blockedSubmit]
	len        int
	total      *int       // if not nil, a sum of len over several rooms
	occupancy  func() int // how many tasks the place holds; nil if nobody is let in beyond the bound
	onChange   func()     // if not nil, told when a submitter comes, or another becomes the oldest
	poolWide   bool       // it is for a bound on the whole pool, and not for a place
	patience   int        // starts left before the oldest is let in
}

// shortage is the room that a task lacks. Its zero value is none.
type shortage struct {
	room *waitingRoom
	also *waitingRoom // if not nil, a change here may end the shortage too
	gate gate         // the gate that would hold the task, if any
}

// blockedSubmit is a submitter that waits for room. It is guarded by takeMu while it is linked.
type blockedSubmit struct {
	waiter  park.Waiter
	request request
	rooms   [2]roomPlace // as in its shortage
	inAll   list.Node[blockedSubmit]
	inScope list.Node[blockedSubmit]
}

type roomPlace struct {
	room *waitingRoom
	node list.Node[blockedSubmit]
}

// blockedSubmits is all of a pool's waiting submitters. It is guarded by takeMu.
type blockedSubmits struct {
	len         int
	all         list.List[blockedSubmit]
	untilResume waitingRoom // those that would run their tasks themselves, but for the pause
}

func (w *waitingRoom) empty() bool { return w == nil || w.len == 0 }

// isOverdue reports whether r's submitter is the oldest here, and has waited long enough to be let in beyond the bound.
func (w *waitingRoom) isOverdue(r *request) bool {
	return w.patience < 0 && !w.empty() && &w.submitters.Front().request == r
}

// countStart notes that a task has started from the place that w is for.
func (w *waitingRoom) countStart() {
	if !w.empty() {
		w.patience--
	}
}

func (w *waitingRoom) changeLen(by int, newOldest bool) {
	if w.len += by; w.total != nil {
		*w.total += by
	}
	if newOldest && w.len > 0 {
		if w.patience = Unbounded; w.occupancy != nil {
			w.patience = w.occupancy()
		}
	}
}

// moveTo leaves the room that the submitter is in, if any, for w, which may be nil.
func (at *roomPlace) moveTo(b *blockedSubmit, w *waitingRoom) {
	if at.room == w {
		return
	}
	if old := at.room; old != nil {
		wasOldest := old.submitters.Front() == b
		old.submitters.Remove(&at.node)
		if old.changeLen(-1, wasOldest); wasOldest && !old.empty() {
			callIfSet(old.onChange)
		}
	}
	if at.room = w; w != nil {
		w.submitters.Push(&at.node, b)
		w.changeLen(1, w.len == 0)
		callIfSet(w.onChange)
	}
}

func (b *blockedSubmit) waitFor(lack shortage) {
	if b.rooms[0].room == lack.also || b.rooms[1].room == lack.room { // keep its place in a room that it stays in
		lack.room, lack.also = lack.also, lack.room
	}
	b.rooms[0].moveTo(b, lack.room)
	b.rooms[1].moveTo(b, lack.also)
}

// admitLocked offers the submitters' tasks in turn, until one lacks this room. It needs both locks.
func (w *waitingRoom) admitLocked(p *Pool) {
	for !w.empty() {
		probe.Step()
		b := w.submitters.Front()
		r := &b.request
		if r.refusalLocked(p) != nil {
			p.unblockLocked(b) // it will find out for itself
			continue
		}
		r.firstIn, r.overdue = w, r.overdue || w.poolWide && w.patience < 0
		lack := p.offerLocked(r)
		r.firstIn = nil
		if lack.room == nil {
			p.unblockLocked(b)
			continue
		}
		b.waitFor(p.withResumeLocked(r, lack))
		if lack.room == w || lack.also == w {
			return
		}
	}
}

// withResumeLocked adds Resume to what r waits for, if that will let it run its task itself.
func (p *Pool) withResumeLocked(r *request, lack shortage) shortage {
	if p.life.paused && r.policy == CallerRuns && r.mayRunOnCaller(p, lack) {
		lack.also = &p.blocked.untilResume
	}
	return lack
}

// blockAndUnlock waits until r is accepted on its behalf, or there is reason to try again.
func (p *Pool) blockAndUnlock(r *request, lack shortage) {
	b, _ := p.submitters.Get().(*blockedSubmit)
	if b == nil {
		b = new(blockedSubmit)
		b.waiter.Init()
	}
	b.request = *r
	b.waitFor(p.withResumeLocked(r, lack))
	p.blocked.all.Push(&b.inAll, b)
	p.blocked.len++
	if r.scope != nil && r.policyKnown { // admission has found it no room
		r.scope.blockedLocked(b)
	}
	patience := r.patience(p)
	p.unlock()
	if !b.waiter.Sleep(r.done, r.scopeDone, patience) {
		p.lock()
		if b.inAll.Linked() {
			p.unblockLocked(b)
		}
		p.unlock()
		b.waiter.Collect()
	}
	*r, b.request = b.request, request{}
	p.submitters.Put(b)
}

// unblockLocked wakes a submitter that waits for room.
func (p *Pool) unblockLocked(b *blockedSubmit) {
	b.rooms[0].moveTo(b, nil)
	b.rooms[1].moveTo(b, nil)
	p.blocked.all.Remove(&b.inAll)
	p.blocked.len--
	if b.inScope.Linked() {
		b.request.scope.blocked.Remove(&b.inScope)
	}
	p.wakeLocked(&b.waiter)
}

// unblockAllLocked wakes every submitter on a list.
func (p *Pool) unblockAllLocked(l *list.List[blockedSubmit]) {
	for !l.Empty() {
		p.unblockLocked(l.Front())
	}
}
