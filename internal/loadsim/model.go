package loadsim

import (
	"time"

	"github.com/executor/executor/internal/order"
	"github.com/executor/executor/internal/shed"
	"github.com/executor/executor/internal/sizer"
)

// QueueCap is the capacity of every simulated pool's queue.
const QueueCap = 1024

// Limiter decides how many requests a simulated pool runs at once.
type Limiter interface {
	Size() int
	// Begin is told that r starts, which it does only while fewer than Size are running.
	Begin(r *Request, running int)
	// End is told that r has ended.
	End(r *Request, failed bool, running int)
}

// Fixed is a limiter of a constant size.
type Fixed int

func (f Fixed) Size() int             { return int(f) }
func (Fixed) Begin(*Request, int)     {}
func (Fixed) End(*Request, bool, int) {}

// Adaptive returns a limiter that is sized by the pool's own controller, from a cold start.
func Adaptive(s *Sim) Limiter { return adaptive{s, sizer.New(1, MaxSize, 20, s.wallClock)} }

type adaptive struct {
	sim        *Sim
	controller *sizer.Controller
}

func (a adaptive) Size() int { return a.controller.Size() }
func (a adaptive) Begin(r *Request, running int) {
	r.ticket = a.controller.Start(a.sim.wallClock+a.sim.Now(), running)
}

func (a adaptive) End(r *Request, failed bool, running int) {
	now := a.sim.Now()
	a.controller.End(r.ticket, a.sim.wallClock+now, now-r.Started, failed, running)
}

// Shedding returns a simulated pool with the shedding queue.
func Shedding(s *Sim, l Limiter) Pool { return newModel(s, l, true) }

// FIFO returns a simulated pool with a FIFO queue that refuses requests when it is full.
func FIFO(s *Sim, l Limiter) Pool { return newModel(s, l, false) }

// model is a pool without goroutines. A shedding queue in which all are protected is a FIFO.
type model struct {
	Limiter
	sim     *Sim
	sheds   bool
	queue   order.Queue[Request]
	policy  *shed.Policy[Request]
	running int
}

func newModel(s *Sim, l Limiter, sheds bool) *model {
	m := &model{Limiter: l, sim: s, sheds: sheds}
	m.policy = shed.New(&m.queue, func(r *Request) time.Duration { return r.arrived })
	return m
}

func (m *model) Submit(r *Request) {
	if m.queue.Len() == QueueCap {
		victim := m.policy.Overflowed()
		if victim == nil {
			m.sim.Drop(r)
			return
		}
		m.drop(victim)
	}
	m.policy.Arriving()
	m.queue.Push(&r.inQueue, r, 0, m.sheds && !r.Blocks())
	m.dispatch()
}

func (m *model) Expire(r *Request) {
	if r.inQueue.Counted() {
		m.policy.Expired(r, m.sim.Now())
	}
	m.drop(r)
}

func (m *model) Finish(r *Request, failed bool) {
	m.policy.Ran(m.sim.Now() - r.Started)
	m.running--
	m.End(r, failed, m.running)
	m.dispatch()
}

func (m *model) drop(r *Request) {
	m.queue.Remove(&r.inQueue)
	m.sim.Drop(r)
}

func (m *model) dispatch() {
	for m.running < m.Size() && m.queue.Len() > 0 {
		r, shed := m.policy.Next(m.sim.Now())
		if shed {
			m.drop(r)
			continue
		}
		m.queue.Remove(&r.inQueue)
		m.running++
		m.Begin(r, m.running)
		m.sim.Start(r)
	}
}
