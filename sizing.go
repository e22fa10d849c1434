package executor

import (
	"time"

	"github.com/executor/executor/internal/ctl"
)

// newWorker counts a worker in ctl, or returns nil if there may be no more.
// The caller owes it a goroutine. It needs both locks.
func (p *Pool) newWorker() *worker {
	if !p.ctl.AddWorker(p.max) {
		return nil
	}
	workers := p.ctl.Load().Workers()
	p.largest = max(p.largest, workers)
	if workers > p.core && !p.coreTimeout {
		p.wakeWorkers() // any that parked as core workers have no keep-alive running
	}
	w := &worker{pool: p, waiter: newWaiter()}
	w.waiter.worker, w.frame.worker = w, w
	p.workers.Push(&w.node, w)
	return w
}

// addWorkers starts the workers that admission would give to the queued tasks.
func (p *Pool) addWorkers(queued int) {
	for demand := p.src.demand(queued); demand > p.free(); {
		full := p.capacity == 0 || p.room() < 0
		if p.ctl.Load().Workers() >= max(p.core, 1) && !p.growFirst && !full {
			return
		}
		w := p.newWorker()
		if w == nil {
			return
		}
		go w.work()
	}
}

// Prestart starts the core workers that are missing, and returns how many.
func (p *Pool) Prestart() (started int) {
	p.lock()
	defer p.unlock()
	for c := p.ctl.Load(); c.State() == ctl.Running && c.Workers() < p.core; c = p.ctl.Load() {
		go p.newWorker().work()
		started++
	}
	return started
}

// wakeWorker sends a parked worker searching. It needs both locks.
func (p *Pool) wakeWorker(w *waiter) {
	p.searching++
	p.wake(w)
}

// wakeWorkers has every parked worker look again at the pool's state and sizes.
func (p *Pool) wakeWorkers() {
	for !p.idle.Empty() {
		p.wakeWorker(p.idle.Front())
	}
}

// keepAliveLeft returns how much longer an idle worker stays.
func (w *worker) keepAliveLeft(c ctl.Value) time.Duration {
	p := w.pool
	if c.Workers() <= p.core && !p.coreTimeout {
		return forever
	}
	now := p.now()
	if !w.idling {
		w.idling, w.idleAt = true, now
	}
	left := p.keepAlive - (now - w.idleAt)
	if left <= 0 && p.src.demand(p.queued()) >= p.free() {
		p.outstaying = true // timers, or tasks in a paused pool, are waiting for it
		return forever
	}
	return left
}
