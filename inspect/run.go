package inspect

import (
	"context"
	"fmt"
	"iter"
	"runtime/pprof"
	"slices"
	"strconv"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/list"
)

// The pprof labels of a running task. The pool gives its workers the second, and a task must not lose it.
const taskLabel, poolLabel = "executor.inspect", "executor.pool"

// keptFailures is how many of a pool's latest failures the page shows.
const keptFailures = 5

// run describes one attempt of a task. Readers work on copies, which stay valid after it has ended.
type run struct {
	probe     *Probe
	ctx       *runContext // tells the run from all others
	submitter *runContext // that of the run from whose context this one's derives, if any
	task      executor.Task
	attempt   int
	number    uint64        // its place among the probe's runs, from 1
	start     time.Duration // since the probe's epoch
}

// slot holds one run at a time, and has the label that marks its goroutine. Slots
// are used again, because most of what a probe would cost is the garbage that it
// makes. That also keeps a CPU profile from having a label for every task that it saw.
type slot struct {
	// These are immutable.
	probe *Probe
	label string   // the value of taskLabel
	plain labelSet // for a task that has no labels of its own

	labelled bool // the task's goroutine's: the context that the run derives from has labels

	// Guarded by probe.mu.
	run  run              // zero while the slot is free, so that it keeps nothing alive
	list *list.List[slot] // the one that it is in
	node list.Node[slot]
}

// labelSet is the pprof labels of a run in a slot. It is immutable.
type labelSet struct {
	slot   *slot
	labels context.Context // has the labels, and no other value
}

func (p *Probe) takeSlot() *slot {
	if s, ok := p.freeSlots.Get().(*slot); ok {
		return s
	}
	s := &slot{probe: p, label: strconv.FormatUint(lastID.Add(1), 10)}
	pairs := []string{taskLabel, s.label}
	if p.name != "" {
		pairs = append(pairs, poolLabel, p.name)
	}
	s.plain = labelSet{s, pprof.WithLabels(context.Background(), pprof.Labels(pairs...))}
	return s
}

// runContext is the context that a task runs with. It has the run's labels, so that
// they survive a pprof.Do in the task, and a task that runs nested on the same goroutine.
// It may outlive the run, so it is immutable and is the one thing allocated for each.
type runContext struct {
	context.Context
	*labelSet
}

// runKey is the context key of the nearest runContext.
type runKey struct{}

// nearestRun returns the nearest runContext from which ctx derives, or nil.
func nearestRun(ctx context.Context) *runContext {
	c, ok := ctx.(*runContext)
	if !ok {
		c, _ = ctx.Value(runKey{}).(*runContext)
	}
	return c
}

func (c *runContext) Value(key any) any {
	if key == (runKey{}) {
		return c
	}
	if labels := c.labels.Value(key); labels != nil {
		return labels
	}
	return c.Context.Value(key)
}

// String keeps fmt from reading the fields of a context that somebody prints.
func (c *runContext) String() string { return "inspected executor task context" }

func (r *run) label() string { return r.ctx.slot.label }

func (r *run) started() time.Time { return r.probe.epoch.Add(r.start) }

func (r *run) describe(now time.Time) Task {
	return Task{Pool: r.probe.name, Name: r.task.Name(), Key: r.task.Key(), Attempt: r.attempt, Age: now.Sub(r.started())}
}

func (r *run) ended() bool {
	r.probe.mu.Lock()
	defer r.probe.mu.Unlock()
	return r.ctx.slot.run.ctx != r.ctx
}

// readLabels returns the program's own pprof labels in ctx, as keys and values in
// turn. It reports whether ctx has the label of a run, and whether it has any label at all.
func readLabels(ctx context.Context) (own []string, nested, labelled bool) {
	pprof.ForLabels(ctx, func(key, value string) bool {
		if labelled = true; key == taskLabel {
			nested = true
		} else if key != poolLabel {
			own = append(own, key, value)
		}
		return true
	})
	return own, nested, labelled
}

