package inspect

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/list"
)

// Pool is an [*executor.Pool] or an [*executor.ScheduledPool].
type Pool interface {
	Name() string
	Stats() executor.Stats
	Paused() bool
}

// Probe connects one pool to an [Inspector]. The zero value is ready to use, and
// must not be copied after that. Its methods are safe for concurrent use.
type Probe struct {
	// Set by Register before it sets registered, and immutable from then on.
	inspector *Inspector
	id        uint64
	name      string    // the pool's
	epoch     time.Time // runs are timed from here, since time.Since costs less than time.Now

	registered atomic.Bool
	freeSlots  sync.Pool // of *slot

	// Guarded by mu. These seldom change, and keep what each task writes off the cache lines of the fields above.
	hooked   bool           // Option has been called
	ended    bool           // the Terminated hook has run
	pool     Pool           // from Register until termination
	final    executor.Stats // the pool's figures after that
	keyed    []keySource
	failures []failure // the latest is last

	// mu also guards the rest. It is taken before Inspector.mu, and never held while the pool or user code is called.
	mu sync.Mutex

	// The running tasks, in the order of their start: first those that were reported as stuck, then the rest.
	reported, unreported list.List[slot]
	running              int    // how many they are
	starts               uint64 // runs so far

	timer     *time.Timer // see stuck.go
	reporting bool
	restUntil time.Duration
}

// lastID numbers the probes and the labels. Labels must differ in the whole process, because a goroutine profile covers all of it.
var lastID atomic.Uint64

// Option returns the option to build the pool with. It installs the hooks that follow the tasks.
func (p *Probe) Option() executor.Option {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hooked = true
	return executor.WithHooks(executor.Hooks{
		BeforeExecute: p.beforeExecute,
		AfterExecute:  p.afterExecute,
		Terminated:    p.terminated,
	})
}

// Register shows pool, which was built with [Probe.Option], in the inspector.
// Tasks that started before the call are not listed. Its errors match [executor.ErrInvalid].
//
// There is nothing to undo: once the pool has terminated it can be garbage
// collected, and the inspector keeps the last figures of only a few such pools.
func (p *Probe) Register(in *Inspector, pool Pool) error {
	switch {
	case in == nil:
		return invalid("the inspector is nil; pass new(inspect.Inspector)")
	case in.StuckAfter < 0:
		return invalid("Inspector.StuckAfter is %v; use a positive time, or 0 for no reports", in.StuckAfter)
	case in.StuckAfter == 0 && in.OnStuck != nil:
		return invalid("Inspector.StuckAfter is 0, so OnStuck would never be called; use a positive time")
	case pool == nil, pool == (*executor.Pool)(nil), pool == (*executor.ScheduledPool)(nil):
		return invalid("the pool is nil; check the error of its constructor")
	}
	ended, err := p.attach(in, pool, pool.Name())
	if ended {
		p.terminated() // the hook came too early to do its work
	}
	return err
}

// attach does the work of Register, and reports whether the pool has terminated already.
func (p *Probe) attach(in *Inspector, pool Pool, name string) (ended bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.hooked:
		return false, invalid("pool %q was built without Probe.Option; pass that to its constructor", name)
	case p.registered.Load():
		return false, invalid("cannot register pool %q with the Probe of pool %q; give each pool its own", name, p.name)
	}
	p.inspector, p.id, p.name, p.epoch, p.pool = in, lastID.Add(1), name, time.Now(), pool
	p.registered.Store(true)
	in.add(p)
	return p.ended, nil
}

// terminated keeps the pool's last figures, and lets go of the pool.
func (p *Probe) terminated() {
	p.mu.Lock()
	p.ended = true
	pool := p.pool
	p.mu.Unlock()
	if pool == nil {
		return
	}
	final := pool.Stats()
	final.State = executor.StateTerminated // the hook runs a moment before

	p.mu.Lock()
	defer p.mu.Unlock()
	p.pool, p.final, p.keyed = nil, final, nil
	p.inspector.retire(p)
}

// now returns the time since the epoch.
func (p *Probe) now() time.Duration { return time.Since(p.epoch) }
