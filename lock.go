package executor

import (
	"sync/atomic"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/probe"
)

// The two locks.
//
// A submitter's fast path takes putMu alone. Everyone else takes takeMu, and adds
// putMu if there is more to do than to end one task and take the next. A field
// that is "guarded by both" is written under both, and may be read under either.
// The suffix Locked means that the caller holds takeMu, and putMu too where the
// comment says so.
//
// Whoever held both locks reconciles the pool on the way out, so nothing else has
// to work out whom a change should wake. Signals are sent, and user code runs,
// only after the locks are released. A lock is released by the function that took
// it, except by those whose names end in AndUnlock, and by rejectLocked.
//
// The small mutexes of futures and nested waits may be taken under a pool's
// locks. No two pools are ever locked together.

// lockDebts is what the holder of takeMu owes before and after releasing it.
type lockDebts struct {
	unsettled []settler    // to settle when both locks are next released
	chores    *chores      // to do afterwards
	wakeups   park.Wakeups // to signal afterwards
	holdsPut  bool         // the holder of takeMu also has putMu
	needsPut  bool         // it must take putMu before it unlocks, because a settler cannot wait
}

// hints are copies of what the locks guard, for submitters to read with none.
type hints struct {
	coreWorkers atomic.Int32 // max(core, 1)
	watching    atomic.Bool  // a new task's context would have to be watched
}

// settler is a gate whose state has changed, so that it may have tasks to let go.
// Putting that off until the end of a change keeps gates from calling each other in a circle.
type settler interface{ settleLocked() }

// lock takes both locks.
func (p *Pool) lock() {
	p.lockTake()
	p.lockPut()
}

// lockTake takes takeMu alone.
func (p *Pool) lockTake() {
	probe.Step()
	p.takeMu.Lock()
}

// lockPut adds putMu to takeMu, unless the caller has it already.
func (p *Pool) lockPut() {
	if !p.owed.holdsPut {
		p.queue.lockBack()
		p.owed.holdsPut = true
	}
}

// unlock releases the locks that the caller holds, and does what had to wait for that.
func (p *Pool) unlock() {
	if c := p.release(); c != nil {
		c.run()
	}
}

// release is unlock, but leaves the chores, if there are any, to the caller.
func (p *Pool) release() *chores {
	l := &p.owed
	if l.needsPut {
		p.lockPut()
	}
	if l.holdsPut {
		p.reconcileLocked()
	}
	if probe.Enabled {
		p.checkInvariantsLocked()
	}
	if l.holdsPut {
		l.holdsPut, l.needsPut = false, false
		p.queue.putMu.Unlock()
	}
	wakeups, chores := l.wakeups, l.chores
	if wakeups.Empty() && chores == nil {
		p.takeMu.Unlock()
		return nil
	}
	l.wakeups, l.chores = park.Wakeups{}, nil
	p.takeMu.Unlock()
	wakeups.Signal()
	return chores
}

// reconcileLocked draws the consequences of whatever has changed. It needs both locks.
func (p *Pool) reconcileLocked() {
	p.settleLocked()
	queued := p.queue.lenLocked()
	if queued > 0 || !p.workers.keptForPending.Empty() {
		p.workers.reconcileLocked(queued)
	}
	q := &p.queue
	if !q.traits.delays || p.watcher.grew || !p.watcher.saturated { // timers are always watched
		p.watcher.reconcileLocked()
	}
	if q.source == nil || q.traits.inbox {
		q.renewFastPathsLocked(queued)
	}
	if queued == 0 && (p.ctl.Load().State() != ctl.Running || !p.life.idlers.Empty()) {
		p.life.windDownLocked()
	}
}

// settleLater has s settled before the locks are released. It needs takeMu.
func (p *Pool) settleLater(s settler) {
	p.owed.unsettled, p.owed.needsPut = append(p.owed.unsettled, s), true
}

// maxPostponed is how many settlers may wait for somebody to take both locks.
const maxPostponed = 32

