package executor

import (
	"github.com/executor/executor/internal/list"
)

// seatGate is the first gate of a batch's task that a nested submit has added with no
// seat free, or that a nested wait may have to run. It is guarded by takeMu.
type seatGate struct {
	baseGate
	member    *member
	inHeld    list.Node[seatGate]
	inTracked list.Node[seatGate]
	trackedIn *list.List[seatGate] // batch.unseen or batch.seen, once it has been accepted
	tracked   bool                 // a nested wait may have to run it
	unstarted bool                 // it is counted in batch.unstarted
}

func addSeatGate(m *member, tracked bool) {
	g := &seatGate{baseGate: baseGate{&m.task}, member: m, tracked: tracked}
	m.addGate(g)
	gates := m.x.gates
	copy(gates[1:], gates)
	gates[0] = g
}

// checkLocked holds a nested submit's task until a seat is free.
func (g *seatGate) checkLocked(*waitingRoom) verdict {
	m := g.member
	m.seated = m.seated || m.batch.takeSeat()
	return verdict{holds: !m.seated}
}

// isMember reports whether t, which may be nil, is a task of b. It needs takeMu.
func (b *batch) isMember(t *task) bool {
	m := memberOf(t)
	return m != nil && m.batch == b
}

// serialLocked reports whether the batch's executor runs tasks one at a time and
// in order. A limit then has nothing to add, and holding a task would break the order.
func (b *batch) serialLocked() bool {
	r, _ := b.executor.route()
	return b.pool.kind == singlePool || r != nil && r.serialLocked()
}

// seatLocked gives the task a seat that is counted already.
func (g *seatGate) seatLocked() {
	g.member.seated = true
	g.countLocked()
}

func (g *seatGate) countLocked() {
	if g.trackedIn != nil && g.member.seated {
		g.unstarted = true
		g.member.batch.unstarted++
	}
}

func (g *seatGate) acceptedLocked() {
	if b := g.member.batch; g.tracked {
		g.trackInLocked(&b.unseen)
		g.countLocked()
		b.followers.notifyAllLocked()
	}
}

// trackInLocked moves the task to the back of a list, or with nil out of both.
func (g *seatGate) trackInLocked(l *list.List[seatGate]) {
	if g.trackedIn != nil {
		g.trackedIn.Remove(&g.inTracked)
	}
	if g.trackedIn = l; l != nil {
		l.Push(&g.inTracked, g)
	}
}

func (g *seatGate) enterLocked() bool {
	if !g.member.seated {
		g.member.batch.held.Push(&g.inHeld, g)
		g.task.pool.held.holdLocked(g.task, false)
	}
	return g.member.seated
}

func (g *seatGate) withdrawLocked() { g.member.batch.held.Remove(&g.inHeld) }

func (g *seatGate) endWaitLocked(bool) {
	b := g.member.batch
	if !g.member.seated {
		g.member.forceSeatLocked() // so that the batch's wait outlasts its callbacks
	}
	if g.unstarted {
		g.unstarted = false
		if b.unstarted--; b.unstarted == 0 && !b.blocked.Empty() {
			b.followers.notifyAllLocked()
		}
	}
}

func (g *seatGate) leaveLocked() { g.trackInLocked(nil) }

// help is await for a batch whose context is a task's.
func (b *batch) help(reachedLocked func() bool) {
	p := b.pool
	p.lockTake()
	for g := b.seen.Back(); g != nil; g = b.seen.Back() { // this wait knows of none
		b.seen.Remove(&g.inTracked)
		b.unseen.PushFront(&g.inTracked, g)
		g.trackedIn = &b.unseen
	}
	p.unlock()
	w := &nestedWait{ctx: b.ctx}
	w.add(&lead{pool: p, more: b.nextLocked})
	w.run(p, false, func() bool {
		p.lockTake()
		defer p.unlock()
		return reachedLocked()
	})
}

// nextLocked returns a task that no nested wait knows of. If there is none to
// run, it lets in the submitters that have a seat and wait for room: the wait
// would wait for them, and may hold the worker that makes room.
func (b *batch) nextLocked(l *lead) *task {
	if g := b.unseen.Front(); g != nil {
		g.trackInLocked(&b.seen)
		return g.task
	}
	if b.nested && b.unstarted == 0 {
		for blocked := range b.blocked.All() {
			blocked.request.overflow = true
			b.pool.unblockLocked(blocked)
		}
	}
	l.follow(&b.followers, false)
	return nil
}
