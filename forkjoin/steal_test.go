package forkjoin

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Nobody wakes a worker for what happens between its last scan and its nap. That window is too
// short to hit by chance, so each case acts first and then parks: to miss it deadlocks the bubble.
func TestAWorkerDoesNotSleepThroughWhatHappenedJustBeforeItParks(t *testing.T) {
	for name, happen := range map[string]func(victim *Worker) *wait{
		"a call is queued": func(v *Worker) *wait { v.pool.queued.Add(1); return &wait{} },
		"the pool drains":  func(v *Worker) *wait { v.pool.Shutdown(); return &wait{} },
		"a task is forked": func(v *Worker) *wait { v.deque.Push(new(task)); return &wait{} },
		"the awaited task forks": func(v *Worker) *wait {
			awaited, child := new(task), new(task)
			child.parent.Store(awaited)
			v.deque.Push(child)
			return &wait{joiner: new(task), awaited: awaited}
		},
		"the awaited task ends": func(*Worker) *wait {
			awaited := new(task)
			awaited.end(nil)
			return &wait{joiner: new(task), awaited: awaited}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, err := New(2)
				require.NoError(t, err)
				w := p.newWorker()
				w.park(happen(p.newWorker()))
				assert.Nil(t, w.parkedIn.Load())
				assert.Zero(t, p.numParked.Load())
			})
		})
	}
}
