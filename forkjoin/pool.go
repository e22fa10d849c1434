package forkjoin

import (
	"container/list"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/ctl"
)

// A Pool runs calls, and the tasks that they fork, on a bounded number of
// workers. Its methods are safe for concurrent use.
type Pool struct {
	parallelism int           // immutable
	terminated  chan struct{} // closed on reaching StateTerminated

	ctl       ctl.Word                  // leaves Running, and enters Stop, under mu
	workers   atomic.Pointer[[]*Worker] // guests too; copied on write
	numParked atomic.Int32              // at least the number of workers with a nap
	drained   atomic.Bool               // shut down, with no call queued or running; set under mu

	_      [128]byte // forks read the fields above; steals and calls write those below
	steals atomic.Uint64
	queued atomic.Int64 // queue.Len(), for reading without mu

	mu      sync.Mutex
	queue   list.List          // of *call, oldest first; guarded by mu
	running map[*call]struct{} // guarded by mu
}

// Stats holds a pool's figures. They are read one by one, so they agree only at rest.
type Stats struct {
	Parallelism int    // the most workers that the pool will start
	Workers     int    // workers alive, busy or parked
	Queued      int    // Execute and Invoke calls not yet started; forks do not count
	Steals      uint64 // tasks that one worker took from the deque of another
}

// New returns a pool of at most parallelism workers; runtime.GOMAXPROCS(0) suits
// most uses. Workers start as work arrives, and stay until the pool is shut down.
func New(parallelism int) (*Pool, error) {
	if parallelism < 1 || parallelism > executor.MaxWorkers {
		return nil, fmt.Errorf("%w: parallelism is %d: give 1 to %d, such as runtime.GOMAXPROCS(0)",
			executor.ErrInvalid, parallelism, executor.MaxWorkers)
	}
	p := &Pool{parallelism: parallelism, terminated: make(chan struct{}), running: map[*call]struct{}{}}
	p.workers.Store(new([]*Worker))
	return p, nil
}

// Stats returns the pool's figures.
func (p *Pool) Stats() Stats {
	return Stats{
		Parallelism: p.parallelism,
		Workers:     p.ctl.Load().Workers(),
		Queued:      int(p.queued.Load()),
		Steals:      p.steals.Load(),
	}
}

// State returns the stage of the pool's life.
func (p *Pool) State() executor.State { return executor.State(p.ctl.Load().State()) }

// Shutdown refuses new calls and lets the accepted ones finish. It does not wait.
func (p *Pool) Shutdown() {
	p.mu.Lock()
	p.ctl.Advance(ctl.Shutdown)
	p.unlock()
}

// ShutdownNow refuses new calls, drops those not yet started, and ends every
// [Worker.Context] with the cause [executor.ErrShutdown]. It does not wait.
//
// A dropped [Invoke] returns an error that matches both [executor.ErrNotRun] and
// ErrShutdown. The number of dropped Execute calls is logged to [slog.Default].
func (p *Pool) ShutdownNow() {
	droppedExecutes := 0
	p.mu.Lock()
	p.ctl.Advance(ctl.Stop)
	for p.queue.Len() > 0 {
		c := p.queue.Front().Value.(*call)
		p.unqueueLocked(c)
		if c.done == nil {
			droppedExecutes++
			continue
		}
		c.dropped = executor.ErrShutdown
		close(c.done)
	}
	running := slices.Collect(maps.Keys(p.running))
	p.unlock()

	for _, c := range running {
		c.cancel(executor.ErrShutdown)
	}
	if droppedExecutes > 0 {
		slog.Error("forkjoin: calls dropped", "count", droppedExecutes, "error", notRun(executor.ErrShutdown))
	}
}

// AwaitTermination waits until the pool has been shut down and its last worker
// has left, or else until ctx ends. A task must not call it, nor Close or Stop.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	select {
	case <-p.terminated:
	case <-ctx.Done():
		if p.State() != executor.StateTerminated {
			return ctx.Err()
		}
	}
	return nil
}

// Close calls Shutdown and waits for termination. The error is always nil.
func (p *Pool) Close() error { return p.Stop(context.Background()) }

// Stop is Close until ctx ends. Then it calls ShutdownNow and returns ctx's error
// without waiting for the calls that still run.
func (p *Pool) Stop(ctx context.Context) error {
	if ctx == nil {
		return errNilContext
	}
	p.Shutdown()
	err := p.AwaitTermination(ctx)
	if err != nil {
		p.ShutdownNow()
	}
	return err
}

// unlock releases mu, and dismisses the workers if that leaves the pool drained.
// They all stay until then, because a running call may fork.
func (p *Pool) unlock() {
	last := p.ctl.Load().State() != ctl.Running && p.queue.Len() == 0 && len(p.running) == 0 && !p.drained.Swap(true)
	p.mu.Unlock()
	if last {
		for _, w := range *p.workers.Load() {
			w.unpark(w.parkedIn.Load(), nil)
		}
		p.tryTerminate()
	}
}

func (p *Pool) tryTerminate() {
	if p.drained.Load() && p.ctl.Tidy() {
		p.ctl.Advance(ctl.Terminated)
		close(p.terminated)
	}
}

var (
	errNilContext = fmt.Errorf("%w: the context is nil: pass context.Background()", executor.ErrInvalid)
	errNilFunc    = fmt.Errorf("%w: the function is nil: pass the work to do", executor.ErrInvalid)
	errNilPool    = fmt.Errorf("%w: the pool is nil: make one with forkjoin.New", executor.ErrInvalid)
	errNoTask     = fmt.Errorf("%w: the Worker is running no task: use the one passed to the calling function", executor.ErrInvalid)
)

func notRun(reason error) error { return fmt.Errorf("%w: %w", executor.ErrNotRun, reason) }
