package executor

import (
	"reflect"
	"runtime"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
)

// loans is the tasks that share one worker: the one that has it, the one that its
// nested wait runs inline, and so on. Only the last may lend it further. It is guarded by takeMu.
type loans struct {
	tasks list.List[loan]
	slots lentSlots
	idle  followerList // waits by other tasks, for the last task to fall asleep in a wait

	// A goroutine that a task has started may keep the worker after the task has returned.
	heldWorker *worker
	worker     park.List // where that worker sleeps meanwhile
}

// loan is one task's place among them.
type loan struct {
	loans  *loans
	task   *task
	depth  int
	node   list.Node[loan]
	free   followerList // waits with its task's context, for it to be the last again
	asleep atomic.Int32 // its task sleeps in a nested wait; raised under takeMu
}

// loans returns those that t takes part in, or nil. It needs takeMu.
func (t *task) loans() *loans {
	if t.links == nil || t.links.loan == nil {
		return nil
	}
	return t.links.loan.loans
}

// loansLocked returns those that the running task t takes part in, and begins them if there are none.
func (t *task) loansLocked() *loans {
	if t.loans() == nil {
		new(loans).addLocked(t)
	}
	return t.loans()
}

func (ls *loans) addLocked(t *task) *loan {
	l := &loan{loans: ls, task: t}
	if last := ls.tasks.Back(); last != nil {
		l.depth = last.depth + 1
	}
	ls.tasks.Push(&l.node, l)
	t.linksLocked().loan = l
	ls.slots.add(l)
	return l
}

// outlast reports whether another task still runs on t's worker.
func (ls *loans) outlast(t *task) bool { return ls.tasks.Back().task != t }

// endLocked is told that the loan's task has stopped running.
func (l *loan) endLocked() {
	ls, p := l.loans, l.task.pool
	ls.tasks.Remove(&l.node)
	ls.slots.remove(l)
	l.task.links.loan = nil
	l.free.notifyAllLocked()
	if last := ls.tasks.Back(); last != nil {
		last.free.notifyOneLocked()
	}
	ls.idle.notifyOneLocked()
	if w := ls.heldWorker; w != nil && ls.tasks.Empty() {
		w.lentOut = nil
		p.workers.busy--
		p.wakeAllLocked(&ls.worker)
	}
}

// runInlineAndUnlock runs t, which can run now, on the calling goroutine. It calls before first, with no lock.
func (ls *loans) runInlineAndUnlock(t *task, before func()) {
	p := t.pool
	if !t.isHeld() {
		p.queue.room.countStart()
	}
	p.withdrawLocked(t)
	r := p.claimAsGuestLocked(t)
	depth := ls.addLocked(t).depth
	todo := p.release()
	before()
	markStack(marksFor(depth), func() { p.runAndFinish(t, r, todo) })
}

// Who may lend.
//
// A wait names a task through its context. If that task's worker is lent already,
// the caller is either the task on the loan, which may lend in turn, or another
// goroutine beside it, which must wait. The context cannot tell them apart, and
// Go has no goroutine identity. But the task on a loan has the loan on its own
// stack. So each loan leaves a few frames of markStack there, as many as its
// depth says, and a caller compares the nearest such frames with the last loan.
//
// The caller may also be a task that some other worker took, and that the last
// loan waits for. So any task may use the worker while its last loan sleeps in a wait.

func marksFor(depth int) int { return depth%16 + 1 }

//go:noinline
func markStack(marks int, fn func()) {
	if marks > 1 {
		markStack(marks-1, fn)
	} else {
		fn()
	}
}

func funcName(fn any) string { return runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name() }

// stackInfo is what a goroutine's stack says about it.
type stackInfo struct {
	known  bool
	inTask bool // it is running a task
	marks  int  // the length of the nearest run of markStack frames
}

func readStack() stackInfo {
	markName, workName := funcName(markStack), funcName((*worker).work)
	for size := 64; ; size *= 4 {
		pcs, s := make([]uintptr, size), stackInfo{known: true}
		n := runtime.Callers(0, pcs)
		for frames, more := runtime.CallersFrames(pcs[:n]), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); frame.Function == markName {
				s.marks, s.inTask = s.marks+1, true
			} else if s.marks > 0 || frame.Function == workName {
				s.inTask = true
				return s
			}
		}
		if n < size {
			return s
		}
	}
}

func (w *nestedWait) stackInfo() stackInfo {
	if !w.stack.known {
		w.stack = readStack()
	}
	return w.stack
}

// borrowWorkerLocked reports whether the lead's wait, which is nested in parent,
// may run a task on that one's worker now. If not, the lead is told when to ask again.
func (l *lead) borrowWorkerLocked(parent *task) bool {
	ls := parent.loansLocked()
	if l.loans = ls; !ls.outlast(parent) {
		return true
	}
	last, s := ls.tasks.Back(), l.wait.stackInfo()
	if s.marks == marksFor(last.depth) || s.inTask && last.asleep.Load() > 0 {
		return true
	}
	if s.inTask {
		l.follow(&ls.idle, true)
	}
	l.follow(&parent.links.loan.free, true)
	return false
}

// fallAsleep notes that the wait's goroutine is about to sleep, in case it runs a
// task on a loan in p. It returns the function to call on waking.
func (w *nestedWait) fallAsleep(p *Pool) (wake func()) {
	wake = func() {}
	parent := w.parentIn(p)
	if parent == nil {
		return wake
	}
	p.lockTake()
	defer p.unlock()
	if parent.Returned() || parent.Data.task.loans() == nil {
		return wake
	}
	own := parent.Data.task.links.loan
	ls := own.loans
	if ls.outlast(own.task) {
		own = ls.markedLocked(w.stackInfo().marks)
	}
	if own == nil || own.depth == 0 {
		return wake
	}
	own.asleep.Add(1)
	ls.idle.notifyOneLocked()
	return func() { own.asleep.Add(-1) }
}

// markedLocked returns the latest loan that has left so many marks, or nil.
func (ls *loans) markedLocked(marks int) *loan {
	if marks > 0 {
		for l := range ls.tasks.Backward() {
			if marksFor(l.depth) == marks {
				return l
			}
		}
	}
	return nil
}
