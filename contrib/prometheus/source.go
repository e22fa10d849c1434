package executorprom

import (
	"math"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
)

// source is where the figures of one pool come from, other than those of its hooks.
type source interface{ read() reading }

// reading is the figures of a pool at one moment. As a source, it stands in for
// a pool that has terminated.
type reading struct {
	state   executor.State
	samples []sample // all but the state
}

func (r reading) read() reading { return r }

// poolSource reads a Pool and its bulkheads. It is immutable.
type poolSource struct {
	pool      Pool
	bulkheads map[string]Bulkhead
}

// read calls Stats once, so that the figures from it agree with each other.
func (src *poolSource) read() reading {
	s := src.pool.Stats()
	capacity := float64(s.QueueCap)
	if s.QueueCap == executor.Unbounded {
		capacity = math.Inf(1)
	}
	pausable, ok := src.pool.(interface{ Paused() bool })
	samples := []sample{
		newSample(paused, oneIf(ok && pausable.Paused())),
		newSample(workers, s.Workers),
		newSample(workersCore, s.Core),
		newSample(workersMax, s.Max),
		newSample(workersLargest, s.Largest),
		newSample(tasksActive, s.Active),
		newSample(tasksQueued, s.Queued),
		newSample(queueCapacity, capacity),
		newSample(submittersBlocked, s.Blocked),
		newSample(tasksAccepted, s.Accepted),
		newSample(tasksRejected, s.Rejected),
		newSample(tasksFinished, s.Succeeded, "succeeded"),
		newSample(tasksFinished, s.Failed, "failed"),
		newSample(tasksFinished, s.Panicked, "panicked"),
		newSample(tasksFinished, s.Discarded, "discarded"),
		newSample(tasksFinished, s.Canceled, "canceled"),
	}
	for name, b := range src.bulkheads {
		totals := b.Stats()
		samples = append(samples,
			newSample(bulkheadRunning, totals.Running, name),
			newSample(bulkheadWaiting, totals.Waiting, name),
			newSample(bulkheadBlocked, totals.Blocked, name))
	}
	return reading{s.State, samples}
}

type forkJoinSource struct{ pool *forkjoin.Pool }

func (src forkJoinSource) read() reading {
	poolState := src.pool.State() // first, so that the figures of a terminated pool are its last
	s := src.pool.Stats()
	return reading{poolState, []sample{
		newSample(workers, s.Workers),
		newSample(workersMax, s.Parallelism),
		newSample(tasksQueued, s.Queued),
		newSample(steals, s.Steals),
	}}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
