package model_test

import (
	"strings"
	"time"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

const (
	maxTasks  = 64
	maxGroups = 3
)

// The lines are one bulkhead and two keys, which lie in the bulkhead or beside it.
const (
	bulkhead = iota
	firstKey
	secondKey
	lineCount

	noLine = -1
)

// model is the contract of a Pool or a ScheduledPool, with its lines and groups, as
// a sequential program. It is a plain value, so that it can be copied and compared.
type model struct {
	*poolSpec
	executor.Stats // but for Active, Queued and Blocked, which are counted on demand

	policy      policyChoice
	maxQueued   int
	coreTimeout bool
	paused      bool

	now, until time.Duration // the script sleeps until then
	busy       int           // workers that hold a task
	overdue    int           // idle workers that may have been so for a keep-alive
	longSleep  bool          // this sleep outlasts any keep-alive

	last       taskID
	queue      idList // oldest first
	dependents idList // those that wait for their dependencies, oldest first
	lines      [lineCount]line
	groups     [maxGroups + 1]group // from 1
	rooms      [roomCount]room

	calls callCounts
	tasks [maxTasks + 1]task // by ID; last, so that most comparisons end before it
}

// callCounts counts callbacks, and the calls of AwaitIdle that have not returned.
type callCounts struct{ Alerts, BeforeExecute, AfterExecute, Dropped, Terminated, Idlers int }

// poolSpec is what never changes about the pool.
type poolSpec struct {
	order                       QueueKind
	growFirst, hooked           bool
	scheduled                   bool
	drainDelayed, drainPeriodic bool
	keysInBulkhead              bool
}

// policyChoice is a RejectPolicy or, past those, a reject handler that goes by priority.
type policyChoice int

func (c policyChoice) isHandler() bool { return c > policyChoice(executor.DiscardOldest) }

func (c policyChoice) policyFor(priority int) executor.RejectPolicy {
	if c.isHandler() {
		return executor.RejectPolicy((int(c) + priority) % 5)
	}
	return executor.RejectPolicy(c)
}

// taskID numbers the submits from 1. It is a rune, so that a string can be a list of them.
type taskID = rune

// idList is a list of tasks that can be compared, and shared between copies of the model.
type idList string

func (l idList) has(id taskID) bool         { return strings.ContainsRune(string(l), id) }
func (l idList) with(id taskID) idList      { return l + idList(id) }
func (l idList) withFirst(id taskID) idList { return idList(id) + l }
func (l idList) first() taskID              { return taskID(l[0]) }
func (l idList) last() taskID               { return taskID(l[len(l)-1]) }

func (l idList) without(id taskID) idList {
	return idList(strings.Replace(string(l), string(id), "", 1))
}

func (l idList) replacing(old, id taskID) idList {
	return idList(strings.Replace(string(l), string(old), string(id), 1))
}

// taskSpec is what was submitted. Zero means none.
type taskSpec struct {
	id       taskID
	method   method
	path     []int // its own line, and then the one around that
	group    int
	host     taskID // the running task whose context makes the submit nested
	priority int
	onFull   *executor.RejectPolicy
	deps     idList

	cancellable, detached, coalesce bool
	maxWait, timeout                time.Duration
	attempts                        int // under Retry
	retryDelay                      time.Duration

	delay, period        time.Duration
	catchUp, stopOnError bool
}

type method string

const (
	byExecute        method = "Execute"
	byTryExecute     method = "TryExecute"
	byExecuteContext method = "ExecuteContext"
	bySubmit         method = "Submit"
	byGo             method = "Go"
	byTryGo          method = "TryGo"
	bySchedule       method = "Schedule"
	byFixedRate      method = "ScheduleAtFixedRate"
	byFixedDelay     method = "ScheduleWithFixedDelay"
	byCalendar       method = "ScheduleOn"
)

func (s *taskSpec) bare() bool      { return s.method == byExecute || s.method == byTryExecute }
func (s *taskSpec) tries() bool     { return s.method == byTryExecute || s.method == byTryGo }
func (s *taskSpec) series() bool    { return s.period > 0 }
func (s *taskSpec) timer() bool     { return s.method == bySchedule || s.series() }
func (s *taskSpec) hasFuture() bool { return s.method == bySubmit || s.timer() }

// mayWaitOutside reports whether the task may be held outside any line.
func (s *taskSpec) mayWaitOutside() bool { return s.attempts > 0 || s.deps != "" }

type stage uint8

const (
	submitting stage = iota // its submitter is about to offer it
	blocked
	refused

	forSeat // the five in which an accepted task waits
	forDependencies
	forAttempt
	inLine
	queued

	claimed // it is the first task of a new worker
	running
	ending   // it has returned, or was dropped as it started, and still has its worker
	dropping // it has left the place where it waited, and still has its slots
	ended
)

// task is what has become of a submit. A series is one task, which stands for its latest run.
type task struct {
	*taskSpec
	stage stage
	fate  fate // of the refusal, the drop or the run

	// Its submit.
	policy      executor.RejectPolicy // the one that it met, if metPolicy
	metPolicy   bool
	exceeds     bool // it is accepted beyond the bounds
	overdue     bool // it has waited long enough to pass the bounds on the whole pool
	callerEnded bool // the submitter's context has ended
	seated      bool // it counts against its group's MaxInFlight

	// Its wait.
	due        time.Duration // when it was submitted, or is due
	at         int           // the index in path of the line that it is in
	counted    bool          // it takes room in that line, or in the queue
	outside    bool          // it is held outside any line
	wasHeld    bool
	handedBack bool
	claims     [lineCount]claim

	// Its run.
	runs      int
	hasRun    bool // for a series: this run has
	startedAt time.Duration
	cause     fate // why the run's context has ended
	stopped   bool // from outside, and not by its Timeout
	canceled  bool // by its future or its context
	onCaller  bool
	lender    taskID // the task whose wait runs it
	guest     taskID // the task that its own wait runs
	awaited   taskID // the task that it waits for
}

func (t *task) waits() bool { return forSeat <= t.stage && t.stage <= queued }
func (t *task) held() bool  { return t.waits() && t.stage != queued }

// fate is the set of errors that an error matches. 0 is nil.
type fate uint16

const (
	notRun fate = 1 << iota
	failed
	panicked
	exited
	shutDown
	full
	discarded
	canceled
	timedOut
	someError // one that the model does not know, or does not try to predict
)

// all yields every task so far.
func (m *model) all(yield func(*task) bool) {
	for id := taskID(1); id <= m.last && yield(&m.tasks[id]); id++ {
	}
}

func (m *model) count(match func(*task) bool) (n int) {
	for t := range m.all {
		if match(t) {
			n++
		}
	}
	return n
}

func (m *model) countIn(l idList, match func(*task) bool) (n int) {
	for _, id := range l {
		if match(&m.tasks[id]) {
			n++
		}
	}
	return n
}

func takesRoom(t *task) bool { return t.counted }

func (m *model) queuedTasks() int {
	return m.count(func(t *task) bool { return t.waits() || t.stage == dropping })
}

func (m *model) activeTasks() int {
	return m.count(func(t *task) bool { return claimed <= t.stage && t.stage <= ending })
}
