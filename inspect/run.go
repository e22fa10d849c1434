package inspect

import (
	"context"
	"fmt"
	"iter"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/list"
)

// The pprof labels of a running task. The pool gives its workers the second, and a task must not lose it.
const taskLabel, poolLabel = "executor.inspect", "executor.pool"

// keptFailures is how many of a pool's latest failures the page shows.
const keptFailures = 5

// label marks the goroutine of one running task at a time. Labels are immutable
// and used again, which saves five allocations for each task, and keeps a CPU
// profile from having a label for every task that it saw.
type label struct {
	value string
	alone context.Context // has the label and the pool's, and no other value
}

func (p *Probe) takeLabel() *label {
	if l, ok := p.labels.Get().(*label); ok {
		return l
	}
	value := strconv.FormatUint(lastID.Add(1), 10)
	pairs := []string{taskLabel, value}
	if p.name != "" {
		pairs = append(pairs, poolLabel, p.name)
	}
	return &label{value: value, alone: pprof.WithLabels(context.Background(), pprof.Labels(pairs...))}
}

// run is one attempt of a task. It is also the context that the task runs with,
// so that the label survives a pprof.Do in the task, and a task that runs nested on the same goroutine.
type run struct {
	// Immutable once the run is in a list.
	context.Context
	labels  context.Context // has the pprof labels of the run, and no other value
	probe   *Probe
	task    executor.Task
	label   *label
	attempt int
	number  uint64        // its place among the probe's runs, from 1
	start   time.Duration // since the probe's epoch

	// submitter is the run from whose context this one's derives, if any. It is
	// cleared at the end, so that a chain of tasks does not keep all its links alive.
	submitter atomic.Pointer[run]

	// Guarded by probe.mu.
	list *list.List[run] // the one that it is in; nil once it has ended
	node list.Node[run]
}

// runKey is the context key of the nearest run.
type runKey struct{}

func (r *run) Value(key any) any {
	if key == (runKey{}) {
		return r
	}
	if labels := r.labels.Value(key); labels != nil {
		return labels
	}
	return r.Context.Value(key)
}

// String keeps fmt from reading the fields of a context that somebody prints.
func (r *run) String() string { return "inspected executor task context" }

func (r *run) started() time.Time { return r.probe.epoch.Add(r.start) }

func (r *run) describe(now time.Time) Task {
	return Task{Pool: r.probe.name, Name: r.task.Name(), Key: r.task.Key(), Attempt: r.attempt, Age: now.Sub(r.started())}
}

func (r *run) ended() bool {
	r.probe.mu.Lock()
	defer r.probe.mu.Unlock()
	return r.list == nil
}

// readLabels returns the program's own pprof labels in ctx, as keys and values in
// turn, and reports whether ctx also has the label of a run.
func readLabels(ctx context.Context) (own []string, nested bool) {
	pprof.ForLabels(ctx, func(key, value string) bool {
		if key == taskLabel {
			nested = true
		} else if key != poolLabel {
			own = append(own, key, value)
		}
		return true
	})
	return own, nested
}

func (p *Probe) beforeExecute(ctx context.Context, t executor.Task) context.Context {
	if !p.registered.Load() {
		return ctx
	}
	r := &run{Context: ctx, probe: p, task: t, label: p.takeLabel(), attempt: executor.Attempt(ctx)}
	r.labels = r.label.alone
	own, nested := readLabels(ctx)
	if own != nil {
		r.labels = pprof.WithLabels(r.labels, pprof.Labels(own...))
	}
	if nested {
		submitter, _ := ctx.Value(runKey{}).(*run)
		r.submitter.Store(submitter)
	}
	pprof.SetGoroutineLabels(r.labels)
	p.begin(r, p.now())
	return r
}

func (p *Probe) afterExecute(ctx context.Context, t executor.Task, o executor.Outcome) {
	r, _ := ctx.Value(runKey{}).(*run)
	if r == nil || r.probe != p || r.task != t {
		// A later hook has replaced the context, or beforeExecute never saw the task.
		if r = p.find(func(r *run) bool { return r.task == t }); r == nil {
			return
		}
	}
	p.end(r)
	if r.submitter.Load() != nil {
		r.submitter.Store(nil)
	}
	pprof.SetGoroutineLabels(r.Context)
	p.labels.Put(r.label)
	if o.Err != nil {
		p.noteFailure(r, o.Err)
	}
}

func (p *Probe) begin(r *run, now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running++
	p.starts++
	r.number, r.start, r.list = p.starts, now, &p.unreported
	previous := p.unreported.Back()
	p.unreported.Push(&r.node, r)
	if previous != nil {
		r.start = max(now, previous.start) // the clock was read outside the lock
	} else {
		p.setTimerLocked(now)
	}
}

func (p *Probe) end(r *run) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	r.list.Remove(&r.node)
	r.list = nil
	if p.timer != nil && p.unreported.Empty() {
		p.timer.Stop()
	}
}

// runsLocked yields the runs, oldest first.
func (p *Probe) runsLocked() iter.Seq[*run] {
	return func(yield func(*run) bool) {
		for _, l := range [...]*list.List[run]{&p.reported, &p.unreported} {
			for r := range l.All() {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// oldest returns the n oldest runs, and how many there are in all.
func (p *Probe) oldest(n int) (runs []*run, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	runs = make([]*run, 0, min(n, p.running))
	for r := range p.runsLocked() {
		if len(runs) == n {
			break
		}
		runs = append(runs, r)
	}
	return runs, p.running
}

// find returns the oldest run that matches, or nil.
func (p *Probe) find(match func(*run) bool) *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	for r := range p.runsLocked() {
		if match(r) {
			return r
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

func (p *Probe) noteFailure(r *run, err error) {
	// Sprint, unlike a call of Error, survives a nil pointer in the error.
	f := failure{name: r.task.Name(), text: clip(fmt.Sprint(err)), key: r.task.Key(), attempt: r.attempt, at: p.now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.failures) == keptFailures {
		p.failures = slices.Delete(p.failures, 0, 1)
	}
	p.failures = append(p.failures, f)
}
