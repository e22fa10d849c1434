package executor

import "time"

// Option configures a pool. Those marked live may also be given to
// [Pool.Reconfigure]. One that does not apply, or that has a bad value, gives [ErrInvalid].
type Option func(*config) error

type poolKind uint8

const (
	generalPool poolKind = iota
	singlePool
	scheduledPool
)

// fixedConfig is what a pool is built with for good.
type fixedConfig struct {
	kind          poolKind
	name          string
	givenQueue    *Queue // nil for the constructor's own
	hooks         []*Hooks
	errorHandler  func(Task, error)
	growFirst     bool
	crash         bool // WithoutPanicRecovery
	drainDelayed  bool // WithDelayedAfterShutdown
	drainPeriodic bool // WithPeriodicAfterShutdown
}

// liveConfig is what Reconfigure can change.
type liveConfig struct {
	core, max     int
	adaptive      sizeBounds // if set, core and max are the size that the pool has chosen
	capacity      int
	maxQueued     int
	keepAlive     time.Duration
	coreTimeout   bool
	policy        RejectPolicy
	rejectHandler func(Task) RejectPolicy // wins over policy
}

// config is a draft: a pool takes it over only once it is known to be valid.
type config struct {
	fixedConfig
	liveConfig
	running     bool // for Reconfigure
	capacitySet bool // by WithQueueCap, which wins over the Queue's own
	policySet   bool // by WithRejectPolicy, likewise
}

func newConfig(kind poolKind, core, max, capacity int) config {
	return config{
		fixedConfig: fixedConfig{kind: kind},
		liveConfig:  liveConfig{core: core, max: max, capacity: capacity, maxQueued: Unbounded, keepAlive: time.Minute},
	}
}

func (c *config) apply(opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return invalid("option %d is nil; leave it out", i)
		}
		if err := opt(c); err != nil {
			return err
		}
	}
	switch {
	case c.max < 1 || c.max > MaxWorkers:
		return invalid("max workers is %d; use 1 to %d", c.max, MaxWorkers)
	case c.core < 0 || c.core > c.max:
		return invalid("core workers is %d; use 0 to max, which is %d", c.core, c.max)
	case c.capacity < 0:
		return invalid("the queue's capacity is %d; use 0 to Unbounded", c.capacity)
	case c.capacity == 0 && c.kind == scheduledPool:
		return invalid("the queue's capacity is 0, so a ScheduledPool could accept nothing; use 1 to Unbounded")
	case c.maxQueued < 0:
		return invalid("WithMaxQueued is %d; use 0 to Unbounded", c.maxQueued)
	case c.keepAlive < 0:
		return invalid("the keep-alive is %v; use zero or more", c.keepAlive)
	case c.keepAlive == 0 && c.coreTimeout:
		return invalid("the keep-alive is 0s with WithCoreTimeout; use a duration above zero")
	case c.kind == singlePool && c.max > 1:
		return invalid("max workers is %d, but NewSingle runs one task at a time; use NewFixed", c.max)
	case c.capacity == Unbounded && c.max > max(c.core, 1) && !c.growFirst:
		return invalid("an unbounded queue never fills, so the pool would never grow from core %d to max %d; "+
			"bound the queue, make core and max equal, or use WithGrowFirst", c.core, c.max)
	}
	return c.kind.checkPolicy(c.policy)
}

// scope says where an option applies.
type scope uint8

const (
	onPool scope = 1 << iota
	onScheduled
	whileRunning

	onBoth = onPool | onScheduled
)

func option(name string, s scope, set func(*config) error) Option {
	return func(c *config) error {
		switch {
		case c.kind == scheduledPool && s&onScheduled == 0:
			return invalid("%s does not apply to a ScheduledPool; leave it out", name)
		case c.kind != scheduledPool && s&onPool == 0:
			return invalid("%s applies to a ScheduledPool only; leave it out, or use NewScheduled", name)
		case c.running && s&whileRunning == 0:
			return invalid("%s cannot be changed on a live pool; pass it to the constructor", name)
		}
		return set(c)
	}
}

// WithWorkers sets the number of workers that are kept when idle, and the most
// there may be: 0 <= core <= max, and 1 <= max <= [MaxWorkers]. Workers above core
// start only when the queue is full, unless [WithGrowFirst] is set. It is live.
func WithWorkers(core, max int) Option {
	return option("WithWorkers", onPool|whileRunning, func(c *config) error {
		c.core, c.max, c.adaptive = core, max, sizeBounds{}
		return nil
	})
}

// WithKeepAlive sets how long a worker above core stays idle before it retires:
// a minute by default. It is live.
func WithKeepAlive(d time.Duration) Option {
	return option("WithKeepAlive", onBoth|whileRunning, func(c *config) error { c.keepAlive = d; return nil })
}

// WithCoreTimeout lets idle core workers retire after the keep-alive too. It is live.
func WithCoreTimeout(on bool) Option {
	return option("WithCoreTimeout", onBoth|whileRunning, func(c *config) error { c.coreTimeout = on; return nil })
}

