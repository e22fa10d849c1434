package model_test

import (
	"github.com/executor/executor"
)

// What a submitter can wait for. Each line has a room too, under the line's own number.
const (
	queueRoom   = lineCount + iota
	totalRoom   // WithMaxQueued
	outsideRoom // the bound on tasks that are held outside any line
	resumeRoom  // CallerRuns in a paused pool
	seatRooms   // MaxInFlight: one for each group
	roomCount   = seatRooms + maxGroups + 1

	noRoom = -1
)

// room is the submitters that wait for one thing.
type room struct {
	submitters idList
	patience   int // once more tasks than this have started from there, the oldest is let in
}

func (r *room) countStart() {
	if r.submitters != "" {
		r.patience = max(-1, r.patience-1)
	}
}

// occupancy returns how many tasks are in the place that a room is for.
func (m *model) occupancy(room int) int {
	switch {
	case room < lineCount:
		return len(m.lines[room].waiting)
	case room == queueRoom:
		return len(m.queue)
	case room == totalRoom:
		return m.maxQueued - m.roomInTotal()
	case room == outsideRoom:
		return m.count(func(t *task) bool { return t.outside })
	}
	return 0
}

// waitIn makes one or two rooms those that t's submitter is in. It keeps its place in one that it stays in.
func (m *model) waitIn(t *task, one, other int) {
	for i := range m.rooms {
		r := &m.rooms[i]
		before := r.submitters
		if i != one && i != other {
			r.submitters = before.without(t.id)
		} else if !before.has(t.id) {
			r.submitters = before.with(t.id)
		}
		if r.submitters == "" {
			r.patience = 0
		} else if before == "" || before.first() != r.submitters.first() {
			r.patience = m.occupancy(i)
		}
	}
}

// wake has a blocked submitter try again by itself.
func (m *model) wake(t *task) {
	t.stage = submitting
	m.waitIn(t, noRoom, noRoom)
}

func poolWide(room int) bool { return room == totalRoom || room == outsideRoom }

// overdueIn reports whether the oldest submitter in a room has waited long enough to pass both bounds on the whole pool.
func (m *model) overdueIn(room int) bool { return poolWide(room) && m.rooms[room].patience < 0 }

// verdict is what admission makes of a task.
type verdict struct {
	lacks, also int  // the room that it lacks, and another in which a change would help it; or noRoom
	holder      int  // the line that would hold it, or noLine
	held        bool // a line or anything else would
	inTurn      bool // it needs no room in the queue
	grows       bool // it starts a worker
}

// judge says what would become of t if it were offered now. If its submitter is
// blocked, and the oldest in a room, that room is given as head.
func (m *model) judge(t *task, head int) verdict {
	v := verdict{lacks: noRoom, also: noRoom, holder: noLine, held: t.group > 0 && !t.seated}
	mayExceed := func(room int) bool {
		r := m.rooms[room]
		return t.exceeds || r.patience < 0 && r.submitters.first() == t.id || poolWide(room) && (t.overdue || m.overdueIn(head))
	}
	if m.replaceable(t) != nil {
		v.inTurn = true
		return v
	}
	if !v.held && t.mayWaitOutside() && m.occupancy(outsideRoom)-m.Max >= m.QueueCap && !mayExceed(outsideRoom) {
		v.lacks, v.held = outsideRoom, true
		return v
	}
	v.held = v.held || m.countIn(t.deps, func(dep *task) bool { return dep.stage != ended || dep.fate != 0 }) > 0
	for _, i := range t.path {
		if v.held {
			break
		}
		v.inTurn = v.inTurn || i == head // it has waited for this line, so its turn has come
		if v.held = m.holdsNewcomer(i, head); v.held {
			if v.holder = i; m.lineFull(i) && !mayExceed(i) {
				v.lacks = i
				return v
			}
		}
	}
	totalFull := m.roomInTotal() <= 0
	if (v.held || t.attempts > 0) && totalFull && !mayExceed(totalRoom) {
		v.lacks, v.also = totalRoom, v.holder
		return v
	}
	if v.inTurn = v.held || v.inTurn && !totalFull; v.inTurn {
		return v
	}
	switch {
	case m.queueHasRoom():
		v.grows = m.Workers < m.Core || m.Workers < m.Max && m.growFirst && len(m.queue) >= m.free()
	case m.growthMakesRoom():
		v.grows = true
	case !mayExceed(queueRoom):
		v.lacks = queueRoom
	}
	return v
}

func (m *model) queueHasRoom() bool {
	return m.backlog() < m.QueueCap && (m.roomInTotal() > 0 || !m.paused && m.free() > len(m.queue))
}

func (m *model) growthMakesRoom() bool {
	return m.Workers < m.Max && !m.scheduled && (!m.paused || m.roomInTotal() > 0)
}

// staysShut reports whether the queue or the total still has no room for the oldest submitter that waits for it.
// A verdict can hide that, since it names only the first room that a task lacks.
func (m *model) staysShut(room int) bool {
	return m.rooms[room].patience >= 0 &&
		(room == queueRoom && !m.queueHasRoom() && !m.growthMakesRoom() || room == totalRoom && m.roomInTotal() <= 0)
}

// roomInTotal returns how many more tasks WithMaxQueued lets wait. One that a free worker is about to take does not wait.
func (m *model) roomInTotal() int {
	waiting := m.queuedTasks()
	if !m.paused {
		waiting -= min(m.free(), len(m.queue))
	}
	return m.maxQueued - waiting
}

