package model_test

import "slices"

// This file is the waits that running tasks make with their own contexts: Get, and the Wait of a group.

// awaitedGroup returns the group for which t is in Wait, or 0.
func (m *model) awaitedGroup(t *task) int {
	return max(0, slices.IndexFunc(m.groups[:], func(g group) bool { return g.awaited && !g.over && g.owner == t.id }))
}

func (m *model) inWait(t *task) bool { return t.awaited != 0 || m.awaitedGroup(t) > 0 }

// wanted returns the tasks that a wait of t is after, and all that they depend on, as far as match holds.
func (m *model) wanted(t *task, match func(*task) bool) (wanted idList) {
	group := m.awaitedGroup(t)
	for id := m.last; id > 0; id-- { // a task depends only on earlier ones
		needed := m.countIn(wanted, func(u *task) bool { return u.deps.has(id) }) > 0
		if u := &m.tasks[id]; match(u) && (needed || id == t.awaited || group > 0 && u.group == group) {
			wanted = wanted.with(id)
		}
	}
	return wanted
}

func accepted(t *task) bool { return t.stage > refused }

func (m *model) waitMoves(ms *moves) {
	for t := range m.all {
		switch {
		case t.stage != running || t.guest != 0 || !m.inWait(t):
		case t.awaited != 0 && (m.tasks[t.awaited].stage == ended || t.cause != 0):
			ms.addFor(t, func(_ *model, t *task) { t.awaited = 0 })
		case !m.paused:
			m.loanMoves(ms, t)
		}
	}
}

func (m *model) loanMoves(ms *moves, waiter *task) {
	needed := m.wanted(waiter, (*task).waits)
	for _, id := range m.wanted(waiter, accepted) {
		if !m.tasks[id].waits() {
			continue
		}
		switch next := ms.after(func(m *model) { m.lend(&m.tasks[waiter.id], &m.tasks[id]) }); {
		case next.tasks[waiter.id].guest == 0:
		case needed.has(id):
			ms.states = append(ms.states, next)
		default: // a wait may go on to run the dependencies of a task that has been dropped
			ms.optional = append(ms.optional, next)
		}
	}
}

// lend runs wanted on the worker of waiter, or a task that must come before it, if either can start.
func (m *model) lend(waiter, wanted *task) {
	t := m.clearWay(waiter, wanted)
	if t == nil {
		return
	}
	if t.stage == queued {
		m.rooms[queueRoom].countStart()
	}
	m.withdraw(t)
	t.lender, waiter.guest = waiter.id, t.id
	m.start(t)
}

// clearWay returns t, with a slot and a token of each of its lines; or else a task that must run first; or nil.
func (m *model) clearWay(waiter, t *task) *task {
	switch {
	case t.due > m.now:
		return nil
	case t.stage == queued:
		return t
	case t.stage != inLine:
		return nil
	}
	line, rest := t.path[t.at], t.path[t.at:]
	if m.lendsSlot(waiter, line) && !slices.ContainsFunc(rest, m.outOfTokens) {
		m.borrowSlots(t, rest)
		return t
	}
	holders := m.lines[line].holders
	if t.claims[line].slot || holders == "" {
		return nil
	}
	holder := &m.tasks[holders.last()]
	if oldest := &m.tasks[holders.first()]; m.serial(line) || holder.held() && oldest.claims[line].token {
		holder = oldest
	}
	// A holder that has its turn in a serial line is ahead there, and must run first.
	next := m.clearWay(waiter, holder)
	if next != holder || m.serial(line) || !holder.held() && slices.ContainsFunc(rest, m.serial) {
		return next
	}
	m.takeSlots(t, holder, rest)
	return t
}

// lendsSlot reports whether waiter, or a task that has lent it the worker, holds a slot of the line.
func (m *model) lendsSlot(waiter *task, line int) bool {
	return waiter.claims[line].slot || waiter.lender != 0 && m.lendsSlot(&m.tasks[waiter.lender], line)
}

// outOfTokens reports whether a line has no token, not even one that its newest holder has reserved.
func (m *model) outOfTokens(line int) bool {
	holders := m.lines[line].holders
	return !m.hasToken(line) && (holders == "" || !m.tasks[holders.last()].claims[line].token)
}

func (m *model) borrowSlots(t *task, lines []int) {
	m.withdraw(t)
	for _, line := range lines {
		if !m.hasToken(line) && !m.outOfTokens(line) {
			m.sendBack(&m.tasks[m.lines[line].holders.last()], line)
		}
		t.claims[line].borrowed = !t.claims[line].slot
		m.acquire(t, line)
	}
}

// takeSlots gives t what holder has of the lines, and sends that one back to the head of the first.
func (m *model) takeSlots(t, holder *task, lines []int) {
	m.withdraw(t)
	had := holder.claims
	m.sendBack(holder, lines[0])
	for _, line := range lines {
		m.acquire(t, line)
		t.claims[line].borrowed = had[line].borrowed
	}
}