// WithRejectPolicy sets the policy for tasks that find no room, by default [Block], or
// [Abort] on a shedding queue. It replaces any reject handler. It is live; submitters that already wait go on waiting.
func WithRejectPolicy(policy RejectPolicy) Option {
	return option("WithRejectPolicy", onPool|whileRunning, func(c *config) error {
		c.policy, c.rejectHandler, c.policySet = policy, nil, true
		return c.kind.checkPolicy(policy)
	})
}

// WithRejectHandler has pick choose the policy for each task that finds no room,
// on the submitter's goroutine, in place of [WithRejectPolicy]. If pick panics or
// returns a policy that the pool refuses, the error handler is told and the task
// meets [Abort]. It is live.
func WithRejectHandler(pick func(Task) RejectPolicy) Option {
	return option("WithRejectHandler", onPool|whileRunning, func(c *config) error {
		if c.rejectHandler = pick; pick == nil {
			return invalid("the reject handler is nil; pass a function, or use WithRejectPolicy")
		}
		return nil
	})
}

// WithQueue sets the pool's queue, which must serve no other pool.
func WithQueue(q *Queue) Option {
	return option("WithQueue", onPool, func(c *config) error {
		switch {
		case q == nil:
			return invalid("the queue is nil; make one with a constructor such as NewFIFOQueue")
		case q.capacity < 0:
			return invalid("the queue's capacity is %d; use 0 to Unbounded", q.capacity)
		case q.kind == customQueue && q.order == nil:
			return invalid("the queue's order is nil; pass an Order to NewCustomQueue")
		case q.kind == lifoQueue && c.kind == singlePool:
			return invalid("a LIFO queue would break the order of NewSingle; use a FIFO queue, or NewFixed(1)")
		case q.kind == sheddingQueue && c.kind == singlePool:
			return invalid("a shedding queue would break the order of NewSingle; use a FIFO queue, or NewFixed(1)")
		}
		if !c.policySet {
			if c.policy = Block; q.kind == sheddingQueue {
				c.policy = Abort
			}
		}
		if c.givenQueue = q; !c.capacitySet {
			c.capacity = q.capacity
		}
		return nil
	})
}

// WithQueueCap sets the queue's capacity, from 0 to [Unbounded]. It is live, and shrinking drops nothing.
func WithQueueCap(n int) Option {
	return option("WithQueueCap", onBoth|whileRunning, func(c *config) error { c.capacity, c.capacitySet = n, true; return nil })
}

// WithMaxQueued bounds all of the pool's waiting tasks together: those in the
// queue, in the line of any key, between attempts, or waiting for a dependency.
// While there are n or more, a task that would have to wait, or that has [Retry],
// finds no room. It is [Unbounded] by default. It is live, and shrinking drops nothing.
func WithMaxQueued(n int) Option {
	return option("WithMaxQueued", onPool|whileRunning, func(c *config) error { c.maxQueued = n; return nil })
}

// WithGrowFirst gives a task to a free worker, else to a new worker up to max, and only then to the queue.
func WithGrowFirst() Option {
	return option("WithGrowFirst", onPool, func(c *config) error { c.growFirst = true; return nil })
}

// WithName names the pool, for [Pool.Name] and the default error handler's log.
// Its workers carry the name as the pprof label "executor.pool".
func WithName(name string) Option {
	return option("WithName", onBoth, func(c *config) error { c.name = name; return nil })
}

// WithHooks adds hooks. It may be given several times: all run, in the order given.
func WithHooks(h Hooks) Option {
	return option("WithHooks", onBoth, func(c *config) error { c.hooks = append(c.hooks, &h); return nil })
}

// WithErrorHandler sets the function that gets every panic and Goexit, from tasks
// and callbacks alike, and every other failure or drop that no future, batch or
// [OnDone] gets and that is not handed back. Where there is no task it gets the
// zero [Task]. It may be called from several goroutines at once. The default logs
// to [log/slog.Default], all but [ErrDiscarded]. It logs a burst of drops in a few
// lines, each with the attribute "count", and a cancellation or a shutdown as a warning.
func WithErrorHandler(handler func(Task, error)) Option {
	return option("WithErrorHandler", onBoth, func(c *config) error {
		if c.errorHandler = handler; handler == nil {
			return invalid("the error handler is nil; pass a function, or leave the option out to log errors")
		}
		return nil
	})
}

// WithoutPanicRecovery lets a panic in a task crash the process, as under the go statement.
func WithoutPanicRecovery() Option {
	return option("WithoutPanicRecovery", onBoth, func(c *config) error { c.crash = true; return nil })
}

// WithDelayedAfterShutdown says whether a [ScheduledPool] still runs, after
// Shutdown, the one-shots that are not yet due. By default it drops them, so Close is prompt.
func WithDelayedAfterShutdown(run bool) Option {
	return option("WithDelayedAfterShutdown", onScheduled, func(c *config) error { c.drainDelayed = run; return nil })
}

// WithPeriodicAfterShutdown says whether the series of a [ScheduledPool] go on
// after Shutdown, until they are cancelled or the pool is stopped. By default they end.
func WithPeriodicAfterShutdown(run bool) Option {
	return option("WithPeriodicAfterShutdown", onScheduled, func(c *config) error { c.drainPeriodic = run; return nil })
}
