package forkjoin

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Nobody wakes a worker for what happens between its last look and its parking. That window is too
// short to hit by chance, so each case acts first and then parks: to miss it deadlocks the bubble.
func TestAWorkerDoesNotSleepThroughWhatHappenedJustBeforeItParks(t *testing.T) {
	c := new(call)
	for name, happen := range map[string]func(victim *Worker) *wait{
		"a call is queued": func(v *Worker) *wait { v.pool.queued.Add(1); return &wait{} },
		"the pool drains":  func(v *Worker) *wait { v.pool.Shutdown(); return &wait{} },
		"a task is forked": func(v *Worker) *wait { v.deque.Push(new(task)); return &wait{} },
		"the awaited task forks": func(v *Worker) *wait {
			awaited, child := &task{call: c}, &task{call: c}
			child.parent.Store(awaited)
			v.deque.Push(child)
			return &wait{joiner: &task{call: c}, awaited: awaited}
		},
		"a guest forks": func(v *Worker) *wait {
			guest := newWorker(v.pool)
			guest.deque.Push(new(task))
			v.pool.guests.add(guest)
			return &wait{}
		},
		"the awaited task forks on a guest": func(v *Worker) *wait {
			guest, nested := newWorker(v.pool), new(call)
			nested.guests.Store(&[]*Worker{guest})
			awaited, child := &task{call: nested}, &task{call: nested}
			child.parent.Store(awaited)
			guest.deque.Push(child)
			return &wait{joiner: &task{call: nested}, awaited: awaited}
		},
		"the awaited task ends": func(*Worker) *wait {
			awaited := new(task)
			awaited.end(nil)
			return &wait{joiner: &task{call: c}, awaited: awaited}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, err := New(2)
				require.NoError(t, err)
				w := p.addWorker()
				w.park(happen(p.addWorker()))
				assert.Nil(t, w.parkedIn.Load())
				assert.Zero(t, p.numParked.Load())
			})
		})
	}
}