func (p *Probe) beforeExecute(ctx context.Context, t executor.Task) context.Context {
	if !p.registered.Load() {
		return ctx
	}
	s := p.takeSlot()
	c := &runContext{ctx, &s.plain}
	own, nested, labelled := readLabels(ctx)
	s.labelled = labelled
	if own != nil {
		c.labelSet = &labelSet{s, pprof.WithLabels(c.labels, pprof.Labels(own...))}
	}
	var submitter *runContext
	if nested {
		submitter = nearestRun(ctx)
	}
	pprof.SetGoroutineLabels(c.labels)
	attempt, now := executor.Attempt(ctx), p.now()

	p.mu.Lock()
	defer p.mu.Unlock()
	s.run.ctx, s.run.submitter, s.run.task, s.run.attempt = c, submitter, t, attempt
	p.listLocked(s, now)
	return c
}

func (p *Probe) afterExecute(ctx context.Context, t executor.Task, o executor.Outcome) {
	c, attempt := p.end(t, nearestRun(ctx))
	if c == nil {
		return // beforeExecute never saw the task
	}
	if c.slot.labelled {
		pprof.SetGoroutineLabels(c.Context)
	} else {
		pprof.SetGoroutineLabels(context.Background()) // the same, without a search of the whole context
	}
	p.freeSlots.Put(c.slot)
	if o.Err != nil {
		p.noteFailure(t, attempt, o.Err)
	}
}

// listLocked numbers the run in s, and lists it as the latest.
func (p *Probe) listLocked(s *slot, now time.Duration) {
	p.running++
	p.starts++
	s.run.probe, s.run.number, s.run.start, s.list = p, p.starts, now, &p.unreported
	previous := p.unreported.Back()
	p.unreported.Push(&s.node, s)
	if previous != nil {
		s.run.start = max(now, previous.run.start) // the clock was read outside the lock
	} else {
		p.setTimerLocked(now)
	}
}

// end takes the run of t off its list, and returns its context and its attempt, or nil if there is none.
// It looks first at the run of nearest, which may be nil, and is t's unless a hook has panicked or replaced the context.
func (p *Probe) end(t executor.Task, nearest *runContext) (c *runContext, attempt int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var s *slot
	if nearest != nil && nearest.slot.probe == p && nearest.slot.run.task == t {
		s = nearest.slot
	} else if s = p.findLocked(func(r *run) bool { return r.task == t }); s == nil {
		return nil, 0
	}
	p.running--
	s.list.Remove(&s.node)
	c, attempt, s.run = s.run.ctx, s.run.attempt, run{}
	if p.timer != nil && p.unreported.Empty() {
		p.timer.Stop()
	}
	return c, attempt
}

// slotsLocked yields the slots that hold a run, oldest first.
func (p *Probe) slotsLocked() iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		for _, l := range [...]*list.List[slot]{&p.reported, &p.unreported} {
			for s := range l.All() {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// appendOldest appends the n oldest runs, and returns how many there are in all.
func (p *Probe) appendOldest(runs []run, n int) (_ []run, total int) {
	p.mu.Lock()
	total = p.running
	p.mu.Unlock()
	runs = slices.Grow(runs, min(n, total+total/8)) // outside the lock, with room for some that start meanwhile
	clear(runs[len(runs):cap(runs)])                // or new pages would be faulted in under the lock

	p.mu.Lock()
	defer p.mu.Unlock()
	for s := range p.slotsLocked() {
		if n--; n < 0 {
			break
		}
		runs = append(runs, s.run)
	}
	return runs, p.running
}

// numbered returns the run that has the number, unless that has ended.
func (p *Probe) numbered(number uint64) (r run, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.findLocked(func(r *run) bool { return r.number >= number }); s != nil && s.run.number == number {
		return s.run, true
	}
	return run{}, false
}

// findLocked returns the slot of the oldest run that matches, or nil.
func (p *Probe) findLocked(match func(*run) bool) *slot {
	for s := range p.slotsLocked() {
		if match(&s.run) {
			return s
		}
	}
	return nil
}

// failure is a run that ended with an error. It has only the error's text, so that it keeps nothing else alive.
type failure struct {
	name, text string
	key        any
	attempt    int
	at         time.Duration // since the probe's epoch
}

func (p *Probe) noteFailure(t executor.Task, attempt int, err error) {
	// Sprint, unlike a call of Error, survives a nil pointer in the error.
	f := failure{name: t.Name(), text: clip(fmt.Sprint(err)), key: t.Key(), attempt: attempt, at: p.now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.failures) == keptFailures {
		p.failures = slices.Delete(p.failures, 0, 1)
	}
	p.failures = append(p.failures, f)
}
