package executor

import (
	"time"

	"github.com/executor/executor/internal/shed"
	"github.com/executor/executor/internal/sizer"
)

// initialAdaptiveSize is where the size of a new pool starts, if its bounds allow.
const initialAdaptiveSize = 20

// NewAdaptive returns a pool that finds its own size, up to max, and keeps its throughput under
// overload: it is [WithAdaptiveSize](1, max) on a [NewSheddingQueue] of 1024. Its policy is [Abort].
func NewAdaptive(max int, opts ...Option) (*Pool, error) {
	c := newConfig(generalPool, 1, 1, defaultCapacity)
	if err := c.apply([]Option{WithAdaptiveSize(1, max), WithQueue(NewSheddingQueue(defaultCapacity))}); err != nil {
		return nil, err
	}
	return newPool(c, opts)
}

// WithAdaptiveSize has the pool look for the least number of workers, from min to max, that gets
// all the throughput there is, and follow that as it changes. It goes by how long tasks run and how
// many fail, and needs no timer or goroutine. [Stats] gives the present size as both Core and Max.
//
// The size holds while it is not the bottleneck. While it is, it dips by about a third now and
// then, for a moment, to tell slow tasks from a crowded downstream. It changes only when a task
// ends, so min should be above the number of tasks that may run for good.
//
// A new pool starts at 20, or the nearer bound. The option is live, and a live pool starts from its
// core size. A later [WithWorkers] or [Pool.Resize] turns it off. [NewSingle] refuses it.
func WithAdaptiveSize(min, max int) Option {
	bounds := sizeBounds{min, max}
	return option("WithAdaptiveSize", onPool|whileRunning, func(c *config) error {
		switch {
		case c.kind == singlePool:
			return invalid("WithAdaptiveSize would let NewSingle run several tasks at a time; use NewAdaptive")
		case max < 1 || max > MaxWorkers:
			return invalid("max workers is %d; use 1 to %d", max, MaxWorkers)
		case min < 1 || min > max:
			return invalid("min workers is %d; use 1 to max, which is %d", min, max)
		case !c.running:
			c.core = initialAdaptiveSize
		}
		c.adaptive, c.core = bounds, bounds.clamp(c.core)
		c.max = c.core
		return nil
	})
}

// sizeBounds are those of WithAdaptiveSize. The zero value is a size that the user has set.
type sizeBounds struct{ least, most int }

func (b sizeBounds) clamp(size int) int { return min(max(size, b.least), b.most) }

// loadObserver passes the runs of tasks on to the size controller and to the shedding queue's
// policy. Either may be nil. It is guarded by takeMu.
type loadObserver struct {
	pool       *Pool
	controller *sizer.Controller
	shedding   *shed.Policy[task]
	wallEpoch  time.Duration // what the wall clock showed at the zero of the pool's
	latest     sizer.Ticket  // the highest given out, by this controller or an earlier one
	stale      sizer.Ticket  // the highest that this controller did not give out
}

// observeLoadLocked sets up the observer for a new configuration. It needs both locks.
func (p *Pool) observeLoadLocked(c liveConfig) {
	source, sheds := p.queue.source.(*sheddingSource)
	o, _ := p.workers.observer.(*loadObserver)
	if o == nil {
		if !sheds && c.adaptive == (sizeBounds{}) {
			return
		}
		o = &loadObserver{pool: p, wallEpoch: time.Duration(p.epoch.UnixNano()), latest: 1}
		if p.workers.observer = o; sheds {
			o.shedding = source.policy
		}
	}
	switch {
	case c.adaptive == sizeBounds{}:
		o.controller = nil
	case c.adaptive != p.adaptive || c.max != p.max:
		o.stale = o.latest
		o.controller = sizer.New(c.adaptive.least, c.adaptive.most, c.max, max(o.now(), time.Duration(o.stale)+1))
	}
}

// now is the time since the Unix epoch, on which all pools agree. It ignores changes to the wall clock.
func (o *loadObserver) now() time.Duration { return o.wallEpoch + o.pool.now() }

func (o *loadObserver) startedLocked(busy int) uint64 {
	if o.controller != nil {
		o.latest = o.controller.Start(o.now(), busy)
	} else if o.shedding == nil {
		return 0
	}
	return uint64(o.latest)
}

func (o *loadObserver) endedLocked(sample uint64, r result) {
	if o.shedding != nil && r.ran {
		o.shedding.Ran(r.took)
	}
	p, ticket := o.pool, sizer.Ticket(sample)
	if o.controller == nil || ticket <= o.stale {
		return
	}
	if r.ran {
		o.controller.End(ticket, o.now(), r.took, r.outcome != succeeded, p.workers.busy)
	} else {
		o.controller.Forget(ticket, o.now(), p.workers.busy)
	}
	if size := o.controller.Size(); size != p.max {
		p.lockPut()
		p.resizeLocked(size, size)
		p.queue.fastTake = false // until the locks are released, or this worker would take a task when it should retire
	}
}
