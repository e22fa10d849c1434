package inspect

import (
	"log/slog"
	"runtime/debug"
	"time"
)

// Each probe has one timer, which is set while some run is unreported and no
// report is under way. It is set when the first such run begins and stopped when
// the last one ends, so an idle pool has none. It does not move when the oldest
// run ends: it then fires early, finds nothing due, and is set for the next. While
// a report is under way nothing sets it, and the report does so when it is done.

const (
	// restFactor says how many times longer than it took to read the stacks a
	// probe waits before it reads them again, so that a StuckAfter that most tasks
	// exceed does not keep a core busy.
	restFactor = 9

	// loggedAtOnce is how many of the tasks that are found stuck together get a line in the log.
	loggedAtOnce = 20
)

// setTimerLocked sets the timer for the oldest unreported run, if one is needed.
func (p *Probe) setTimerLocked(now time.Duration) {
	oldest, limit := p.unreported.Front(), p.inspector.StuckAfter
	if oldest == nil || limit == 0 || p.reporting {
		return
	}
	wait := max(limit-max(0, now-oldest.run.start), p.restUntil-now)
	if p.timer == nil {
		p.timer = time.AfterFunc(wait, p.reportStuck)
	} else {
		p.timer.Reset(wait)
	}
}

// takeStuck returns the runs that are due a report. If there are any, the caller owes a call of doneReporting.
func (p *Probe) takeStuck() (stuck []run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.reporting {
		return nil // the timer was set again just as it fired
	}
	now := p.now()
	for s := range p.unreported.All() {
		if now-s.run.start < p.inspector.StuckAfter {
			break
		}
		p.unreported.Remove(&s.node)
		p.reported.Push(&s.node, s)
		s.list = &p.reported
		stuck = append(stuck, s.run)
	}
	p.reporting = len(stuck) > 0
	p.setTimerLocked(now)
	return stuck
}

func (p *Probe) doneReporting(restUntil time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reporting, p.restUntil = false, restUntil
	p.setTimerLocked(p.now())
}

// reportStuck is the timer's function.
func (p *Probe) reportStuck() {
	stuck := p.takeStuck()
	if len(stuck) == 0 {
		return
	}
	in, now, began := p.inspector, time.Now(), p.now()
	report, unlogged := in.OnStuck, 0
	if report == nil {
		report, unlogged = logStuck, max(0, len(stuck)-loggedAtOnce)
		stuck = stuck[:len(stuck)-unlogged]
	}
	stacks := in.stacksOf(stuck)
	took := p.now() - began
	defer p.doneReporting(began + took + restFactor*took)

	for i, r := range stuck {
		guarded(func() { report(r.describe(now), stacks[i].String()) })
	}
	if unlogged > 0 {
		guarded(func() { slog.Warn("executor: more tasks are stuck", "pool", p.name, "count", unlogged) })
	}
}

func logStuck(t Task, stack string) {
	slog.Warn("executor: task is stuck",
		"pool", t.Pool, "task", t.Name, "key", keyText(t.Key), "attempt", t.Attempt, "age", t.Age, "stack", stack)
}

// guarded calls user code and waits for it. The call has a goroutine of its own,
// so that neither a panic nor Goexit in it loses the reports that follow.
func guarded(call func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if v := recover(); v != nil {
				slog.Error("executor: the report of a stuck task panicked", "panic", v, "stack", string(debug.Stack()))
			}
		}()
		call()
	}()
	<-done
}
