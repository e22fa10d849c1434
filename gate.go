package executor

import (
	"cmp"
	"slices"

	"github.com/executor/executor/internal/order"
)

// gate can hold one accepted task outside the queue, and let it go later. A task
// passes its gates in order, keeps what it took at each while a later one holds
// it, and then enters the queue. If it was held, it takes no room there.
//
// A gate holds its task by calling holdLocked, and lets it go with releaseLocked,
// from an alarm or as a settler. The methods are called with takeMu. Those that a
// worker calls (endWaitLocked, leaveLocked) may lack putMu; the others have both.
type gate interface {
	// checkLocked says what would become of a new task here. It may be asked many
	// times. firstIn is the room, if any, in which its submitter has waited longest.
	checkLocked(firstIn *waitingRoom) verdict
	// isOpen reports whether a new task would pass with no need to call the methods
	// below. It is called with putMu alone, and may always report false.
	isOpen() bool
	// acceptedLocked is told that the task has been accepted.
	acceptedLocked()
	// enterLocked takes what the task needs and reports true, or else finds it a place to wait.
	enterLocked() (passed bool)
	// withdrawLocked takes the task out of this gate, which holds it.
	withdrawLocked()
	// movedLocked is told that the task has entered the queue or a gate.
	movedLocked()
	// endWaitLocked is told that the task starts, or else is dropped.
	endWaitLocked(starts bool)
	// review may change the result of a task that failed or was dropped. It is called under no lock.
	review(r result) result
	// suspendLocked is told that the task is to run again, and reports whether it is to pass this gate again for that.
	suspendLocked() (again bool)
	// leaveLocked gives back all that the task took, once it has ended or been refused.
	leaveLocked()

	// headLocked returns the task that is first in line here. The gate holds its own.
	headLocked() *task
	// evictLocked returns the held task that DiscardOldest drops for the gate's own, or nil.
	evictLocked() *task
	// prerequisitesLocked returns the futures that must resolve before the task can pass.
	prerequisitesLocked() []*future
	// helpLocked returns a task that a nested wait can run now for the sake of the
	// held one, or else has the wait told of changes and returns nil.
	helpLocked(l *lead) *task
}

// verdict is what a gate says of a new task.
type verdict struct {
	holds       bool         // the task would wait here
	holdsLater  bool         // it may wait here after it has run
	needsNoRoom bool         // it would take another task's place
	full        bool         // there is no room for it to wait
	room        *waitingRoom // where submitters wait for this gate; not nil if full
}

// baseGate is a gate that every task passes, on the slow way in. Gates embed it, and override what they need.
type baseGate struct{ task *task }

func (*baseGate) checkLocked(*waitingRoom) verdict { return verdict{} }
func (*baseGate) isOpen() bool                     { return false }
func (*baseGate) acceptedLocked()                  {}
func (*baseGate) enterLocked() bool                { return true }
func (*baseGate) withdrawLocked()                  {}
func (*baseGate) movedLocked()                     {}
func (*baseGate) endWaitLocked(bool)               {}
func (*baseGate) review(r result) result           { return r }
func (*baseGate) suspendLocked() bool              { return false }
func (*baseGate) leaveLocked()                     {}
func (g *baseGate) headLocked() *task              { return g.task }
func (*baseGate) evictLocked() *task               { return nil }
func (*baseGate) prerequisitesLocked() []*future   { return nil }
func (*baseGate) helpLocked(*lead) *task           { return nil }

// gating is a task's way through its gates.
type gating struct {
	gates     []gate  // set by the submitter, in the order in which the task passes them
	twoGates  [2]gate // room for gates
	key       any     // for Task.Key; a lazyKey until the record is seen
	passed    int32   // guarded by takeMu: the gates that it has passed
	wasHeld   bool    // guarded by takeMu: a gate has held it
	canceled  bool    // guarded by takeMu: Cancel has been called, so it must not run again
	needsPool bool    // set by the submitter: a gate may hold it outside any line, so it never runs on its caller
}

// ensureExtras returns t's extras. Only the submitter may call it.
func (t *task) ensureExtras() *extras {
	if t.x == nil {
		t.x = new(extras)
	}
	return t.x
}

// addGate adds a gate behind those that t has. Only the submitter may call it.
func (t *task) addGate(g gate) {
	x := t.ensureExtras()
	if x.gates == nil {
		x.gates = x.twoGates[:0]
	}
	x.gates = append(x.gates, g)
}

