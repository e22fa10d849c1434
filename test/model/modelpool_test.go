package model_test

import (
	"slices"
	"time"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// modelPool is the contract of a Pool with one Keyed on it, as a sequential
// program. It describes the pool at rest only. model_test.go compares the two.
type modelPool struct {
	executor.Stats // what Pool.Stats must return, once tally has run

	order       QueueKind
	policy      func(priority int) executor.RejectPolicy
	limits      executor.Limits
	growFirst   bool
	coreTimeout bool
	paused      bool

	now     time.Duration
	busy    int          // workers that hold a task
	tasks   []*modelTask // every submit so far
	queue   []*modelTask // oldest first
	blocked modelRoom    // submitters that wait for room in the queue
	lines   [modelKeys]modelLine
	alerts  int // calls of the error handler
}

const modelKeys = 2

type modelLine struct {
	running int
	waiting []*modelTask
	blocked modelRoom
}

// modelRoom is the submitters that wait for the queue or for a line.
type modelRoom struct {
	tasks    []*modelTask
	patience int // once more tasks than this have started from there, the oldest is let in
}

func (r *modelRoom) add(t *modelTask, held int) {
	if r.tasks = append(r.tasks, t); len(r.tasks) == 1 {
		r.patience = held
	}
}

func (r *modelRoom) remove(t *modelTask, held int) {
	if len(r.tasks) > 0 && r.tasks[0] == t {
		r.patience = held
	}
	modelRemove(&r.tasks, t)
}

type modelStage int

const (
	modelBlocked modelStage = iota
	modelRefused
	modelQueued
	modelInLine
	modelRunning
	modelRan
	modelDropped
)

type modelTask struct {
	// What was submitted.
	line             *modelLine
	priority         int
	onFull           *executor.RejectPolicy
	bare             bool // by Execute or TryExecute
	cancellable      bool // its context can end
	nested, detached bool
	startBy, timeout time.Duration // zero for none

	// What has become of it.
	stage            modelStage
	reason           string // of the refusal, the drop or the failure
	cause            string // why its context has ended
	startedAt        time.Duration
	policy           executor.RejectPolicy // the one that it met
	hasSlot, inTurn  bool                  // inTurn: it came from its line, and takes no room
	onCaller, handed bool
	fromLine         bool
}

func modelRemove(list *[]*modelTask, t *modelTask) {
	*list = slices.DeleteFunc(*list, func(u *modelTask) bool { return u == t })
}

func (m *modelPool) idle() int { return m.Workers - m.busy }
func (m *modelPool) free() int { return max(0, min(m.Workers, m.Max)-m.busy) }

// backlog counts the queued tasks that take room, less the free workers that are left for them.
func (m *modelPool) backlog() int {
	inTurn := 0
	for _, t := range m.queue {
		if t.inTurn {
			inTurn++
		}
	}
	return len(m.queue) - inTurn - max(0, m.free()-inTurn)
}

func (m *modelPool) addWorker() {
	m.Workers++
	m.Largest = max(m.Largest, m.Workers)
}

// next returns the task that the order runs first.
func (m *modelPool) next() *modelTask {
	best := m.queue[0]
	for _, t := range m.queue {
		if m.order == KindLIFO ||
			m.order == KindPriority && t.priority > best.priority ||
			m.order == KindCustom && t.priority <= best.priority {
			best = t
		}
	}
	return best
}

func (m *modelPool) pop() *modelTask {
	t := m.next()
	modelRemove(&m.queue, t)
	return t
}

func (m *modelPool) enqueue(t *modelTask) {
	t.stage = modelQueued
	m.queue = append(m.queue, t)
}

func (m *modelPool) start(t *modelTask) {
	t.stage, t.startedAt = modelRunning, m.now
	if t.fromLine {
		t.line.blocked.patience--
	}
	if !t.onCaller {
		m.busy++
	}
}

func (t *modelTask) takeSlot() {
	if t.line != nil {
		t.hasSlot = true
		t.line.running++
	}
}

func (m *modelPool) needsLine(t *modelTask) bool {
	return t.line != nil && t.line.running >= m.limits.Running
}

func (m *modelPool) joinLine(t *modelTask) {
	t.stage, t.fromLine = modelInLine, true
	t.line.waiting = append(t.line.waiting, t)
}

// offer is steps 1 to 3 of admission. It reports whether t was accepted.
func (m *modelPool) offer(t *modelTask, beyondBounds bool) bool {
	if m.needsLine(t) {
		if len(t.line.waiting) >= m.limits.Waiting && !beyondBounds {
			return false
		}
		m.joinLine(t)
		return true
	}
	full := m.backlog() >= m.QueueCap
	grow := m.Workers < m.Core || m.Workers < m.Max && (full || m.growFirst && len(m.queue) >= m.free())
	if full && !grow && !beyondBounds {
		return false
	}
	t.takeSlot()
	if grow {
		m.addWorker()
	}
	if grow && !m.paused {
		m.start(t)
	} else {
		m.enqueue(t)
	}
	return true
}

func (m *modelPool) submit(t *modelTask, ctxEnded bool) {
	m.tasks = append(m.tasks, t)
	switch down := m.State != executor.StateRunning; {
	case down && (ctxEnded || !t.nested || m.State != executor.StateShutdown):
		t.stage, t.reason = modelRefused, "shutdown"
	case ctxEnded:
		t.stage, t.reason = modelRefused, "canceled"
	case !m.offer(t, false):
		m.reject(t)
	}
}

// reject is step 4 of admission.
func (m *modelPool) reject(t *modelTask) {
	if t.policy = m.policy(t.priority); t.onFull != nil {
		t.policy = *t.onFull
	}
	switch inLine := m.needsLine(t); {
	case t.policy == executor.Abort:
		t.stage, t.reason = modelRefused, "full"
	case t.policy == executor.DiscardOldest && inLine && len(t.line.waiting) > 0:
		m.joinLine(t)
		m.drop(m.inLine(t.line, -1), "discarded")
	case t.policy == executor.DiscardOldest && !inLine && m.backlog() > 0:
		victim := m.victim(t)
		if victim != t {
			t.takeSlot()
			m.enqueue(t)
		}
		m.drop(victim, "discarded")
	case t.policy == executor.Discard, t.policy == executor.DiscardOldest:
		m.drop(t, "discarded")
	case t.policy == executor.CallerRuns && !inLine && !m.paused:
		m.runOnCaller(t)
	case t.nested:
		m.offer(t, true)
	case inLine:
		t.line.blocked.add(t, len(t.line.waiting))
	default:
		m.blocked.add(t, len(m.queue))
	}
}

func (m *modelPool) runOnCaller(t *modelTask) {
	t.onCaller = true
	t.takeSlot()
	m.start(t)
}

// victim returns the task that DiscardOldest drops for newcomer.
func (m *modelPool) victim(newcomer *modelTask) (victim *modelTask) {
	if m.order == KindCustom {
		var passed []*modelTask
		for victim = m.pop(); victim.inTurn; victim = m.pop() {
			passed = append(passed, victim)
		}
		m.queue = append(m.queue, passed...)
		return victim
	}
	for _, t := range append(slices.Clone(m.queue), newcomer) {
		if !t.inTurn && (victim == nil || m.order == KindPriority && t.priority < victim.priority) {
			victim = t
		}
	}
	return victim
}

// giveUp ends the wait of a blocked submitter or of an accepted task.
func (m *modelPool) giveUp(t *modelTask, reason string) {
	switch t.stage {
	case modelBlocked:
		t.stage, t.reason = modelRefused, reason
		if m.blocked.remove(t, len(m.queue)); t.line != nil {
			t.line.blocked.remove(t, len(t.line.waiting))
		}
	case modelQueued, modelInLine:
		m.drop(t, reason)
	}
}

func (m *modelPool) drop(t *modelTask, reason string) {
	t.stage, t.reason = modelDropped, reason
	if t.bare && !t.handed {
		m.alerts++
	}
	if modelRemove(&m.queue, t); t.line != nil {
		modelRemove(&t.line.waiting, t)
		m.advance(t.line)
	}
	m.settle() // its room is free at once, and its slot after its callbacks
	m.passSlot(t)
}

// finish ends a running task. reason is empty for a success.
func (m *modelPool) finish(t *modelTask, reason string) {
	t.stage, t.reason = modelRan, reason
	if reason == "panic" || reason == "goexit" {
		m.alerts++
	}
	if !t.onCaller {
		m.busy--
	}
	m.passSlot(t)
}

func (m *modelPool) passSlot(t *modelTask) {
	if t.hasSlot {
		t.line.running--
		m.advance(t.line)
	}
}

// inLine returns the oldest task of a line. If that is served by priority, it is
// the oldest of the highest priority for the sign 1, and of the lowest for -1.
func (m *modelPool) inLine(ln *modelLine, sign int) *modelTask {
	best := ln.waiting[0]
	for _, t := range ln.waiting {
		if m.order == KindPriority && m.limits.Running > 1 && sign*t.priority > sign*best.priority {
			best = t
		}
	}
	return best
}

// advance moves a line up.
func (m *modelPool) advance(ln *modelLine) {
	for m.State < executor.StateStop {
		switch slotFree := ln.running < m.limits.Running; {
		case slotFree && len(ln.waiting) > 0:
			t := m.inLine(ln, 1)
			modelRemove(&ln.waiting, t)
			t.inTurn = true
			t.takeSlot()
			m.enqueue(t)
		case len(ln.blocked.tasks) > 0 && slotFree:
			t := ln.blocked.tasks[0]
			t.inTurn = true
			t.takeSlot()
			m.enqueue(t)
			ln.blocked.remove(t, 0)
		case len(ln.blocked.tasks) > 0 && (len(ln.waiting) < m.limits.Waiting || ln.blocked.patience < 0):
			m.joinLine(ln.blocked.tasks[0])
			ln.blocked.remove(ln.blocked.tasks[0], len(ln.waiting))
		default:
			return
		}
	}
}

// interrupt ends the context of a task that is running.
func (m *modelPool) interrupt(t *modelTask, cause string) {
	if t.stage == modelRunning && !t.bare && t.cause == "" {
		t.cause = cause
	}
}

// settle lets everything happen that can happen without time or a caller.
func (m *modelPool) settle() {
	for m.step() {
	}
}

func (m *modelPool) step() bool {
	if len(m.blocked.tasks) > 0 {
		if t := m.blocked.tasks[0]; m.offer(t, m.blocked.patience < 0 && !m.needsLine(t)) {
			m.blocked.remove(t, len(m.queue))
			return true
		} else if m.needsLine(t) {
			m.blocked.remove(t, len(m.queue))
			t.line.blocked.add(t, len(t.line.waiting))
			return true
		}
	}
	unserved := len(m.queue) - m.free()
	switch {
	case m.State >= executor.StateStop && len(m.queue) > 0: // they are being dropped
		return false
	case m.idle() > 0 && (m.Workers > m.Max || m.State != executor.StateRunning && len(m.queue) == 0):
		m.Workers--
	case unserved > 0 && m.Workers < m.Max && (m.Workers < max(m.Core, 1) || m.growFirst || m.QueueCap == 0 || m.backlog() > m.QueueCap):
		m.addWorker()
	case m.idle() > 0 && len(m.queue) > 0 && !m.paused:
		t := m.pop()
		m.blocked.patience--
		if m.start(t); t.line != nil {
			m.advance(t.line)
		}
	default:
		return false
	}
	return true
}

func (m *modelPool) resume() {
	m.paused = false
	for _, t := range slices.Clone(m.blocked.tasks) {
		if t.policy == executor.CallerRuns {
			m.blocked.remove(t, len(m.queue))
			m.runOnCaller(t)
		}
	}
}

func (m *modelPool) shutdown(to executor.State) {
	m.State, m.paused = max(m.State, to), false
	for _, t := range m.tasks {
		if t.stage == modelBlocked {
			m.giveUp(t, "shutdown")
		}
	}
}

// Stop returns the queue in run order, and the tasks of each line.
func (m *modelPool) stop(handBack bool) (queue, lines []*modelTask) {
	m.shutdown(executor.StateStop)
	for len(m.queue) > 0 {
		queue = append(queue, m.pop())
	}
	for i := range m.lines {
		for ln := m.lines[i]; len(ln.waiting) > 0; {
			ln.waiting = slices.Clone(ln.waiting)
			lines = append(lines, m.inLine(&ln, 1))
			modelRemove(&ln.waiting, lines[len(lines)-1])
		}
	}
	for _, t := range slices.Concat(queue, lines) {
		t.handed = handBack
		m.drop(t, "shutdown")
	}
	for _, t := range m.tasks {
		m.interrupt(t, "shutdown")
	}
	return queue, lines
}

// sleep passes time, less than a keep-alive.
func (m *modelPool) sleep(d time.Duration) {
	for end := m.now + d; m.now < end; {
		m.now = end
		var first *modelTask
		for _, t := range m.tasks {
			waits := t.stage == modelBlocked || t.stage == modelQueued || t.stage == modelInLine
			if waits && t.startBy > 0 && t.startBy <= m.now {
				first, m.now = t, t.startBy
			}
		}
		if first != nil {
			m.giveUp(first, "full")
			m.settle()
		}
	}
	for _, t := range m.tasks {
		if t.timeout > 0 && t.startedAt+t.timeout <= m.now {
			m.interrupt(t, "deadline")
		}
	}
}

// surplus returns how many workers leave once they have been idle for the keep-alive.
func (m *modelPool) surplus() int {
	n := m.idle() - len(m.queue)
	if !m.coreTimeout {
		n = min(n, m.Workers-m.Core)
	}
	return max(0, n)
}

// tally derives the counters from the tasks, and notices termination.
func (m *modelPool) tally() {
	s := executor.Stats{State: m.State, Core: m.Core, Max: m.Max, Workers: m.Workers, Largest: m.Largest, QueueCap: m.QueueCap}
	for _, t := range m.tasks {
		switch {
		case t.stage == modelBlocked:
			s.Blocked++
			continue
		case t.stage == modelRefused:
			s.Rejected++
			continue
		case t.stage == modelQueued, t.stage == modelInLine:
			s.Queued++
		case t.stage == modelRunning:
			s.Active++
		case t.reason == "":
			s.Succeeded++
		case t.reason == "failed":
			s.Failed++
		case t.stage == modelRan:
			s.Panicked++
		case t.reason == "discarded":
			s.Discarded++
		default:
			s.Canceled++
		}
		s.Accepted++
	}
	if s.State != executor.StateRunning && s.Queued+s.Active == 0 {
		s.State = executor.StateTerminated
	}
	m.Stats = s
}
