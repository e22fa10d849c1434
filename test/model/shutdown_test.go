package model_test

import (
	"slices"

	"github.com/executor/executor"
)

func (m *model) resume() {
	m.paused = false
	for _, id := range m.rooms[resumeRoom].submitters {
		m.wake(&m.tasks[id])
	}
}

func (m *model) advance(to executor.State) {
	m.State, m.paused = max(m.State, to), false
	for t := range m.all {
		if t.stage == blocked && t.group == 0 {
			m.refuse(t, shutDown)
		} else if t.stage == blocked {
			m.wake(t) // its refusal fails the group, which races with the drain
		}
	}
}

func (m *model) shutdown() {
	if m.State == executor.StateRunning {
		m.advance(executor.StateShutdown)
		m.dropTimers()
	}
}

// stop is ShutdownNow, or with handBack false the end of Stop's context.
func (m *model) stop(handBack bool) {
	m.advance(executor.StateStop)
	for t := range m.all {
		if m.interrupt(t, shutDown); t.waits() {
			t.handedBack = handBack
			m.drop(t, shutDown)
		}
	}
}

// handsBack reports whether ShutdownNow may return these tasks: the queue in run
// order, and then all that are held, those of each line in the line's order.
func (m *model) handsBack(handed []taskID) bool {
	if len(handed) != m.count((*task).waits) {
		return false
	}
	queue, lines := m.queue, m.lines
	for i, id := range handed {
		switch t := &m.tasks[id]; {
		case !t.waits() || slices.Contains(handed[:i], id):
			return false
		case queue != "":
			if t != m.firstOf(queue) {
				return false
			}
			queue = queue.without(id)
		case t.stage == inLine:
			ln := &lines[t.path[t.at]]
			if t != m.headOf(ln.waiting, t.path[t.at]) {
				return false
			}
			ln.waiting = ln.waiting.without(id)
		}
	}
	return true
}