// heldAt returns the gate that holds t, or nil.
func (t *task) heldAt() gate {
	if !t.isHeld() || int(t.x.passed) == len(t.x.gates) {
		return nil
	}
	return t.x.gates[t.x.passed]
}

// heldTasks is the tasks that gates hold, and the two bounds on them all. It is guarded by takeMu.
type heldTasks struct {
	pool        *Pool // immutable
	tasks       order.Queue[task]
	outside     int         // guarded by both locks: those that are not in any line
	outsideRoom waitingRoom // for outside to fall below the capacity plus max
	totalRoom   waitingRoom // for the waiting tasks of the whole pool to fall below maxQueued
}

func (h *heldTasks) init(p *Pool) {
	h.pool, h.outsideRoom.poolWide, h.totalRoom.poolWide = p, true, true
	h.outsideRoom.occupancy = func() int { return h.outside }
	h.totalRoom.occupancy = h.totalLocked
}

// countOverflowLocked notes that a nested submit has passed those who wait for
// the two bounds. It stands in for a start, which a retry would count again and again.
func (h *heldTasks) countOverflowLocked() {
	h.totalRoom.countStart()
	h.outsideRoom.countStart()
}

// outsideFullLocked reports whether the tasks that are held outside any line have reached their bound.
func (h *heldTasks) outsideFullLocked() bool { return h.outside-h.pool.max >= h.pool.capacity }

// aboutToStartLocked returns how many queued tasks the free workers are about to take, and how many more they could.
func (h *heldTasks) aboutToStartLocked() (taken, spare int) {
	p := h.pool
	if p.life.paused {
		return 0, 0
	}
	free := p.workers.freeLocked()
	taken = min(free, p.queue.lenLocked())
	return taken, free - taken
}

// totalLocked returns how many tasks count against WithMaxQueued. It needs both locks.
func (h *heldTasks) totalLocked() int {
	taken, _ := h.aboutToStartLocked()
	return h.pool.queuedLocked() - taken
}

// totalFullLocked reports whether WithMaxQueued leaves no room for a task to wait. It needs both locks.
func (h *heldTasks) totalFullLocked() bool { return h.totalLocked() >= h.pool.maxQueued }

// roomInQueueLocked returns how many more tasks WithMaxQueued lets into the queue. It needs both locks.
func (h *heldTasks) roomInQueueLocked() int {
	taken, spare := h.aboutToStartLocked()
	return spare + max(0, min(h.pool.maxQueued, Unbounded-spare)-(h.pool.queuedLocked()-taken))
}

// offerToGatesLocked is the step of admission before the first. It decides nothing
// for a task that would pass all its gates. Otherwise it accepts the task, or returns the room that it lacks.
func (p *Pool) offerToGatesLocked(r *request) (lack shortage, decided bool) {
	var (
		t                          = r.Ref
		holder                     shortage // the first gate that would hold it
		mayWait, invited, replaces bool
	)
	for _, g := range t.x.gates {
		v := g.checkLocked(r.firstIn)
		replaces = replaces || v.needsNoRoom
		if holder.gate != nil {
			continue
		}
		if v.full && lack.room == nil && !r.mayExceed(v.room) {
			lack = shortage{room: v.room, gate: g}
		}
		if v.holds {
			holder = shortage{also: v.room, gate: g}
		}
		mayWait = mayWait || v.holds || v.holdsLater
		invited = invited || v.room != nil && v.room == r.firstIn
	}
	h := &p.held
	totalFull := p.maxQueued != Unbounded && h.totalFullLocked()
	switch {
	case replaces:
	case lack.room != nil:
		return lack, true
	case mayWait && totalFull && !r.mayExceed(&h.totalRoom):
		holder.room = &h.totalRoom
		if holder.also == &h.outsideRoom {
			holder.also = nil
		}
		return holder, true
	case holder.gate == nil && (!invited || totalFull || r.firstIn == &h.outsideRoom):
		return shortage{}, false
	}
	// A submitter that has waited for a place in a line has had its turn, so it needs no room in the queue.
	p.acceptLocked(r)
	if p.passGatesLocked(t) {
		p.queue.pushLocked(r.job, false)
	}
	p.beginWaitLocked(r)
	return shortage{}, true
}

// gatesOpen reports whether t, which is new or nil, can pass its gates under putMu alone. It needs putMu.
func (t *task) gatesOpen() bool {
	return !t.hasGates() || !slices.ContainsFunc(t.x.gates, func(g gate) bool { return !g.isOpen() })
}

