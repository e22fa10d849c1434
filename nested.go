package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
	"github.com/executor/executor/internal/probe"
	"github.com/executor/executor/internal/taskctx"
)

// Nested waits.
//
// A wait inside a task holds a worker that the awaited task may need, so it runs
// that task itself, and whatever must come first. It keeps a lead for each task
// that it is after: the awaited ones, and those that they depend on. Examining a
// lead, under the locks of its task's pool, either yields a task to run or leaves
// the lead following the lists on which it will hear of a change:
//
//	the task's own      it has entered the queue or a gate, or has finished
//	a line's            a slot has gone to a task that has not started
//	a worker's          its loan has ended
//	the pool's          Resume has been called
//	an alarm            the task, or a token, is due
//
// Every notification only means "look again". Thousands of waits may follow one
// line or one worker, and any of them can use what is on offer, so those lists
// notify one follower. A lead that stops following such a list, for whatever
// reason, notifies the next in its stead; one that looks and follows it again has
// shown that nothing is on offer. A wait that is busy running a task cannot look,
// so its leads pass notifications on at once. Likewise, of one wait's leads that
// are stuck at the same list, only the first follows it.

// parentTask returns the context of the nearest task, still running on p, from
// which ctx derives, or nil if a call with ctx is not nested. It must not be called under a lock.
func (p *Pool) parentTask(ctx context.Context) *runContext {
	for c := taskctx.Nearest[*place](ctx); c != nil; {
		probe.Step()
		switch at := c.Data; {
		case c.Data.pool == p && !c.Returned():
			return c
		case c.Data.pool != p && at.guest:
			c = at.beyond
		default:
			c = taskctx.Nearest[*place](c.Parent)
		}
	}
	return nil
}

// beyondGuests returns the nearest task context behind ctx that is not a guest's
// of p. With it, a search for another pool's task skips any depth of nesting at once.
func (p *Pool) beyondGuests(ctx context.Context) *runContext {
	c := taskctx.Nearest[*place](ctx)
	if c != nil && c.Data.pool == p && c.Data.guest {
		return c.Data.beyond
	}
	return c
}

// mayBeHelped reports whether a wait with ctx may have to run t, or something that t depends on.
func (t *task) mayBeHelped(ctx context.Context) bool {
	if t.x != nil && t.x.needsPool {
		return taskctx.Nearest[*place](ctx) != nil
	}
	return t.pool.parentTask(ctx) != nil
}

// nestedWait is one call's search for tasks to run. Its fields are that call's, unless they say otherwise.
type nestedWait struct {
	ctx     context.Context
	parents []poolParent
	leads   list.List[lead]
	todo    []*lead                            // leads to examine, the last first
	seen    map[*future]bool                   // the prerequisites that have had a lead
	stuck   map[*followerList]*list.List[lead] // the leads that are stuck at each list
	stack   stackInfo
	waiter  *park.Waiter // nil until it sleeps

	mu       sync.Mutex
	notified []*lead // guarded by mu: leads to examine, which may owe a notification
	asleep   bool    // guarded by mu
	busy     bool    // guarded by mu: it is running a task, or is over
}

type poolParent struct {
	pool   *Pool
	parent *runContext // nil if the wait is not nested there
}

// lead is something that a nested wait is after: a task, the task of a future, or more tasks.
type lead struct {
	wait   *nestedWait       // immutable
	pool   *Pool             // immutable
	task   *task             // immutable
	future *future           // immutable
	more   func(*lead) *task // immutable; called with both locks
	listed bool              // guarded by wait.mu: it is in todo or notified

	// Guarded by the pool's takeMu.
	following []*follower
	alarm     alarm

	// The wait's.
	inLeads  list.Node[lead]
	inStuck  list.Node[lead]
	stuckAt  *followerList
	expanded bool // its prerequisites have leads

	// What an examination has found so far.
	loans  *loans // those of the worker that the wait can lend
	wanted []*follower
	wakeAt time.Duration
}

// followerList is the leads to notify of one kind of change. It is guarded by takeMu.
type followerList struct{ followers list.List[follower] }

type follower struct {
	lead   *lead
	list   *followerList
	node   list.Node[follower]
	shared bool // the list notifies one follower at a time
}

func (f *followerList) notifyAllLocked() {
	for !f.followers.Empty() {
		f.notifyOneLocked()
	}
}

// notifyOneLocked notifies the oldest follower whose wait can look now, and those before it.
func (f *followerList) notifyOneLocked() {
	if f.followers.Empty() {
		return
	}
	for lists := []*followerList{f}; len(lists) > 0; lists = lists[1:] {
		if first := lists[0].followers.Front(); first != nil {
			lists[0].followers.Remove(&first.node)
			if !first.lead.notifyLocked() {
				lists = append(lists, first.lead.unfollowLocked()...)
			}
		}
	}
}

