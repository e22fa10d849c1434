package executor

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/executor/executor/internal/taskctx"
)

// TaskOption changes how one task is handled. One that does not apply to the
// task, or that has a bad value, makes the submit return [ErrInvalid].
type TaskOption func(*taskOptions) error

// taskSettings is the options that a task keeps.
type taskSettings struct {
	timeout   time.Duration
	maxWait   time.Duration
	detached  bool
	coalesce  bool
	hasOnFull bool
	onDone    []func(error)
	priority  int
	onFull    RejectPolicy
	name      string
	tag       any
}

// taskOptions is the scratch space to which options are applied.
type taskOptions struct {
	taskSettings
	retry       func(attempt int, err error) (time.Duration, bool)
	deps        []*future
	hasDeps     bool
	hasPriority bool
	jitter      time.Duration
	catchUp     bool
	stopOnError bool
}

// recurrence is how a task recurs, and the options that only such a task has.
type recurrence struct {
	kind        scheduleKind
	maxJitter   time.Duration
	catchUp     bool
	stopOnError bool
}

var scratchOptions = sync.Pool{New: func() any { return new(taskOptions) }}

// apply sets and checks the options of a task for e.
func (o *taskOptions) apply(opts []TaskOption, e target, kind scheduleKind) error {
	for i, opt := range opts {
		if opt == nil {
			return invalid("task option %d is nil; leave it out", i)
		}
		if err := opt(o); err != nil {
			return err
		}
	}
	pool := e.base().kind
	switch {
	case o.catchUp && kind != fixedRate:
		return invalid("CatchUp applies to ScheduleAtFixedRate only; leave it out")
	case o.stopOnError && kind == oneShot:
		return invalid("StopOnError applies to a series only; leave it out")
	case o.jitter > 0 && pool != scheduledPool:
		return invalid("Jitter(%v) applies to a ScheduledPool only; leave it out", o.jitter)
	case o.retry != nil && kind != oneShot:
		return invalid("Retry does not apply to a series, which runs again anyway; leave it out")
	case o.coalesce && o.hasDeps:
		return invalid("Coalesce does not go with DependsOn; leave one out")
	case o.coalesce && !e.hasRoute():
		return invalid("Coalesce applies to a key or a bulkhead only; leave it out, or submit through NewKeyed or NewLimited")
	case o.hasOnFull:
		return pool.checkPolicy(o.onFull)
	}
	return nil
}

// onlyPriority reports whether opts ask for nothing that an entry cannot carry, and returns the priority that they set.
func (p *Pool) onlyPriority(opts []TaskOption) (priority int, ok bool) {
	if len(opts) != 1 || !p.queue.traits.priorities || opts[0] == nil {
		return 0, len(opts) == 0
	}
	o := scratchOptions.Get().(*taskOptions)
	_ = opts[0](o) // only another option can fail, and it will again
	priority, ok = o.priority, o.hasPriority
	*o = taskOptions{}
	scratchOptions.Put(o)
	return priority, ok
}

// applyOptions is the part of prepare for a task with options.
func (t *task) applyOptions(e target, opts []TaskOption, rec *recurrence) error {
	o := scratchOptions.Get().(*taskOptions)
	defer func() {
		*o = taskOptions{}
		scratchOptions.Put(o)
	}()
	kind := oneShot
	if rec != nil {
		kind = rec.kind
	}
	if err := o.apply(opts, e, kind); err != nil {
		return err
	}
	if o.maxWait > 0 && !t.pool.stamps {
		t.since = t.pool.now()
	}
	x := t.ensureExtras()
	if x.taskSettings = o.taskSettings; o.detached {
		t.first.Parent = taskctx.Detach(t.first.Parent)
	}
	if x.needsPool = o.hasDeps || o.retry != nil; o.hasDeps {
		t.addGate(newDependencyGate(t, o.deps))
	}
	if o.retry != nil {
		t.addGate(&retryGate{baseGate: baseGate{t}, next: o.retry})
	}
	if rec != nil {
		rec.maxJitter, rec.catchUp, rec.stopOnError = o.jitter, o.catchUp, o.stopOnError
	} else {
		t.since = addTime(t.since, drawJitter(o.jitter))
	}
	return nil
}

func drawJitter(limit time.Duration) time.Duration {
	if limit == 0 {
		return 0
	}
	return rand.N(limit)
}

// Named names the task, for [Task.Name] and the default error handler's log.
func Named(name string) TaskOption {
	return func(o *taskOptions) error { o.name = name; return nil }
}

// Tag attaches a value for orders, hooks, and whoever gets the task back.
func Tag(v any) TaskOption {
	return func(o *taskOptions) error { o.tag = v; return nil }
}

// Priority sets the task's priority, 0 by default. A priority queue runs the highest first.
func Priority(n int) TaskOption {
	return func(o *taskOptions) error { o.priority, o.hasPriority = n, true; return nil }
}

// Timeout ends the task's context d after the task, or each attempt, starts. d must be above zero.
func Timeout(d time.Duration) TaskOption {
	return func(o *taskOptions) error { o.timeout = d; return positive("Timeout", d) }
}

// MaxWait limits the time from submit, or from the due time, to start. Past it
// the task is refused or dropped with [ErrFull]. d must be above zero.
func MaxWait(d time.Duration) TaskOption {
	return func(o *taskOptions) error { o.maxWait = d; return positive("MaxWait", d) }
}

func positive(what string, d time.Duration) error {
	if d <= 0 {
		return invalid("%s is %v; pass a duration above zero", what, d)
	}
	return nil
}

// Detached lets the task outlive its submitter's context, which then limits only
// the wait for room. The task keeps the context's values. An endless chain
// of detached tasks keeps those that its first 100 and its latest 100 generations
// added, and may forget those between.
func Detached() TaskOption {
	return func(o *taskOptions) error { o.detached = true; return nil }
}

// OnFull overrides the pool's policy for this task.
func OnFull(policy RejectPolicy) TaskOption {
	return func(o *taskOptions) error { o.onFull, o.hasOnFull = policy, true; return nil }
}

// OnDone has fn called once with the task's error, if the submit returned nil:
// whether the task ran or was dropped, and before its future resolves. A series
// calls it when it ends. If it is given several times, all are called, in order.
// Tasks that are dropped together take turns, so fn must not wait for another's future.
func OnDone(fn func(error)) TaskOption {
	return func(o *taskOptions) error {
		if fn == nil {
			return invalid("OnDone's function is nil; pass one, or leave the option out")
		}
		o.onDone = append(o.onDone, fn)
		return nil
	}
}

// CatchUp makes a fixed-rate series replay the ticks that it missed, one after another.
func CatchUp() TaskOption {
	return func(o *taskOptions) error { o.catchUp = true; return nil }
}

// StopOnError ends a series at its first failed run, with that run's error.
func StopOnError() TaskOption {
	return func(o *taskOptions) error { o.stopOnError = true; return nil }
}

// Jitter delays each run on a [ScheduledPool] by a random amount up to d. A series does not drift for it.
func Jitter(d time.Duration) TaskOption {
	return func(o *taskOptions) error {
		if o.jitter = d; d < 0 {
			return invalid("Jitter is %v; pass a duration of zero or more", d)
		}
		return nil
	}
}
