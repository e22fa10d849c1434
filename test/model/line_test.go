package model_test

import (
	"math"
	"slices"
	"time"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// line is a bulkhead or a key.
type line struct {
	limits executor.Limits
	burst  int           // 0 for no rate
	fullAt time.Duration // when all the spent tokens will be back

	waiting    idList
	holders    idList // the tasks that have a slot and are not running, oldest first
	coalescers idList // the unfinished tasks with Coalesce, oldest first
	newest     taskID // the last of those to arrive
	isLatest   bool   // no other task has come since
}

// claim is what a task has of one line.
type claim struct {
	slot, token bool
	borrowed    bool // the slot is that of a task that waits for it
	returning   bool // it has had its turn before, so it goes to the head
	waited      bool // it has been in the line since it last started
}

// tokenInterval returns the time between a line's tokens, if it has a rate. It divides a second, and is no round time.
func tokenInterval(line int) time.Duration {
	if line == bulkhead {
		return time.Second / 640
	}
	return time.Second / 512
}

func (m *model) serial(line int) bool { return m.lines[line].limits.Running == 1 }

func (m *model) slotsTaken(line int) int {
	return m.count(func(t *task) bool { return t.claims[line].slot && !t.claims[line].borrowed })
}

// spentTokens returns how many tokens have yet to come back.
func (m *model) spentTokens(line int) int {
	return int((max(0, m.lines[line].fullAt-m.now) + tokenInterval(line) - 1) / tokenInterval(line))
}

// nextToken returns when the next spent token comes back.
func (m *model) nextToken(line int) time.Duration {
	return m.lines[line].fullAt - time.Duration(max(0, m.spentTokens(line)-1))*tokenInterval(line)
}

func (m *model) hasToken(line int) bool {
	ln := &m.lines[line]
	return ln.burst == 0 || m.spentTokens(line)+m.count(func(t *task) bool { return t.claims[line].token }) < ln.burst
}

func (m *model) hasSlot(line int) bool { return m.slotsTaken(line) < m.lines[line].limits.Running }

func (m *model) lineFull(line int) bool {
	return m.countIn(m.lines[line].waiting, takesRoom) >= m.lines[line].limits.Waiting
}

func (m *model) mayPass(t *task, line int) bool {
	return (t.claims[line].slot || m.hasSlot(line)) && m.hasToken(line)
}

// holdsNewcomer reports whether a new task would have to wait. A token goes to the oldest submitter first.
func (m *model) holdsNewcomer(line, head int) bool {
	ln := &m.lines[line]
	return ln.waiting != "" || !m.hasSlot(line) || !m.hasToken(line) || ln.burst > 0 && m.rooms[line].submitters != "" && head != line
}

// configure changes a line's limits and rate. Tokens stay spent, as far as the bucket has room for them.
func (m *model) configure(line int, limits executor.Limits, burst int) {
	ln := &m.lines[line]
	ln.limits, ln.burst = limits, burst
	ln.fullAt -= time.Duration(max(0, m.spentTokens(line)-burst)) * tokenInterval(line)
}

// keepsSlot reports whether t, which is at that point of its path, has kept a slot there or further out.
func (t *task) keepsSlot(at int) bool {
	return slices.ContainsFunc(t.path[at:], func(line int) bool { return t.claims[line].slot })
}

// rank returns t's priority in a line.
func (m *model) rank(t *task, line int) int {
	byPriority := m.order == KindPriority && !m.serial(line)
	switch {
	case t.claims[line].returning && (byPriority || t.keepsSlot(slices.Index(t.path, line))):
		return math.MaxInt
	case byPriority:
		return t.priority
	}
	return 0
}

// headOf returns the task whose turn comes first, of some that wait in a line.
func (m *model) headOf(waiting idList, line int) *task {
	head := &m.tasks[waiting.first()]
	for _, id := range waiting {
		if t := &m.tasks[id]; m.rank(t, line) > m.rank(head, line) {
			head = t
		}
	}
	return head
}

// victimInLine returns the task that DiscardOldest drops for newcomer: the oldest of the lowest rank.
func (m *model) victimInLine(line int, newcomer *task) (victim *task) {
	for _, id := range m.lines[line].waiting.with(newcomer.id) {
		if t := &m.tasks[id]; (t.counted || t == newcomer) && (victim == nil || m.rank(t, line) < m.rank(victim, line)) {
			victim = t
		}
	}
	return victim
}

// passLines takes t through its lines from the given one outwards, and reports whether it got through.
func (m *model) passLines(t *task, from int) bool {
	for at := from; at < len(t.path); at++ {
		line := t.path[at]
		if !t.claims[line].returning && m.arrive(t, line) {
			return false
		}
		if !t.claims[line].returning && m.lines[line].waiting != "" || !m.mayPass(t, line) {
			m.joinLine(t, at)
			return false
		}
		m.acquire(t, line)
	}
	return true
}

// proceed lets a task that was held go on, from the given line outwards.
func (m *model) proceed(t *task, from int) {
	if m.passLines(t, from) {
		m.enqueue(t, false)
	}
}

// joinLine holds t. In a line that is not its own, it takes room only if it has come straight from its submitter.
func (m *model) joinLine(t *task, at int) {
	ln, c := &m.lines[t.path[at]], &t.claims[t.path[at]]
	t.counted = !t.keepsSlot(at) && (at == 0 || !t.wasHeld)
	t.stage, t.at, t.wasHeld, c.waited = inLine, at, true, true
	if c.returning {
		ln.waiting = ln.waiting.withFirst(t.id)
	} else {
		ln.waiting = ln.waiting.with(t.id)
	}
}

func (m *model) acquire(t *task, line int) {
	t.claims[line].slot, t.claims[line].token = true, true
	if ln := &m.lines[line]; !ln.holders.has(t.id) {
		ln.holders = ln.holders.with(t.id)
	}
}

// endWait spends t's token in a line, or gives it back.
func (m *model) endWait(t *task, line int, starts bool) {
	ln, c := &m.lines[line], &t.claims[line]
	if starts && ln.burst > 0 {
		ln.fullAt = max(ln.fullAt, m.now) + tokenInterval(line)
	}
	if starts && c.waited {
		c.waited = false
		m.rooms[line].countStart()
	}
	ln.holders, c.token = ln.holders.without(t.id), false
}

func (m *model) release(t *task, line int) {
	m.endWait(t, line, false)
	t.claims[line].slot, t.claims[line].borrowed = false, false
}

// sendBack takes the slot of a holder that is not running. If it had passed the line, it goes back to the head.
func (m *model) sendBack(t *task, line int) {
	if !t.claims[line].token {
		m.release(t, line)
		return
	}
	m.withdraw(t)
	at := slices.Index(t.path, line)
	for _, outer := range t.path[at:] {
		m.release(t, outer)
	}
	t.claims[line].returning = true
	m.joinLine(t, at)
}

// lineMoves gives a slot and a token to the head of a line.
func (m *model) lineMoves(ms *moves) {
	for line, ln := range m.lines {
		if ln.waiting == "" {
			continue
		}
		head := m.headOf(ln.waiting, line)
		// One that has kept an outer slot cannot wait for the holders of this one, since they wait for that.
		displaces := !m.mayPass(head, line)
		if displaces && (ln.holders == "" || head.claims[line].slot || !head.keepsSlot(head.at) ||
			!m.hasToken(line) && !m.tasks[ln.holders.last()].claims[line].token) {
			continue
		}
		ms.addFor(head, func(m *model, t *task) {
			if m.withdraw(t); displaces {
				m.sendBack(&m.tasks[ln.holders.last()], line)
			}
			m.acquire(t, line)
			m.proceed(t, t.at+1)
		})
	}
}

func (m *model) keyStats(line int) executor.KeyStats {
	return executor.KeyStats{Running: m.slotsTaken(line), Waiting: len(m.lines[line].waiting), Blocked: len(m.rooms[line].submitters)}
}
