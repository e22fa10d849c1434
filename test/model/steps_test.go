package model_test

import (
	"context"
	"slices"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

func (p *player) step() {
	switch n := p.pick(160); {
	case n < 62:
		p.submit()
	case n < 98:
		p.finish()
	case n < 106:
		p.cancel()
	case n < 114:
		p.reconfigure()
	case n < 126:
		p.sleep(pickOf(p, time.Millisecond, time.Millisecond, 2*time.Millisecond, time.Hour))
	case n < 136:
		p.get()
	case n < 140:
		p.newGroupOrWait()
	case n < 144:
		p.configureLines()
	case n < 146:
		p.reset()
	case n < 149:
		p.note("pause")
		p.pool.Pause()
		p.apply(func(m *model) { m.paused = m.State == executor.StateRunning })
	case n < 155:
		p.note("resume")
		p.pool.Resume()
		p.apply((*model).resume)
	case n < 156:
		p.note("prestart")
		started := p.pool.Prestart()
		p.keep(started, func(m *model) bool { return m.prestart() == started })
	case n < 158:
		p.awaitIdle()
	case n < 159:
		p.shutdown()
	case p.model().State != executor.StateRunning && p.oneIn(2):
		p.stop()
	case p.model().State != executor.StateRunning || p.oneIn(3):
		p.shutdownNow()
	}
}

// pickListener returns a running task that is not in a wait, or 0.
func (p *player) pickListener(withContext bool) taskID {
	return p.pickTask(func(t *task) bool { return t.stage == running && !p.model().inWait(t) && (!withContext || !t.bare()) })
}

// finish ends a running task, and reports whether there was one. A task waits for its groups first.
func (p *player) finish() bool {
	id := p.pickListener(false)
	if id == 0 {
		return false
	}
	if i := slices.IndexFunc(p.model().groups[:], func(g group) bool { return g.groupSpec != nil && !g.over && g.owner == id }); i > 0 {
		p.waitForGroup(i)
		return true
	}
	spec, how := p.pool.probes[id].taskSpec, pickOf(p, 0, 0, 0, 0, 0, failed, panicked, exited)
	// Goexit would also end the task that has lent the worker, or the call that is to return the future.
	mayExit := !slices.ContainsFunc(p.candidates, func(m *model) bool {
		return m.tasks[id].lender != 0 || m.tasks[id].onCaller && spec.hasFuture()
	})
	switch {
	case spec.attempts > 0 && p.oneIn(2):
		how = failed
	case how == failed && spec.bare(), how == exited && !mayExit:
		how = 0
	}
	p.note("finish %d %v", id, how)
	p.pool.probes[id].orders <- order{end: how}
	p.apply(func(m *model) { m.finish(&m.tasks[id], how) })
	return true
}

func (p *player) cancel() {
	over := p.oneIn(8)
	id := p.pickTask(func(t *task) bool { return t.stage != refused && over == (t.stage == ended) })
	if id == 0 {
		return
	}
	probe := p.pool.probes[id]
	if probe.future != nil && p.oneIn(2) {
		p.note("cancel the future of %d", id)
		kept := probe.future.Cancel()
		p.keep(kept, func(m *model) bool {
			t := &m.tasks[id]
			defer m.cancel(t)
			return kept == (t.waits() && !t.hasRun)
		})
	} else if probe.cancellable {
		p.note("cancel the context of %d", id)
		probe.cancel()
		p.apply(func(m *model) {
			if t := &m.tasks[id]; t.stage == blocked {
				t.callerEnded = true
			} else if !t.detached && t.group == 0 {
				m.cancel(t)
			}
		})
	}
}

// sleep passes either a moment, of which a whole script has less than a keep-alive, or more than any keep-alive.
func (p *player) sleep(d time.Duration) {
	p.note("sleep %v", d)
	time.Sleep(d)
	p.apply(func(m *model) { m.until, m.longSleep = m.now+d, d == time.Hour })
}

// get has a running task wait for a future. The waits may form a cycle.
func (p *player) get() {
	if !p.features.waits {
		return
	}
	id, awaited := p.pickListener(true), p.pickFuture(true)
	if id == 0 || awaited == 0 || id == awaited {
		return
	}
	p.note("%d waits for %d", id, awaited)
	future := p.pool.probes[awaited].future
	p.pool.probes[id].orders <- order{call: func(ctx context.Context) { _, _ = future.Get(ctx) }}
	p.apply(func(m *model) { m.tasks[id].awaited = awaited })
}

// pickGroup returns a group that can still take tasks, or now and then one that has failed; or 0.
func (p *player) pickGroup() int {
	if !p.features.groups {
		return 0
	}
	open := []int{0}
	for i, g := range p.model().groups {
		if g.groupSpec != nil && !g.over && (!g.ended || p.oneIn(8)) {
			open = append(open, i, i)
		}
	}
	return pickOf(p, open...)
}

func (p *player) newGroupOrWait() {
	m := p.model()
	if i := p.pickGroup(); i > 0 && !m.groups[i].awaited {
		if owner := m.groups[i].owner; owner == 0 || !m.inWait(&m.tasks[owner]) {
			p.waitForGroup(i)
			return
		}
	}
	i := 1 + slices.IndexFunc(m.groups[1:], func(g group) bool { return g.groupSpec == nil })
	if i == 0 || !p.features.groups {
		return
	}
	spec := &groupSpec{path: p.pickPath(), limit: p.pick(3), keepGoing: p.oneIn(2)}
	if !p.oneIn(3) {
		spec.owner = p.pickHost()
	}
	var opts []executor.BatchOption
	if spec.limit > 0 {
		opts = append(opts, executor.MaxInFlight(spec.limit))
	}
	if spec.keepGoing {
		opts = append(opts, executor.ContinueOnError())
	}
	p.note("group %d: %+v", i, *spec)
	p.pool.groups[i].Group = executor.NewGroup(p.pool.contextOf(spec.owner), p.pool.executor(spec.path), opts...)
	p.apply(func(m *model) { m.groups[i].groupSpec = spec })
}

func (p *player) waitForGroup(i int) {
	p.note("wait for group %d", i)
	g := &p.pool.groups[i]
	wait := func(context.Context) {
		err := g.Wait()
		p.pool.locked(func() { g.Failed, g.Returned = err != nil, true })
	}
	if owner := p.model().groups[i].owner; owner != 0 {
		p.pool.probes[owner].orders <- order{call: wait}
	} else {
		go wait(context.Background())
	}
	p.apply(func(m *model) { m.groups[i].awaited = true })
}

func (p *player) reset() {
	id := p.pickTask(func(t *task) bool { return p.pool.probes[t.id].timerFuture() != nil })
	if id == 0 {
		return
	}
	d := time.Duration(p.pick(5)-1) * time.Millisecond
	p.note("reset %d to %v", id, d)
	moved := p.pool.probes[id].timerFuture().Reset(d)
	p.keep(moved, func(m *model) bool { return m.reset(&m.tasks[id], d) == moved })
}

func (p *player) awaitIdle() {
	p.note("await idle")
	s := p.pool
	s.add(&s.calls.Idlers, 1)
	go func() {
		if s.AwaitIdle(context.Background()) == nil {
			s.add(&s.calls.Idlers, -1)
		}
	}()
	p.apply(func(m *model) { m.calls.Idlers++ })
}

func (p *player) shutdown() {
	p.note("shutdown")
	p.pool.Shutdown()
	p.apply((*model).shutdown)
}

// stop is for a pool that has shut down already, so that Stop's two halves do not race with the drain.
func (p *player) stop() {
	p.note("stop")
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	require.ErrorIs(p.t, p.pool.Stop(ctx), context.Canceled)
	p.apply(func(m *model) { m.stop(false) })
}

func (p *player) shutdownNow() {
	p.note("shutdown now")
	tasks := p.pool.ShutdownNow()
	synctest.Wait()
	handed := p.pool.identify(p.t, tasks)
	p.keep(handed, func(m *model) bool { return m.handsBack(handed) })
	p.apply(func(m *model) { m.stop(true) })
}
