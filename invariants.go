package executor

import (
	"fmt"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/fifo"
)

// maxRecount is the most tasks or workers that an unlock counts afresh.
const maxRecount = 64

// checkInvariantsLocked panics if the pool is not as every unlock must leave it.
// It is called only under the build tag "invariants".
func (p *Pool) checkInvariantsLocked() {
	q := &p.queue
	if !p.owed.holdsPut {
		q.putMu.Lock()
		defer q.putMu.Unlock()
	}
	must := func(ok bool, what string) {
		if !ok {
			panic(fmt.Sprintf("executor: broken invariant: %s", what))
		}
	}
	c, queued, inbox := p.ctl.Load(), q.lenLocked(), 0
	if q.source != nil {
		inbox = q.fifo.Len()
	}
	tasks := uint64(p.queuedLocked() + inbox + p.counts.active)
	for _, n := range p.counts.ended {
		tasks += n
	}
	must(tasks == q.accepted, "every accepted task is waiting, running or finished")
	must(p.workers.busy >= 0 && p.workers.busy+p.workers.away+p.idle.searching <= c.Workers(), "every worker is counted in ctl")
	must(q.permits <= 0 || q.permits <= q.roomLocked()-inbox || q.roomLocked() > Unbounded/2, "the permits are no more than the room")
	must(q.room.empty() || q.roomLocked() <= 0, "no submitter waits while there is room")
	must(queued+inbox == 0 || c.Workers() > 0, "a queued task has a worker")
	must(queued+inbox == 0 || p.life.paused || q.traits.delays || p.idle.stack.Empty() || p.idle.searching > 0,
		"if a task may start and a worker is parked, some worker is searching")
	must(c.State() < ctl.Stop || queued+p.held.tasks.Len() == 0, "no task waits after ShutdownNow")
	must(q.unwatched == 0 || queued+inbox == 0 || !p.watcher.saturatedLocked(), "a context is watched unless a worker is free")
	if queued+inbox+p.held.tasks.Len() <= maxRecount && c.Workers() <= maxRecount {
		p.recountLocked(must)
	}
}

// recountLocked compares the pool's counters with what its lists hold.
func (p *Pool) recountLocked(must func(ok bool, what string)) {
	q := &p.queue
	var queued, uncounted, outside, busy, away int
	count := func(t *task) {
		if queued++; t.isUncounted() {
			uncounted++
		}
		must(t == nil || t.stage() == stageWaiting && !t.isHeld(), "a queued task is waiting, and not held")
	}
	if q.source != nil {
		for _, t := range q.source.tasks() {
			count(t)
		}
	} else {
		for _, slot := range q.fifo.From(fifo.Mark[task]{}) {
			count(slot.Ref)
			must(slot.Ref == nil || slot.Ref.slot == slot, "a queued task knows its slot")
		}
	}
	must(queued == q.lenLocked() && uncounted == q.uncounted, "the queue's counters match its tasks")
	for _, t := range p.held.tasks.Values() {
		must(t.stage() == stageWaiting && t.heldAt() != nil, "a held task is waiting at a gate")
		must(t.watch.in != &p.watcher.deferred, "a held task's watch is not put off")
		if t.links.outside {
			outside++
		}
	}
	must(outside == p.held.outside, "the tasks held outside any line are counted")
	for w := range p.workers.all.All() {
		if w.hasJob || w.lentOut != nil {
			busy++
		}
		if w.away {
			away++
		}
	}
	must(busy == p.workers.busy && away == p.workers.away, "the workers' counters match the workers")
}
