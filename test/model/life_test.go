package model_test

import (
	"time"

	"github.com/executor/executor"
)

// This file follows one accepted task from its wait to its end.

// passDependencies reports whether all of t's dependencies have succeeded, and else holds it.
func (m *model) passDependencies(t *task) bool {
	if m.countIn(t.deps, succeeded) == len(t.deps) {
		return true
	}
	t.stage, t.outside, t.wasHeld = forDependencies, true, true
	m.dependents = m.dependents.with(t.id)
	return false
}

func succeeded(t *task) bool { return t.stage == ended && t.fate == 0 }

// dependencyMoves lets the oldest task go that has no more to wait for, or drops it.
func (m *model) dependencyMoves(ms *moves) {
	before := len(ms.states)
	for _, id := range m.dependents {
		t := &m.tasks[id]
		if m.countIn(t.deps, succeeded) == len(t.deps) {
			ms.addFor(t, func(m *model, t *task) {
				m.withdraw(t)
				m.proceed(t, 0)
			})
		}
		for _, dep := range t.deps {
			if dep := &m.tasks[dep]; dep.stage == ended && dep.fate != 0 {
				ms.addFor(t, func(m *model, t *task) { m.drop(t, dep.fate|byDependency) })
			}
		}
		if len(ms.states) > before {
			return
		}
	}
}

// byDependency marks the fate of a task that only shares its dependency's. No error shows it.
const byDependency = someError << 1

// withdraw takes t out of the place where it waits, if it does.
func (m *model) withdraw(t *task) {
	switch t.stage {
	case forSeat:
		m.groups[t.group].held = m.groups[t.group].held.without(t.id)
	case forDependencies:
		m.dependents = m.dependents.without(t.id)
	case inLine:
		ln := &m.lines[t.path[t.at]]
		ln.waiting = ln.waiting.without(t.id)
	case queued:
		m.queue = m.queue.without(t.id)
	}
	t.counted, t.outside = false, false
}

// drop ends t's wait. Its room is free at once, and its slots after its callbacks.
func (m *model) drop(t *task, reason fate) {
	m.withdraw(t)
	for _, line := range t.path {
		m.endWait(t, line, false)
	}
	t.stage = dropping
	m.giveReason(t, reason)
}

func (m *model) giveReason(t *task, reason fate) {
	if t.hasRun { // it is between attempts
		t.fate = failed | reason
		return
	}
	t.fate = notRun | reason
	m.calls.Dropped++
}

// start begins a run of t, which has been withdrawn. It is on a worker, unless it says otherwise.
func (m *model) start(t *task) {
	m.claim(t)
	m.begin(t)
}

// claim is the first half of start. A new worker claims its first task before its goroutine runs.
func (m *model) claim(t *task) {
	for _, line := range t.path {
		m.endWait(t, line, true)
	}
	if t.onWorker() {
		m.busy++
	}
	t.stage = claimed
}

// begin is the second half of start.
func (m *model) begin(t *task) {
	if m.groups[t.group].ended { // its context has ended, and nobody has seen that yet
		t.stage = ending
		m.giveReason(t, canceled)
		return
	}
	t.stage, t.startedAt, t.hasRun, t.fate = running, m.now, true, 0
	t.runs++
	m.calls.BeforeExecute++
}

func (t *task) onWorker() bool { return !t.onCaller && t.lender == 0 }

// interrupt ends the context of a running task.
func (m *model) interrupt(t *task, cause fate) {
	if t.stage != running || t.bare() {
		return
	}
	if t.stopped = t.stopped || cause != timedOut; t.cause == 0 {
		t.cause = cause
	}
	for i, g := range m.groups {
		if g.groupSpec != nil && g.owner == t.id {
			m.endGroup(i)
		}
	}
}

// cancel is the end of the context that governs t, or the Cancel of its future.
func (m *model) cancel(t *task) {
	if t.waits() {
		m.drop(t, canceled)
	} else if t.stage == running {
		t.canceled = true
		m.interrupt(t, canceled)
	}
}

// finish has a running task return, panic or exit.
func (m *model) finish(t *task, how fate) {
	t.stage, t.fate = ending, how
	m.calls.AfterExecute++
	if how&(panicked|exited) != 0 || how != 0 && t.series() {
		m.calls.Alerts++
	}
}