// accept takes a task that lacks no room.
func (m *model) accept(t *task, v verdict) {
	m.Accepted++
	if t.exceeds { // for the two bounds on the whole pool, this stands in for a start
		m.rooms[totalRoom].countStart()
		m.rooms[outsideRoom].countStart()
	}
	if v.grows {
		m.addWorker()
	}
	switch {
	case !m.passAll(t):
	case v.grows && !m.paused && !m.scheduled:
		if m.claim(t); t.group == 0 { // else the group may fail before the worker gets to it
			m.begin(t)
		}
	default:
		m.enqueue(t, !v.inTurn)
	}
}

// passAll takes a new task past all that could hold it, and reports whether it got through.
func (m *model) passAll(t *task) bool {
	if t.group > 0 && !t.seated {
		m.holdForSeat(t)
		return false
	}
	return m.passDependencies(t) && m.passLines(t, 0)
}

// submit adds a task. ctxEnded is whether the submitter's context has ended already.
func (m *model) submit(spec *taskSpec, ctxEnded bool) {
	m.last = spec.id
	t := &m.tasks[spec.id]
	*t = task{taskSpec: spec, callerEnded: ctxEnded, due: m.now + max(0, spec.delay)}
	if spec.method == byCalendar {
		t.due = nextMultiple(m.now, spec.period)
	}
	m.admit(t)
}

// refusal returns why t cannot be accepted, whatever room there is.
func (m *model) refusal(t *task) fate {
	down := m.State != executor.StateRunning
	switch {
	case t.callerEnded && down:
		return shutDown | canceled
	case t.callerEnded, m.groups[t.group].ended:
		return canceled
	case t.maxWait > 0 && t.due+t.maxWait <= m.now:
		return full
	case down && (m.State != executor.StateShutdown || t.host == 0 || t.series() || t.due > m.now):
		return shutDown
	}
	return 0
}

func (m *model) admit(t *task) {
	if reason := m.refusal(t); reason != 0 {
		m.refuse(t, reason)
	} else if t.group == 0 || m.findSeat(t) {
		if v := m.judge(t, noRoom); v.lacks == noRoom {
			m.accept(t, v)
		} else {
			m.reject(t, v)
		}
	}
}

func (m *model) refuse(t *task, reason fate) {
	t.stage, t.fate = refused, reason
	m.waitIn(t, noRoom, noRoom)
	if m.groups[t.group].over {
		return // ErrInvalid
	}
	m.Rejected++
	if t.method != byTryGo || reason != full {
		m.failGroup(t.group)
	}
	m.freeSeat(t)
}

// reject is step 4 of admission.
func (m *model) reject(t *task, v verdict) {
	switch {
	case t.metPolicy:
	case t.tries():
		t.policy = executor.Abort
	case t.onFull != nil:
		t.policy = *t.onFull
	case t.group > 0:
		t.policy = executor.Block
	default:
		t.policy = m.policy.policyFor(t.priority)
	}
	switch t.metPolicy = true; {
	case t.policy == executor.Abort:
		m.refuse(t, full)
	case t.policy == executor.Discard, t.policy == executor.DiscardOldest:
		m.discard(t, v)
	case runsOnCaller(t, v) && !m.paused:
		m.Accepted++
		m.passAll(t)
		t.onCaller = true
		m.start(t)
	case t.host != 0:
		t.exceeds = true
		m.admit(t)
	default:
		m.block(t, v)
	}
}

func runsOnCaller(t *task, v verdict) bool {
	return t.policy == executor.CallerRuns && v.lacks == queueRoom && !t.mayWaitOutside()
}

func (m *model) block(t *task, v verdict) {
	if t.stage = blocked; runsOnCaller(t, v) && m.paused {
		v.also = resumeRoom
	}
	m.waitIn(t, v.lacks, v.also)
}

func (m *model) discard(t *task, v verdict) {
	m.Accepted++
	victim := t
	switch {
	case t.policy == executor.Discard:
	case v.holder != noLine:
		victim = m.victimInLine(v.holder, t)
	case !v.held && m.backlog() > 0:
		victim = m.victimInQueue(t)
	}
	if victim != t {
		if m.withdraw(victim); m.passAll(t) {
			m.enqueue(t, true)
		}
	}
	m.drop(victim, discarded)
}

// admissionMoves gives room to the oldest submitter that waits for it, or sends that one to the room that it now lacks.
func (m *model) admissionMoves(ms *moves) {
	for i, r := range m.rooms[:resumeRoom] {
		if r.submitters == "" {
			continue
		}
		t := &m.tasks[r.submitters.first()]
		v := m.judge(t, i)
		move := func(m *model) {
			switch t := &m.tasks[t.id]; {
			case m.refusal(t) != 0:
				m.wake(t)
			case v.lacks == noRoom:
				m.accept(t, v)
				m.waitIn(t, noRoom, noRoom)
			default:
				t.overdue = t.overdue || m.overdueIn(i)
				m.block(t, v)
			}
		}
		// While what it waits for is still short, nothing obliges the pool to look at it again.
		short := v.lacks == i || v.also == i || v.lacks != noRoom && m.staysShut(i)
		if i < lineCount && m.holdsNewcomer(i, i) {
			short = short || m.lineFull(i) && r.patience >= 0 || m.rooms[totalRoom].submitters.has(t.id) && m.roomInTotal() <= 0
		}
		if !short {
			ms.add(move)
		} else if next := ms.after(move); *next != *m {
			ms.optional = append(ms.optional, next)
		}
	}
}

// submitterMoves lets submitters try again, or give up.
func (m *model) submitterMoves(ms *moves) {
	for t := range m.all {
		switch givesUp := t.stage == blocked && m.refusal(t) != 0; {
		case givesUp && m.groups[t.group].awaited: // Wait may return before it has learnt why
			ms.addFor(t, (*model).wake)
		case givesUp, t.stage == submitting:
			ms.addFor(t, (*model).admit)
		}
	}
}
