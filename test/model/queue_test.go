package model_test

import (
	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func (m *model) idle() int { return m.Workers - m.busy }
func (m *model) free() int { return max(0, min(m.Workers, m.Max)-m.busy) }

// backlog counts the queued tasks that take room, less the free workers that are left for them.
func (m *model) backlog() int {
	counted := m.countIn(m.queue, takesRoom)
	if m.scheduled {
		return counted
	}
	return counted - max(0, m.free()-(len(m.queue)-counted))
}

func (m *model) enqueue(t *task, counted bool) {
	t.stage, t.counted = queued, counted
	m.queue = m.queue.with(t.id)
}

// firstOf returns the task of a queue that the pool's order runs first.
func (m *model) firstOf(queue idList) *task {
	best := &m.tasks[queue.first()]
	for _, id := range queue {
		if t := &m.tasks[id]; m.order == KindLIFO ||
			m.order == KindPriority && t.priority > best.priority ||
			m.order == KindCustom && t.priority <= best.priority ||
			m.scheduled && t.due < best.due {
			best = t
		}
	}
	return best
}

// victimInQueue returns the task that DiscardOldest drops for newcomer.
func (m *model) victimInQueue(newcomer *task) (victim *task) {
	if m.order == KindCustom { // those that take no room are popped, and pushed again
		var passed idList
		for victim = m.firstOf(m.queue); !victim.counted; victim = m.firstOf(m.queue) {
			m.queue, passed = m.queue.without(victim.id), passed.with(victim.id)
		}
		m.queue += passed
		return victim
	}
	for _, id := range m.queue.with(newcomer.id) {
		t := &m.tasks[id]
		if (t.counted || t == newcomer) && (victim == nil || m.order == KindPriority && t.priority < victim.priority) {
			victim = t
		}
	}
	return victim
}

func (m *model) addWorker() {
	m.Workers++
	m.Largest = max(m.Largest, m.Workers)
}

// demand returns how many free workers the queue calls for. Timers need only one, to lead.
func (m *model) demand() int {
	if m.scheduled {
		return min(len(m.queue), 1)
	}
	return len(m.queue)
}

func (m *model) needsWorker() bool {
	return m.demand() > m.free() && m.Workers < m.Max &&
		(m.Workers < max(m.Core, 1) || m.growFirst || m.QueueCap == 0 || m.backlog() > m.QueueCap)
}

// surplus returns how many workers leave once they have been idle for the keep-alive.
func (m *model) surplus() int {
	n := m.idle() - m.demand()
	if !m.coreTimeout {
		n = min(n, m.Workers-m.Core)
	}
	return max(0, n)
}

func (m *model) outlastKeepAlive() {
	m.Workers -= m.surplus()
	m.overdue, m.longSleep = m.idle(), false
}

func (m *model) take(t *task) {
	m.withdraw(t)
	m.rooms[queueRoom].countStart()
	m.start(t)
}

// goesStraightOn reports whether a worker may take its next task before the slots of its last
// one are handed on. Only a submitter that waits for a line, and counts the starts, could tell.
func (m *model) goesStraightOn() bool {
	return m.order == KindFIFO && !m.scheduled && !m.paused && m.queue != "" && m.Workers <= m.Max &&
		m.rooms[queueRoom].submitters == "" && m.count(func(t *task) bool { return t.stage == blocked }) > 0
}

func (m *model) workerMoves(ms *moves) {
	for t := range m.all {
		if t.stage == claimed {
			ms.addFor(t, (*model).begin)
		}
	}
	if m.needsWorker() {
		ms.add(func(m *model) {
			for m.needsWorker() {
				m.addWorker()
			}
		})
	}
	switch {
	case m.idle() == 0:
	case m.Workers > m.Max, m.State != executor.StateRunning && m.queue == "":
		ms.add(func(m *model) { m.Workers-- })
	case m.queue != "" && !m.paused && m.firstOf(m.queue).due <= m.now:
		ms.addFor(m.firstOf(m.queue), (*model).take)
	}
	// A worker that becomes surplus after a long idle time may count its keep-alive from then, or from now.
	if m.overdue > 0 && m.surplus() > 0 {
		ms.allow(func(m *model) { m.Workers, m.overdue = m.Workers-1, m.overdue-1 })
	}
}

func (m *model) prestart() (started int) {
	for ; m.State == executor.StateRunning && m.Workers < m.Core; m.addWorker() {
		started++
	}
	return started
}

// reachable reports whether a pool of these sizes could ever have max workers.
func (s *poolSpec) reachable(core, most, capacity int) bool {
	return capacity != executor.Unbounded || most <= max(core, 1) || s.growFirst
}