// settleEventually is settleLater for work that nobody waits for: it can stay
// for the next holder of both locks. A worker is one before it parks.
func (p *Pool) settleEventually(s settler) {
	l := &p.owed
	l.unsettled = append(l.unsettled, s)
	l.needsPut = l.needsPut || len(l.unsettled) >= maxPostponed
}

// settleLocked lets gates pass tasks on, and gives what room there is to blocked submitters. It needs both locks.
func (p *Pool) settleLocked() {
	if len(p.owed.unsettled)+p.blocked.len > 0 {
		p.settleAllLocked()
	}
}

func (p *Pool) settleAllLocked() {
	for l := &p.owed; ; {
		for i := 0; i < len(l.unsettled); i++ {
			probe.Step()
			s := l.unsettled[i]
			l.unsettled[i] = nil
			s.settleLocked()
		}
		if len(l.unsettled) > 0 {
			if l.unsettled = l.unsettled[:0]; cap(l.unsettled) > 64 {
				l.unsettled = nil
			}
		}
		if p.blocked.len > 0 {
			if p.queue.mayAdmitLocked() {
				p.queue.room.admitLocked(p)
			}
			p.held.totalRoom.admitLocked(p)
			p.held.outsideRoom.admitLocked(p)
		}
		if len(l.unsettled) == 0 {
			return
		}
	}
}

// wakeLocked has w, which is on no list, signalled when the locks are released.
func (p *Pool) wakeLocked(w *park.Waiter) { p.owed.wakeups.Add(w) }

// wakeAllLocked empties l, and has its waiters signalled when the locks are released.
func (p *Pool) wakeAllLocked(l *park.List) { p.owed.wakeups.AddAll(l) }

// sleepAndUnlock sleeps on l, which takeMu guards. It reports true if it was woken, and false if done was closed first.
func (p *Pool) sleepAndUnlock(l *park.List, done <-chan struct{}) (woken bool) {
	g := p.newGetter()
	w := &g.waiter
	w.Join(l)
	p.unlock()
	if woken = w.Sleep(done, nil, park.Forever); !woken {
		p.lockTake()
		if woken = !w.Listed(); !woken {
			w.Leave()
		}
		p.unlock()
		if woken {
			w.Collect()
		}
	}
	p.getters.Put(g)
	return woken
}

// chore is work that was decided under the locks and must be done under none. If
// it locks a pool itself it ends with next.add(p.release()), so that a long
// series of consequences, such as a chain of failed dependencies, grows no stack.
type chore func(next *chores)

// chores is a to-do list in three parts. Those that unpin a task come first, since
// another may wait for that. Callbacks come last, so that a slow one holds up no future that has none.
type chores struct{ first, quick, callbacks []chore }

// choresLocked returns the list of what is to be done once the locks are released.
func (p *Pool) choresLocked() *chores {
	if p.owed.chores == nil {
		p.owed.chores = new(chores)
	}
	return p.owed.chores
}

func (c *chores) addFirst(fn chore)    { c.first = append(c.first, fn) }
func (c *chores) addQuick(fn chore)    { c.quick = append(c.quick, fn) }
func (c *chores) addCallback(fn chore) { c.callbacks = append(c.callbacks, fn) }

func (c *chores) add(more *chores) {
	if more != nil {
		c.first = append(c.first, more.first...)
		c.quick = append(c.quick, more.quick...)
		c.callbacks = append(c.callbacks, more.callbacks...)
	}
}

func (c *chores) empty() bool { return len(c.first)+len(c.quick)+len(c.callbacks) == 0 }

// run does the chores, all of them even if one ends in Goexit.
func (c *chores) run() {
	defer func() {
		if !c.empty() {
			c.run()
		}
	}()
	for !c.empty() {
		switch {
		case len(c.first) > 0:
			popChore(&c.first)(c)
		case len(c.quick) > 0:
			popChore(&c.quick)(c)
		default:
			popChore(&c.callbacks)(c)
		}
	}
}

func popChore(list *[]chore) chore {
	fn := (*list)[0]
	(*list)[0], *list = nil, (*list)[1:]
	return fn
}
