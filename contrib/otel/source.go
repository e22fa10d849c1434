package executorotel

import (
	"maps"
	"strings"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
)

// source is where the figures of one pool come from.
type source interface {
	state() executor.State
	read() reading
}

// reading is the figures of a pool at one moment. As a source, it stands in for
// a pool that has terminated or been unregistered.
type reading struct {
	poolState executor.State
	values    map[point]int64 // all but the state
	hasHooks  bool            // longest is known
	longest   time.Duration   // the age of the oldest running task
}

func (r reading) state() executor.State { return r.poolState }
func (r reading) read() reading         { return r }

// countersOnly returns r without the figures that can fall.
func (r reading) countersOnly() reading {
	counters := maps.Clone(r.values)
	maps.DeleteFunc(counters, func(p point, _ int64) bool { return !p.sum.isCounter() })
	return reading{poolState: r.poolState, values: counters}
}

// addTo adds the figures to those of other pools with the same name.
func (r reading) addTo(total map[point]int64) {
	for p, n := range r.values {
		total[p] += n
	}
	for s := executor.StateRunning; s <= executor.StateTerminated; s++ {
		total[point{state, strings.ToLower(s.String())}] += oneIf(s == r.poolState)
	}
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// poolSource reads a Pool, its bulkheads, and what its hooks have seen. It is immutable.
type poolSource struct {
	pool           Pool
	bulkheads      map[string]Bulkhead
	counts         *hookCounts
	longestRunning func() time.Duration
}

func (src *poolSource) state() executor.State { return src.pool.Stats().State }

// read calls Stats once, so that the figures from it agree with each other.
func (src *poolSource) read() reading {
	s := src.pool.Stats()
	pausable, ok := src.pool.(interface{ Paused() bool })
	values := map[point]int64{
		{sum: paused}:                oneIf(ok && pausable.Paused()),
		{sum: workers}:               int64(s.Workers),
		{sum: workersCore}:           int64(s.Core),
		{sum: workersMax}:            int64(s.Max),
		{sum: workersLargest}:        int64(s.Largest),
		{sum: tasksActive}:           int64(s.Active),
		{sum: tasksQueued}:           int64(s.Queued),
		{sum: submittersBlocked}:     int64(s.Blocked),
		{sum: tasksAccepted}:         int64(s.Accepted),
		{sum: tasksRejected}:         int64(s.Rejected),
		{tasksFinished, "succeeded"}: int64(s.Succeeded),
		{tasksFinished, "failed"}:    int64(s.Failed),
		{tasksFinished, "panicked"}:  int64(s.Panicked),
		{tasksFinished, "discarded"}: int64(s.Discarded),
		{tasksFinished, "canceled"}:  int64(s.Canceled),
		{sum: taskRetries}:           src.counts.retries.Load(),
	}
	if s.QueueCap != executor.Unbounded {
		values[point{sum: queueCapacity}] = int64(s.QueueCap)
	}
	for reason, name := range reasonNames {
		values[point{tasksDropped, name}] = src.counts.drops[reason].Load()
	}
	for name, b := range src.bulkheads {
		totals := b.Stats()
		values[point{bulkheadRunning, name}] = int64(totals.Running)
		values[point{bulkheadWaiting, name}] = int64(totals.Waiting)
		values[point{bulkheadBlocked, name}] = int64(totals.Blocked)
	}
	return reading{poolState: s.State, values: values, hasHooks: true, longest: src.longestRunning()}
}

type forkJoinSource struct{ pool *forkjoin.Pool }

func (src forkJoinSource) state() executor.State { return src.pool.State() }

func (src forkJoinSource) read() reading {
	poolState := src.state() // first, so that the figures of a terminated pool are its last
	s := src.pool.Stats()
	return reading{poolState: poolState, values: map[point]int64{
		{sum: workers}:     int64(s.Workers),
		{sum: workersMax}:  int64(s.Parallelism),
		{sum: tasksQueued}: int64(s.Queued),
		{sum: steals}:      int64(s.Steals),
	}}
}
