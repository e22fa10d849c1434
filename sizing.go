package executor

import (
	"context"
	"time"

	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/list"
	"github.com/executor/executor/internal/park"
)

// workerSet decides how many workers there are. It is guarded by takeMu, and its methods need both locks.
type workerSet struct {
	pool   *Pool           // immutable
	labels context.Context // immutable: the workers' pprof labels

	all            list.List[worker] // those that ctl counts, so that ShutdownNow finds their tasks
	keptForPending list.List[worker] // parked past their keep-alive, for tasks that cannot start yet
	observer       observer          // nil for most pools
	largest        int
	away           int // free workers that are in a callback
	busy           int // workers that have a task, or are lent out
}

// observer hears of the tasks that run, so that it can size the pool. Its
// methods are called with takeMu, and may call lockPut and then resizeLocked.
type observer interface {
	// startedLocked is told that a task has been claimed, and how many workers that makes busy. To
	// have the run timed, and to hear of its end, it returns a number other than 0.
	startedLocked(busy int) (sample uint64)
	// endedLocked is told how such a run ended. r.ran is false if the task was dropped after all.
	endedLocked(sample uint64, r result)
}

func (ws *workerSet) init(p *Pool) { ws.pool, ws.labels = p, workerLabels(p.name) }

// freeLocked returns the number of workers that have no task and are not about to retire. It needs takeMu alone.
func (ws *workerSet) freeLocked() int {
	return max(0, min(ws.pool.ctl.Load().Workers(), ws.pool.max)-ws.busy)
}

// addLocked counts a worker in ctl, or returns nil if there may be no more. The caller owes it a goroutine.
func (ws *workerSet) addLocked() *worker {
	p := ws.pool
	if !p.ctl.AddWorker(p.max) {
		return nil
	}
	workers := p.ctl.Load().Workers()
	ws.largest = max(ws.largest, workers)
	if workers == p.core+1 && !p.coreTimeout {
		ws.wakeAllLocked() // they parked as core workers, with no keep-alive running
	}
	w := &worker{pool: p, place: place{pool: p}}
	w.waiter.Init()
	w.setAwayLocked(p.hasWorkerStart())
	ws.all.Push(&w.inAll, w)
	return w
}

// removeLocked takes a worker that retires out of ctl's count.
func (ws *workerSet) removeLocked(w *worker) {
	ws.pool.ctl.RemoveWorker()
	ws.all.Remove(&w.inAll)
	ws.pool.life.holds++ // until its WorkerExit hooks have run
}

// reconcileLocked starts and wakes the workers that the queued tasks call for.
func (ws *workerSet) reconcileLocked(queued int) {
	p := ws.pool
	q := &p.queue
	if queued > 0 {
		if p.ctl.Load().Workers() < p.max {
			ws.growLocked(queued)
		}
		if p.idle.needsWaking() && !p.life.paused {
			w := p.idle.stack.Back()
			if q.traits.delays {
				w = q.source.workerToWake(w)
			}
			if w != nil {
				ws.wakeLocked(w)
			}
		}
	}
	// One at a time: as it retires, it wakes the next. A task that is being dropped
	// may yet pass a slot on to one that needs a worker.
	if w := ws.keptForPending.Front(); w != nil && p.idle.searching == 0 &&
		p.counts.dropping == 0 && ws.demand(queued) < ws.freeLocked() {
		ws.wakeLocked(w)
	}
}

// demand returns how many free workers that many queued tasks call for.
func (ws *workerSet) demand(queued int) int {
	if ws.pool.queue.traits.delays {
		return min(queued, 1) // a leader; once that leaves with a task, there is demand for the next
	}
	return queued
}

// growLocked starts the workers that admission would give to the queued tasks.
func (ws *workerSet) growLocked(queued int) {
	p := ws.pool
	for demand := ws.demand(queued); demand > ws.freeLocked(); {
		full := p.capacity == 0 || p.queue.backlogLocked() > p.capacity
		if p.ctl.Load().Workers() >= max(p.core, 1) && !p.growFirst && !full {
			return
		}
		w := ws.addLocked()
		if w == nil {
			return
		}
		go w.work()
	}
}

// wakeLocked sends a parked worker searching.
func (ws *workerSet) wakeLocked(w *worker) {
	ws.pool.idle.take(w)
	ws.pool.wakeLocked(&w.waiter)
}

// wakeAllLocked has every parked worker look again at the pool's state and sizes.
func (ws *workerSet) wakeAllLocked() {
	for idle := &ws.pool.idle.stack; !idle.Empty(); {
		ws.wakeLocked(idle.Front())
	}
}

// keepAliveLeftLocked returns how much longer an idle worker stays.
func (w *worker) keepAliveLeftLocked(c ctl.Value) time.Duration {
	p := w.pool
	if c.Workers() <= p.core && !p.coreTimeout {
		return park.Forever
	}
	now := p.now()
	if !w.idling {
		w.idling, w.idleSince = true, now
	}
	left := p.keepAlive - (now - w.idleSince)
	if ws := &p.workers; left <= 0 && ws.demand(p.queue.lenLocked()) >= ws.freeLocked() {
		ws.keptForPending.Push(&w.inKept, w) // timers, or tasks in a paused pool, are waiting for it
		return park.Forever
	}
	return left
}

// Prestart starts the core workers that are missing, and returns how many.
func (p *Pool) Prestart() (started int) {
	if p.base() == nil {
		return 0
	}
	p.lock()
	defer p.unlock()
	for c := p.ctl.Load(); c.State() == ctl.Running && c.Workers() < p.core; c = p.ctl.Load() {
		go p.workers.addLocked().work()
		started++
	}
	return started
}

// Resize is Reconfigure(WithWorkers(core, max)).
func (p *Pool) Resize(core, max int) error { return p.Reconfigure(WithWorkers(core, max)) }

// Reconfigure applies live options, all or none, and they act at once. A higher
// core or max starts workers for the waiting tasks and submitters, as if they had
// just arrived. Under a lower max, the surplus retire as each finishes its task.
func (p *Pool) Reconfigure(opts ...Option) error {
	if p.base() == nil {
		return errNilExecutor
	}
	p.lock()
	defer p.unlock()
	c := config{fixedConfig: p.fixedConfig, liveConfig: p.liveConfig, running: true}
	if err := c.apply(opts); err != nil {
		return err
	}
	p.configureLocked(c.liveConfig)
	return nil
}

// configureLocked takes over a valid configuration. It needs both locks.
func (p *Pool) configureLocked(c liveConfig) {
	if c.keepAlive != p.keepAlive || c.coreTimeout != p.coreTimeout {
		p.workers.wakeAllLocked()
	}
	p.observeLoadLocked(c)
	p.resizeLocked(c.core, c.max)
	p.liveConfig = c
}

// resizeLocked changes the sizes to valid ones. It needs both locks.
func (p *Pool) resizeLocked(core, most int) {
	if workers := p.ctl.Load().Workers(); core < min(p.core, workers) || most < min(p.max, workers) {
		p.workers.wakeAllLocked()
	}
	p.core, p.max = core, most
	p.hints.coreWorkers.Store(int32(max(core, 1)))
}
