// Package inspect shows an operator what a pool is doing: which tasks run, for
// how long, and on which line. It lists the running tasks, reports those that
// seem stuck, and serves a read-only page.
//
// A program has one [Inspector], and a [Probe] for each pool:
//
//	inspector := &inspect.Inspector{StuckAfter: time.Minute}
//	privateMux.Handle("/debug/executor/", inspector)
//
//	var probe inspect.Probe
//	pool, err := executor.New(executor.WithName("images"), probe.Option())
//	err = probe.Register(inspector, pool)
//
// Importing the package registers nothing, and it starts no goroutine or timer
// for an idle pool. A task costs one small allocation and a short lock at its start
// and at its end. It also runs as if under [runtime/pprof.Do], with the label
// "executor.inspect", which is how its stack is found.
package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/executor/executor"
)

// keptTerminated is how many terminated pools an Inspector goes on showing.
const keptTerminated = 5

// Inspector watches any number of pools, each through a [Probe], and is the
// [net/http.Handler] of their page. The zero value is ready to use. It must not be
// copied, nor its fields changed, after its first use. Its methods are safe for concurrent use.
type Inspector struct {
	// StuckAfter is how long a task may run before it is reported. Each run or
	// attempt is reported once, unless it ends before its stack is asked for.
	// Zero means no reports.
	StuckAfter time.Duration

	// OnStuck receives the reports, with the task's stack as text. The stack is
	// empty if it was not found, as when the task has just ended. If OnStuck is nil,
	// reports are warnings to [log/slog.Default].
	//
	// It runs on a goroutine of its own and under no lock, so it may call the pool,
	// and even close it. The pool's next report waits for it; termination does not.
	OnStuck func(task Task, stack string)

	mu         sync.Mutex
	live       map[*Probe]struct{} // guarded by mu
	terminated []*Probe            // guarded by mu; the latest is last

	profiling sync.Mutex // held while stacks are read, so that requests for them take one core at most
}

// Task describes a running task at one moment.
type Task struct {
	Pool    string        // the pool's name
	Name    string        // what [executor.Named] gave
	Key     any           // the key that it was submitted to, or nil
	Attempt int           // from 1; see [executor.Retry]
	Age     time.Duration // since this attempt started
}

// Running returns the running tasks of all pools, oldest first. Those on a caller
// or a lent worker are included, and those that wait for their next attempt are not.
func (in *Inspector) Running() []Task {
	runs, _ := oldestRuns(in.probes(), executor.Unbounded)
	now := time.Now()
	tasks := make([]Task, len(runs))
	for i, r := range runs {
		tasks[i] = r.describe(now)
	}
	return tasks
}

// oldestRuns returns the n oldest runs of the probes, and how many they have in all.
func oldestRuns(probes []*Probe, n int) (runs []run, total int) {
	for _, p := range probes {
		var count int
		runs, count = p.appendOldest(runs, n)
		total += count
	}
	slices.SortStableFunc(runs, func(a, b run) int { return a.started().Compare(b.started()) })
	return runs[:min(n, len(runs))], total
}

// probes returns the live probes in the order of their registration, and then the terminated ones.
func (in *Inspector) probes() []*Probe {
	in.mu.Lock()
	defer in.mu.Unlock()
	live := slices.SortedFunc(maps.Keys(in.live), func(a, b *Probe) int { return cmp.Compare(a.id, b.id) })
	return append(live, in.terminated...)
}

func (in *Inspector) add(p *Probe) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.live == nil {
		in.live = map[*Probe]struct{}{}
	}
	in.live[p] = struct{}{}
}

// retire moves p, if it is live, to the terminated probes, and forgets the oldest of those.
func (in *Inspector) retire(p *Probe) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if _, ok := in.live[p]; !ok {
		return
	}
	delete(in.live, p)
	if in.terminated = append(in.terminated, p); len(in.terminated) > keptTerminated {
		in.terminated = slices.Delete(in.terminated, 0, 1)
	}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", executor.ErrInvalid, fmt.Sprintf(format, args...))
}
