package executor

import (
	"math/rand/v2"
	"reflect"
	"runtime"
	"sync/atomic"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/table"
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
	entry  table.Entry[uint32, loan] // in lifetime.loans, under its tag, if inline
	inline bool                      // it is not the task that has the worker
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
	if ls.slots.remove(l); l.inline {
		p.life.loans.Remove(&l.entry)
	}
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
	l := ls.addLocked(t)
	tag := l.registerLocked()
	todo := p.release()
	before()
	mark(tag, tagBits)(tag, tagBits-1, func() { p.runAndFinish(t, r, todo) })
}

// Who may lend.
//
// A wait names a task through its context. If that task's worker is lent already,
// the caller is either the task on the loan, which may lend in turn, or another
// goroutine beside it, which must wait. The context cannot tell them apart, and
// Go has no goroutine identity. But the task on a loan has the loan on its own
// stack. So each loan has a random tag, and spells it in the frames under its
// task. A caller finds its own loan by the nearest tag on its stack.
//
// The caller may also be a task that some other worker took, and that the last
// loan waits for. So while that sleeps in a wait, any task may run another on its
// own goroutine. It gets no slot that way, since the sleeper may wake.

const tagBits = 20

// registerLocked gives an inline loan a tag that no other in the pool has, unless nearly all are taken.
func (l *loan) registerLocked() (tag uint32) {
	loans := &l.task.pool.life.loans
	for range 8 {
		if tag = rand.N[uint32](1 << tagBits); loans.Get(table.KeyOf(tag)) == nil {
			break
		}
	}
	l.inline = true
	loans.Add(&l.entry, table.KeyOf(tag), l)
	return tag
}

// mark returns the function whose frame stands for the highest of so many low bits of tag.
//
//go:noinline
func mark(tag uint32, bits int) func(tag uint32, bits int, fn func()) {
	switch {
	case bits == 0:
		return func(_ uint32, _ int, fn func()) { fn() }
	case tag>>(bits-1)&1 == 1:
		return markOne
	}
	return markZero
}

func markOne(tag uint32, bits int, fn func())  { mark(tag, bits)(tag, bits-1, fn) }
func markZero(tag uint32, bits int, fn func()) { mark(tag, bits)(tag, bits-1, fn) }

func entryOf(fn any) uintptr { return runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Entry() }

// stackInfo is what a goroutine's stack says about it.
type stackInfo struct {
	known  bool
	inTask bool // it is running a task
	onLoan bool // that is on a loan
	tag    uint32
}

// loanLocked returns the loan in p that the goroutine runs, or nil.
func (s stackInfo) loanLocked(p *Pool) *loan {
	if !s.onLoan {
		return nil
	}
	return p.life.loans.Get(table.KeyOf(s.tag))
}

func readStack() stackInfo {
	one, zero, work := entryOf(markOne), entryOf(markZero), entryOf((*worker).work)
	for size := 64; ; size *= 4 {
		pcs, s, bits := make([]uintptr, size), stackInfo{known: true}, 0
		n := runtime.Callers(0, pcs)
		for i := 0; i < n && !s.inTask; i++ {
			var entry uintptr
			if f := runtime.FuncForPC(pcs[i] - 1); f != nil {
				entry = f.Entry()
			}
			switch entry {
			case one:
				s.tag |= 1 << bits
				bits++
			case zero:
				bits++
			}
			s.onLoan = bits == tagBits
			s.inTask = s.onLoan || entry == work
		}
		if s.inTask || n < size {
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
	s, lender := l.wait.stackInfo(), parent.links.loan
	if own := s.loanLocked(l.pool); own != nil {
		if lender, l.loans = own, own.loans; !own.loans.outlast(own.task) {
			return true
		}
	}
	if s.inTask {
		if l.loans.tasks.Back().asleep.Load() > 0 {
			l.loans = new(loans)
			return true
		}
		l.follow(&l.loans.idle, true)
	}
	l.follow(&lender.free, true)
	return false
}

// fallAsleep notes that the wait's goroutine is about to sleep, in case it runs a
// task on a loan in p. It returns the function to call on waking.
func (w *nestedWait) fallAsleep(p *Pool) (wake func()) {
	wake = func() {}
	if w.parentIn(p) == nil || !w.stackInfo().onLoan {
		return wake
	}
	p.lockTake()
	defer p.unlock()
	own := w.stack.loanLocked(p)
	if own == nil {
		return wake
	}
	if own.asleep.Add(1); !own.loans.outlast(own.task) {
		own.loans.idle.notifyOneLocked()
	}
	return func() { own.asleep.Add(-1) }
}