func (t *task) retries() bool { return t.fate == failed && !t.stopped && t.runs < t.attempts }

// endMoves completes the tasks that have returned or were dropped.
func (m *model) endMoves(ms *moves) {
	alike := false // of the drops that free nothing but their own place, any stands for all
	for t := range m.all {
		if t.stage != ending && t.stage != dropping {
			continue
		}
		if t.stage == dropping && (m.State >= executor.StateStop || m.freesNothing(t)) {
			if alike {
				continue
			}
			alike = true
		}
		if t.fate != 0 && !t.retries() && t.group > 0 && !m.groups[t.group].failed {
			ms.add(func(m *model) { m.failGroup(t.group) })
			continue
		}
		ms.addFor(t, (*model).conclude)
		if t.stage == ending && t.onWorker() && m.goesStraightOn() {
			ms.addFor(t, func(m *model, t *task) {
				m.conclude(t)
				m.take(m.firstOf(m.queue))
			})
		}
	}
}

func (m *model) freesNothing(t *task) bool {
	return !t.keepsSlot(0) && (t.group == 0 || m.groups[t.group].ended) &&
		m.countIn(m.dependents, func(u *task) bool { return u.deps.has(t.id) }) == 0
}

// conclude frees what t holds, and ends it unless it is to run again.
func (m *model) conclude(t *task) {
	if t.stage == ending && t.onWorker() {
		m.busy--
	}
	m.tasks[t.lender].guest = 0
	again := t.retries()
	t.onCaller, t.lender, t.cause, t.stopped = false, 0, 0, false
	if again {
		m.retry(t)
		return
	}
	m.countOutcome(t)
	for _, line := range t.path {
		m.release(t, line)
		m.lines[line].coalescers = m.lines[line].coalescers.without(t.id)
	}
	m.freeSeat(t)
	if !t.series() || !m.rearm(t) {
		*t = task{taskSpec: t.taskSpec, stage: ended, fate: t.fate, runs: t.runs}
	}
}

func (m *model) countOutcome(t *task) {
	switch {
	case t.fate == notRun|discarded:
		m.Discarded++
	case t.fate&notRun != 0:
		m.Canceled++
	case t.fate == 0:
		m.Succeeded++
	case t.fate&failed != 0:
		m.Failed++
	default:
		m.Panicked++
	}
	if t.bare() && t.fate&notRun != 0 && !t.handedBack {
		m.calls.Alerts++
	}
}

// retry has t wait for its next attempt. It keeps the slots of its serial lines, unless they are borrowed.
func (m *model) retry(t *task) {
	for _, line := range t.path {
		c := &t.claims[line]
		if c.returning = true; m.serial(line) && !c.borrowed {
			m.lines[line].holders = m.lines[line].holders.withFirst(t.id)
		} else {
			m.release(t, line)
		}
	}
	switch t.stage, t.due = forAttempt, m.now+t.retryDelay; {
	case t.retryDelay > 0 && m.refusesDelays():
		m.drop(t, shutDown)
	case m.superseded(t):
		m.drop(t, discarded)
	case t.retryDelay == 0:
		m.proceed(t, 0)
	default:
		t.outside, t.wasHeld = !t.keepsSlot(0), true
	}
}

// deadline returns when t's MaxWait or Timeout runs out, or 0 if neither is running.
func (t *task) deadline() time.Duration {
	switch {
	case t.maxWait > 0 && !t.hasRun && (t.waits() || t.stage == blocked):
		return t.due + t.maxWait
	case t.timeout > 0 && t.stage == running && t.cause == 0:
		return t.startedAt + t.timeout
	}
	return 0
}

func (m *model) timerMoves(ms *moves) {
	for t := range m.all {
		switch expired := t.deadline() > 0 && t.deadline() <= m.now; {
		case t.stage == forAttempt && t.due <= m.now:
			ms.addFor(t, func(m *model, t *task) {
				m.withdraw(t)
				m.proceed(t, 0)
			})
		case expired && t.waits():
			ms.addFor(t, func(m *model, t *task) { m.drop(t, full) })
		case expired && t.stage == running:
			ms.addFor(t, func(m *model, t *task) { m.interrupt(t, timedOut) })
		}
	}
}
