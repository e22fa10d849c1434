package model_test

import "slices"

// groupSpec is what a Group was made with.
type groupSpec struct {
	path      []int
	owner     taskID // the task whose context it has, and which waits for it; or 0
	limit     int    // MaxInFlight, or 0
	keepGoing bool
}

type group struct {
	*groupSpec
	held          idList // the tasks that nested submits have added beyond the limit
	failed, ended bool   // it has an error; its context has ended
	awaited, over bool   // Wait has been called; it has returned
}

func (m *model) seatsTaken(group int) int {
	return m.count(func(t *task) bool { return t.group == group && t.seated })
}

// findSeat applies MaxInFlight to a submit, and reports whether that goes on to admission.
func (m *model) findSeat(t *task) bool {
	g := &m.groups[t.group]
	switch {
	case t.seated:
	case g.limit == 0 || m.seatsTaken(t.group) < g.limit:
		t.seated = true
	case t.tries():
		m.refuse(t, full)
		return false
	case t.host == 0:
		t.stage = blocked
		m.waitIn(t, seatRooms+t.group, noRoom)
		return false
	default: // The limit spares what the group's own tasks add, and never changes the order of a key.
		t.seated = m.tasks[t.host].group == t.group || slices.ContainsFunc(t.path, m.serial)
	}
	return true
}

func (m *model) holdForSeat(t *task) {
	t.stage, t.wasHeld = forSeat, true
	m.groups[t.group].held = m.groups[t.group].held.with(t.id)
}

// freeSeat hands t's seat, if it has one, to a task that is held for one, or else to a submitter.
func (m *model) freeSeat(t *task) {
	g, submitters := &m.groups[t.group], m.rooms[seatRooms+t.group].submitters
	if !t.seated {
		return
	}
	switch t.seated = false; {
	case m.seatsTaken(t.group) >= g.limit:
	case g.held != "":
		next := &m.tasks[g.held.first()]
		m.withdraw(next)
		if next.seated = true; m.passDependencies(next) {
			m.proceed(next, 0)
		}
	case submitters != "":
		next := &m.tasks[submitters.first()]
		next.seated = true
		m.wake(next)
	}
}

func (m *model) failGroup(group int) {
	if group == 0 {
		return
	}
	g := &m.groups[group]
	if g.failed = true; !g.keepGoing {
		m.endGroup(group)
	}
}

// endGroup ends a group's context. The pool has yet to notice that for the tasks that wait.
func (m *model) endGroup(group int) {
	m.groups[group].ended = true
	for t := range m.all {
		if t.group == group {
			m.interrupt(t, canceled)
		}
	}
}

func (m *model) groupMoves(ms *moves) {
	for i, g := range m.groups {
		if g.groupSpec == nil || g.over {
			continue
		}
		members := func(match func(*task) bool) int {
			return m.count(func(t *task) bool { return t.group == i && match(t) })
		}
		forMembers := func(match func(*task) bool, move func(*model, *task)) {
			if members(match) == 0 {
				return
			}
			ms.add(func(m *model) {
				for t := range m.all {
					if t.group == i && match(t) {
						move(m, t)
					}
				}
			})
		}
		if g.ended {
			forMembers((*task).waits, (*model).cancel)
		}
		if !g.awaited || m.tasks[g.owner].guest != 0 {
			continue
		}
		if members(func(t *task) bool { return t.seated || t.waits() || t.stage == dropping }) == 0 {
			ms.add(func(m *model) { m.groups[i].over, m.groups[i].ended = true, true })
		}
		// A nested wait with nothing to run may hold the very worker that would make room for the group's submitters.
		if g.owner != 0 && members(func(t *task) bool { return t.seated && t.waits() && !t.hasRun }) == 0 {
			forMembers(func(t *task) bool { return t.seated && t.stage == blocked }, func(m *model, t *task) {
				t.exceeds = true
				m.wake(t)
			})
		}
	}
}
