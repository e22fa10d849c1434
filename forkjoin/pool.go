package forkjoin

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/ctl"
	"github.com/executor/executor/internal/list"
)

// A Pool runs calls, and the tasks that they fork, on a bounded number of
// workers. Its methods are safe for concurrent use.
//
// Make one with [New]. The zero Pool runs nothing: its methods return
// [executor.ErrInvalid] if they return an error.
type Pool struct {
	parallelism int           // immutable
	terminated  chan struct{} // closed on reaching StateTerminated

	ctl       ctl.Word                  // leaves Running, and enters Stop, under mu
	workers   atomic.Pointer[[]*Worker] // without guests; only appended to, under mu
	numParked atomic.Int32              // at least the number of workers whose parkedIn is set
	drained   atomic.Bool               // shut down, with no call queued or running; set under mu

	_      [128]byte // forks read the fields above; steals and calls write those below
	steals atomic.Uint64
	queued atomic.Int64 // the length of queue; written under mu

	mu      sync.Mutex
	queue   list.List[call] // oldest first; guarded by mu
	running list.List[call] // guarded by mu

	guests guestQueue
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
	return &Pool{parallelism: parallelism, terminated: make(chan struct{})}, nil
}

// isZero reports whether p did not come from New.
func (p *Pool) isZero() bool { return p == nil || p.parallelism == 0 }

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
	if p.isZero() {
		return
	}
	p.mu.Lock()
	p.ctl.Advance(ctl.Shutdown)
	p.unlock()
}

// ShutdownNow refuses new calls, drops those not yet started, and ends every
// [Worker.Context] with the cause [executor.ErrShutdown]. It does not wait.
//
// A dropped [Invoke] returns an error that matches both [executor.ErrNotRun] and
// ErrShutdown. One warning to [slog.Default] gives the number of dropped Execute calls.
func (p *Pool) ShutdownNow() {
	if p.isZero() {
		return
	}
	p.mu.Lock()
	p.ctl.Advance(ctl.Stop)
	queued, running := slices.Collect(p.queue.All()), slices.Collect(p.running.All())
	for _, c := range queued {
		p.unqueueLocked(c)
	}
	p.unlock()

	for _, c := range running {
		if c.acquire() { // cancel calls the caller's context, so Invoke must not return meanwhile
			c.context().cancel(executor.ErrShutdown)
			c.release()
		}
	}
	err, droppedExecutes := notRun(executor.ErrShutdown), 0
	for _, c := range queued {
		if c.done == nil {
			droppedExecutes++
		}
		c.drop(err)
	}
	if droppedExecutes > 0 {
		slog.Warn("forkjoin: calls dropped", "count", droppedExecutes, "error", err)
	}
}

// AwaitTermination waits until the pool has been shut down and its last worker
// has left, or else until ctx ends. A task must not call it, nor Close or Stop.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	switch {
	case p.isZero():
		return errZeroPool
	case ctx == nil:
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

// Close calls Shutdown and waits for termination. The error is nil for any pool from [New].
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

// unlock releases mu, and wakes the workers to exit if the pool is now drained.
// They all stay until then, because a running call may fork.
func (p *Pool) unlock() {
	last := p.ctl.Load().State() != ctl.Running && p.queue.Empty() && p.running.Empty() && !p.drained.Swap(true)
	p.mu.Unlock()
	if last {
		for _, w := range listed(p.workers.Load()) {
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
