package model_test

import (
	"slices"
	"time"

	"github.com/executor/executor"
)

// One call can set off several things whose order the contract leaves open: a worker
// takes a task while a dropped one passes on its slot, or while a nested wait reaches
// for the same task. So the model says which moves are possible, and rests tries them in every order.

// maxStates is how many states one step of a script may lead through.
const maxStates = 400

// rests returns every state in which one of the given ones can come to rest, or false if there are too many.
func rests(from []*model) (atRest []*model, ok bool) {
	var seen []*model
	for todo := from; len(todo) > 0; {
		m := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if slices.ContainsFunc(seen, func(old *model) bool { return *old == *m }) {
			continue
		}
		if seen = append(seen, m); len(seen) > maxStates {
			return nil, false
		}
		next := m.moves()
		if len(next.states) == 0 {
			atRest = append(atRest, m)
		}
		todo = append(append(todo, next.states...), next.optional...)
	}
	return atRest, true
}

// moves collects the states that are one move away from one state.
type moves struct {
	from     *model
	states   []*model
	optional []*model // the pool may also rest without these
}

func (ms *moves) after(move func(*model)) *model {
	next := *ms.from
	move(&next)
	return &next
}

func (ms *moves) add(move func(*model)) { ms.states = append(ms.states, ms.after(move)) }

func (ms *moves) allow(move func(*model)) { ms.optional = append(ms.optional, ms.after(move)) }

// addFor adds a move that concerns one task.
func (ms *moves) addFor(t *task, move func(*model, *task)) {
	ms.add(func(m *model) { move(m, &m.tasks[t.id]) })
}

func (m *model) moves() moves {
	ms := moves{from: m}

	// Slots and room are handed on before any other goroutine can get in between.
	m.lineMoves(&ms)
	m.dependencyMoves(&ms)
	m.admissionMoves(&ms)
	if len(ms.states) > 0 {
		return ms
	}
	m.noticeIdleness()

	// These are the doing of different goroutines.
	m.workerMoves(&ms)
	m.submitterMoves(&ms)
	m.endMoves(&ms)
	m.timerMoves(&ms)
	m.groupMoves(&ms)
	m.waitMoves(&ms)

	// A bubble's clock moves only when nothing else can.
	switch {
	case len(ms.states) > 0:
	case m.now < m.until:
		ms.add(func(m *model) { m.now = m.nextEvent() })
	case m.longSleep:
		ms.add((*model).outlastKeepAlive)
	default:
		m.overdue = min(m.overdue, m.idle())
	}
	return ms
}

func (m *model) noticeIdleness() {
	if m.queuedTasks()+m.activeTasks() > 0 {
		return
	}
	m.calls.Idlers = 0
	if m.State != executor.StateRunning && m.Workers == 0 {
		m.State, m.calls.Terminated = executor.StateTerminated, 1
	}
}

// nextEvent returns the next time at which something may happen.
func (m *model) nextEvent() time.Duration {
	next := m.until
	consider := func(at time.Duration) {
		if at > m.now {
			next = min(next, at)
		}
	}
	for t := range m.all {
		if consider(t.deadline()); t.waits() {
			consider(t.due)
		}
	}
	for i := range m.lines {
		consider(m.nextToken(i))
	}
	return next
}