// offerGatedFast is offerFast for a task with gates.
func (q *workQueue) offerGatedFast(t *task) bool {
	p, mayEnd := t.pool, t.mayEnd()
	if q.putMu.Lock(); !q.hasPermit(p, mayEnd) || !t.gatesOpen() {
		q.putMu.Unlock()
		return false
	}
	t.x.passed = int32(len(t.x.gates))
	q.spendPermitAndUnlock(p, &entry{Ref: t}, mayEnd)
	return true
}

// passGatesLocked takes t, which may be nil, through its remaining gates, and
// reports whether it has passed them all. If not, a gate has found it a place.
func (p *Pool) passGatesLocked(t *task) bool {
	if t == nil || t.x == nil {
		return true
	}
	for x := t.x; int(x.passed) < len(x.gates); x.passed++ {
		if !x.gates[x.passed].enterLocked() {
			return false
		}
	}
	return true
}

// holdLocked counts t as held by the gate that it is at. outside means that it is in no line. It needs both locks.
func (h *heldTasks) holdLocked(t *task, outside bool) {
	l := t.linksLocked()
	if l.held, l.outside = true, outside; outside {
		h.outside++
	}
	t.x.wasHeld = true
	h.tasks.Push(&l.inOrder, t, 0, false)
	h.pool.watcher.deferLocked(t)
	t.movedLocked()
}

// unholdLocked undoes holdLocked.
func (h *heldTasks) unholdLocked(t *task) {
	l := t.links
	if l.outside {
		h.outside--
	}
	l.held, l.outside = false, false
	h.tasks.Remove(&l.inOrder)
}

// releaseLocked lets t, which its gate no longer holds, go on. It needs both locks.
func (h *heldTasks) releaseLocked(t *task) {
	h.unholdLocked(t)
	if t.x.passed++; h.pool.passGatesLocked(t) {
		h.pool.queue.pushLocked(job{Ref: t}, false)
	}
}

// withdrawLocked takes a held task away from its gate.
func (h *heldTasks) withdrawLocked(t *task) {
	if g := t.heldAt(); g != nil {
		g.withdrawLocked()
	}
	h.unholdLocked(t)
}

// drainLocked withdraws every held task, line by line. The tasks of one line come
// in its order: first those that have run, then those that are furthest along.
// Those that depend on others come last.
func (h *heldTasks) drainLocked(take func(*task)) {
	tasks := h.tasks.Values()
	toGo := func(t *task) int {
		switch {
		case t.x.run == nil && t.hasRun():
			return 0
		case len(t.heldAt().prerequisitesLocked()) > 0:
			return Unbounded
		}
		return len(t.x.gates) - int(t.x.passed)
	}
	slices.SortStableFunc(tasks, func(a, b *task) int { return cmp.Compare(toGo(a), toGo(b)) })
	for _, t := range tasks {
		for g := t.heldAt(); g != nil; {
			head := g.headLocked()
			if head == nil || !head.isHeld() {
				break
			}
			h.withdrawLocked(head)
			take(head)
		}
	}
}

// suspendLocked gives a task that is to run again back to its gates.
func (p *Pool) suspendLocked(t *task) {
	p.lockPut()
	t.markWaiting()
	x := t.x
	x.run = nil // until the gate that wants it run again lets it go
	for i, g := range slices.Backward(x.gates) {
		if g.suspendLocked() {
			x.passed = int32(i)
		}
	}
	if p.passGatesLocked(t) {
		p.queue.pushLocked(job{Ref: t}, false)
		p.watcher.deferLocked(t)
	}
}

// movedLocked tells those who follow t, which may be nil, that it has entered the queue or a gate.
func (t *task) movedLocked() {
	if t == nil {
		return
	}
	if t.links != nil {
		t.links.followers.notifyAllLocked()
	}
	if t.x != nil {
		for _, g := range t.x.gates {
			g.movedLocked()
		}
	}
}

// leaveGatesLocked ends the dealings of t, which may be nil, with its gates.
func (t *task) leaveGatesLocked() {
	if !t.hasGates() {
		return
	}
	x := t.x
	for _, g := range x.gates {
		g.leaveLocked()
	}
	x.gates, x.twoGates, x.passed, x.wasHeld = nil, [2]gate{}, 0, false
	if !x.seen && x.key != nil {
		x.key = nil
	}
}
