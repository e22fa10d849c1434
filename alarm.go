package executor

import (
	"time"

	"github.com/executor/executor/internal/heap"
	"github.com/executor/executor/internal/probe"
)

const (
	// ringBatch is how many alarms ring for each hold of the locks.
	ringBatch = 256
	// maxCallbackRunners bounds the goroutines that run the callbacks of tasks that alarms drop.
	maxCallbackRunners = 32
)

// alarm is something to do at a time. It is guarded by takeMu.
type alarm struct {
	handler interface{ ringLocked() } // called with both locks
	index   int                       // its place in the heap; 0 if it is not set
}

// alarmClock has one heap and one runtime timer for all that a pool must time,
// besides its workers' sleep. With no alarm set, there is no timer. It is guarded by takeMu.
type alarmClock struct {
	pool    *Pool // immutable
	heap    heap.Heap[alarm]
	timer   *time.Timer
	ringsAt time.Duration // when the timer fires, if it is running
	running bool

	callbacks []chore // those that wait for a runner
	runners   int
}

func (c *alarmClock) init(p *Pool) {
	c.pool = p
	c.heap.Moved = func(a *alarm, i int) { a.index = i }
}

// setLocked sets or moves an alarm.
func (c *alarmClock) setLocked(a *alarm, at time.Duration) {
	if a.index != 0 {
		c.heap.Rekey(a.index, int64(at))
	} else {
		c.heap.Push(a, int64(at))
	}
	c.wakeByLocked(at)
}

func (c *alarmClock) wakeByLocked(at time.Duration) {
	if c.running && c.ringsAt <= at {
		return
	}
	c.running, c.ringsAt = true, at
	if wait := at - c.pool.now(); c.timer == nil {
		c.timer = time.AfterFunc(wait, c.ring)
	} else {
		c.timer.Reset(wait)
	}
}

// stopLocked takes an alarm back, if it is set.
func (c *alarmClock) stopLocked(a *alarm) {
	if a.index == 0 {
		return
	}
	c.heap.Remove(a.index)
	if a.index = 0; c.heap.Len() == 0 && c.running {
		c.timer.Stop()
		c.running = false
	}
}

// stopAllLocked takes back the alarms that are left at termination, on which no task waits.
func (c *alarmClock) stopAllLocked() {
	for c.heap.Len() > 0 {
		a, _ := c.heap.Min()
		c.stopLocked(a)
	}
}

// ring is the timer's function.
func (c *alarmClock) ring() {
	p := c.pool
	p.lock()
	now := p.now()
	for n := 0; n < ringBatch && c.heap.Len() > 0; n++ {
		probe.Step()
		a, at := c.heap.Min()
		if time.Duration(at) > now {
			break
		}
		c.stopLocked(a)
		a.handler.ringLocked()
	}
	if c.running = false; c.heap.Len() > 0 {
		_, at := c.heap.Min()
		c.wakeByLocked(time.Duration(at))
	}
	p.settleLocked()
	if todo := p.owed.chores; todo != nil && len(todo.callbacks) > 0 {
		c.callbacks, todo.callbacks = append(c.callbacks, todo.callbacks...), nil
		if c.runners < maxCallbackRunners {
			c.runners++
			todo.addCallback(c.runCallback)
		}
	}
	p.unlock()
}

// runCallback runs the waiting callbacks one by one.
func (c *alarmClock) runCallback(next *chores) {
	p := c.pool
	p.lockTake()
	if len(c.callbacks) == 0 {
		c.callbacks = nil
		c.runners--
	} else {
		next.addCallback(popChore(&c.callbacks))
		next.addCallback(c.runCallback)
	}
	next.add(p.release())
}