// notifyLocked has l examined again, and reports whether that will be soon.
func (l *lead) notifyLocked() bool {
	probe.Step()
	w := l.wait
	w.mu.Lock()
	defer w.mu.Unlock()
	if !l.listed {
		l.listed, w.notified = true, append(w.notified, l)
	}
	if w.asleep {
		w.asleep = false
		l.pool.wakeLocked(w.waiter)
	}
	return !w.busy
}

func (l *lead) ringLocked() {
	if !l.notifyLocked() {
		l.passOnLocked()
	}
}

// unfollowLocked stops following anything, and returns the lists to which l now owes a notification.
func (l *lead) unfollowLocked() (owed []*followerList) {
	for _, f := range l.following {
		if f.node.Linked() {
			f.list.followers.Remove(&f.node)
		}
		if f.shared {
			owed = append(owed, f.list)
		}
	}
	l.following = nil
	l.pool.alarms.stopLocked(&l.alarm)
	return owed
}

func (l *lead) passOnLocked() {
	for _, owed := range l.unfollowLocked() {
		owed.notifyOneLocked()
	}
}

// follow asks, during an examination, to hear from a list if that yields no task.
func (l *lead) follow(f *followerList, shared bool) {
	l.wanted = append(l.wanted, &follower{lead: l, list: f, shared: shared})
}

// lookAgainAt is follow for a time.
func (l *lead) lookAgainAt(at time.Duration) { l.wakeAt = min(l.wakeAt, at) }

// helpFuture runs what it can for f, whose task is on p. It returns when f has
// resolved, when there is nothing left that it could ever run, or when it gives up.
func helpFuture(ctx context.Context, mayGiveUp bool, f *future, p *Pool) {
	w := &nestedWait{ctx: ctx}
	w.add(&lead{pool: p, future: f})
	w.run(p, mayGiveUp, f.resolved)
	if parent := w.parentIn(p); parent != nil && !f.resolved() {
		defer parent.Data.timeWait(p)()
		defer w.fallAsleep(p)()
		f.sleep(p, w.done(mayGiveUp))
	}
}

// timeWait starts a clock, and returns the function that adds its reading to the nested waits of the place's task.
func (at *place) timeWait(p *Pool) (stop func()) {
	if !at.timed.Load() {
		return func() {}
	}
	began := p.now()
	return func() { at.nestedWaits.Add(int64(p.now() - began)) }
}

func (w *nestedWait) add(l *lead) {
	l.wait, l.listed, l.alarm.handler = w, true, l
	w.leads.Push(&l.inLeads, l)
	w.todo = append(w.todo, l)
}

// again has a lead examined again.
func (w *nestedWait) again(l *lead) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !l.listed {
		l.listed, w.todo = true, append(w.todo, l)
	}
}

// next returns a lead to examine. If there is none it returns nil, and the wait counts as asleep.
func (w *nestedWait) next() (l *lead) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = false
	from := &w.notified
	if len(*from) == 0 {
		from = &w.todo
	}
	if n := len(*from); n > 0 {
		l, (*from)[n-1], *from = (*from)[n-1], nil, (*from)[:n-1]
		l.listed = false
		return l
	}
	if w.waiter == nil {
		w.waiter = new(park.Waiter)
		w.waiter.Init()
	}
	w.asleep = true
	return nil
}

// run examines leads until reached reports true, none is left, or it gives up. p is the awaited task's pool.
func (w *nestedWait) run(p *Pool, mayGiveUp bool, reached func() bool) {
	if parent := w.parentIn(p); parent != nil {
		defer parent.Data.timeWait(p)()
	}
	defer func() {
		w.beginBusy()
		for l := range w.leads.All() {
			l.passOn()
		}
	}()
	for !w.leads.Empty() && !reached() && (!mayGiveUp || w.ctx.Err() == nil) {
		if l := w.next(); l != nil {
			if l.inLeads.Linked() {
				l.examine()
			}
			continue
		}
		w.sleep(p, w.done(mayGiveUp))
	}
}

func (w *nestedWait) done(mayGiveUp bool) <-chan struct{} {
	if !mayGiveUp {
		return nil
	}
	return w.ctx.Done()
}

// sleep follows a call of next that returned nil.
func (w *nestedWait) sleep(p *Pool, done <-chan struct{}) {
	defer w.fallAsleep(p)()
	if w.waiter.Sleep(done, nil, park.Forever) {
		return
	}
	w.mu.Lock()
	signalled := !w.asleep
	w.asleep = false
	w.mu.Unlock()
	if signalled {
		w.waiter.Collect()
	}
}

// beginBusy passes on the notifications that the wait cannot act on for now.
func (w *nestedWait) beginBusy() {
	w.mu.Lock()
	notified := w.notified
	w.busy, w.notified = true, nil
	w.mu.Unlock()
	for _, l := range notified {
		l.passOn()
	}
	w.todo = append(w.todo, notified...)
}

func (l *lead) passOn() {
	l.pool.lockTake()
	l.passOnLocked()
	l.pool.unlock()
}

