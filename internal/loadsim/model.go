package loadsim

import (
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

// Adaptive returns a limiter that is sized by the pool's own controller.
func Adaptive(s *Sim) Limiter { return adaptive{s, sizer.New(1, MaxSize, s.wallClock)} }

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
func Shedding(s *Sim, l Limiter) Pool { return &model{sim: s, Limiter: l, sheds: true} }

// FIFO returns a simulated pool with a FIFO queue that refuses requests when it is full.
func FIFO(s *Sim, l Limiter) Pool { return &model{sim: s, Limiter: l} }

// model is a pool without goroutines. A shedding queue of protected entries is a FIFO.
type model struct {
	Limiter
	sim   *Sim
	sheds bool
	queue shed.Queue[*Request]

	queued, running int
}

func (m *model) Submit(r *Request) {
	if m.queued == QueueCap {
		victim := m.queue.Evict()
		if victim == nil {
			m.sim.Drop(r)
			return
		}
		m.drop(victim.Value)
	}
	r.entry = shed.Entry[*Request]{Value: r, Protected: r.Blocks() || !m.sheds}
	m.queue.Push(&r.entry, m.sim.Now())
	m.queued++
	m.dispatch()
}

func (m *model) Expire(r *Request) {
	m.queue.Expire(&r.entry)
	m.drop(r)
}

func (m *model) Finish(r *Request, failed bool) {
	m.queue.Ran(m.sim.Now() - r.Started)
	m.running--
	m.End(r, failed, m.running)
	m.dispatch()
}

func (m *model) drop(r *Request) {
	m.queued--
	m.sim.Drop(r)
}

func (m *model) dispatch() {
	now := m.sim.Now()
	for m.running < m.Size() {
		for e := m.queue.Shed(now); e != nil; e = m.queue.Shed(now) {
			m.drop(e.Value)
		}
		e := m.queue.Pop(now)
		if e == nil {
			return
		}
		m.queued--
		m.running++
		m.Begin(e.Value, m.running)
		m.sim.Start(e.Value)
	}
}