// parentIn returns the running task that makes the wait nested in p, or nil.
func (w *nestedWait) parentIn(p *Pool) *runContext {
	i := slices.IndexFunc(w.parents, func(pp poolParent) bool { return pp.pool == p })
	if i < 0 {
		i, w.parents = len(w.parents), append(w.parents, poolParent{p, p.parentTask(w.ctx)})
	}
	if known := &w.parents[i]; known.parent != nil && known.parent.Returned() {
		known.parent = p.parentTask(w.ctx)
	}
	return w.parents[i].parent
}

// examine looks at the lead, and runs a task for it if it can.
func (l *lead) examine() {
	w, p := l.wait, l.pool
	parent := w.parentIn(p)
	p.lock()
	if parent != nil && parent.Returned() {
		p.unlock()
		w.again(l)
		return
	}
	owed := l.unfollowLocked()
	l.loans, l.wanted, l.wakeAt = nil, nil, park.Forever
	t, own, stays := l.lookLocked(parent)
	if t != nil {
		l.wanted, l.wakeAt, own = nil, park.Forever, nil
	}
	l.subscribeLocked(own)
	for _, f := range owed {
		if !slices.ContainsFunc(l.following, func(g *follower) bool { return g.list == f }) {
			f.notifyOneLocked()
		}
	}
	if !stays {
		w.leads.Remove(&l.inLeads)
	}
	if t == nil {
		p.unlock()
		return
	}
	if stays {
		w.again(l)
	}
	l.loans.runInlineAndUnlock(t, w.beginBusy)
}

// lookLocked returns a task to run for the lead, if there is one now; the list
// that tells of the lead's own task, if any; and whether the lead is of use afterwards.
func (l *lead) lookLocked(parent *runContext) (run *task, own *followerList, stays bool) {
	w, p, t := l.wait, l.pool, l.task
	switch {
	case l.more != nil:
		if t = l.more(l); t != nil {
			w.again(l)
			w.add(&lead{pool: p, task: t})
		}
		return nil, nil, true
	case l.future != nil:
		t = l.future.task.Load()
	}
	mayReturn := t != nil && t.x != nil // only a task with options may wait again, or have a successor
	switch {
	case t == nil, t.stage() == stageFinished, t.stage() != stageWaiting && !mayReturn:
		return nil, nil, false
	case t.stage() != stageWaiting:
		return nil, &t.linksLocked().followers, true
	}
	l.expandLocked(t)
	switch {
	case parent == nil:
	case p.life.paused:
		l.follow(&p.life.resumed, false)
	case l.borrowWorkerLocked(parent.Data.task):
		run = l.findLocked(t)
	}
	if run != nil {
		return run, nil, mayReturn
	}
	return nil, &t.linksLocked().followers, true
}

// expandLocked adds leads for t's prerequisites.
func (l *lead) expandLocked(t *task) {
	if l.expanded || !t.hasGates() {
		return
	}
	l.expanded = true
	w := l.wait
	for _, g := range t.x.gates {
		for _, f := range slices.Backward(g.prerequisitesLocked()) {
			if first := f.task.Load(); first != nil && !w.seen[f] {
				if w.seen == nil {
					w.seen = map[*future]bool{}
				}
				w.seen[f] = true
				w.add(&lead{pool: first.pool, future: f})
			}
		}
	}
}

// findLocked returns t, which is waiting, if it can run now, or a task that must run before it, or nil.
func (l *lead) findLocked(t *task) *task {
	if d := l.pool.queue.delayLocked(t); d > 0 {
		l.lookAgainAt(addTime(l.pool.now(), d))
		return nil
	}
	if g := t.heldAt(); g != nil {
		return g.helpLocked(l)
	}
	return t
}

// subscribeLocked follows own, which may be nil, and what the examination has asked for.
func (l *lead) subscribeLocked(own *followerList) {
	var at *followerList
	if len(l.wanted) > 0 {
		at = l.wanted[0].list
	}
	if !l.wait.stickAt(l, at) {
		l.wanted, l.wakeAt = nil, park.Forever
	}
	if own != nil {
		l.follow(own, false)
	}
	l.following, l.wanted = l.wanted, nil
	for _, f := range l.following {
		f.list.followers.Push(&f.node, f)
	}
	if l.wakeAt != park.Forever {
		l.pool.alarms.setLocked(&l.alarm, l.wakeAt)
	}
}

// stickAt notes the list, or nil, at which l is stuck, and reports whether l is the first lead there.
func (w *nestedWait) stickAt(l *lead, at *followerList) (first bool) {
	if old := l.stuckAt; old != nil && old != at {
		group := w.stuck[old]
		wasFirst := group.Front() == l
		if group.Remove(&l.inStuck); group.Empty() {
			delete(w.stuck, old)
		} else if wasFirst {
			w.again(group.Front())
		}
	}
	if l.stuckAt = at; at == nil {
		return true
	}
	if w.stuck == nil {
		w.stuck = map[*followerList]*list.List[lead]{}
	}
	if w.stuck[at] == nil {
		w.stuck[at] = new(list.List[lead])
	}
	if !l.inStuck.Linked() {
		w.stuck[at].Push(&l.inStuck, l)
	}
	return w.stuck[at].Front() == l
}
