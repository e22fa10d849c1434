package executor

import (
	"context"
	"slices"
)

// Awaitable is a [*Future] or a [*ScheduledFuture] of any type. Only this package implements it.
type Awaitable interface {
	// Done returns a channel that is closed when the future resolves.
	Done() <-chan struct{}

	untyped() *future
}

// DependsOn holds a task, without a worker, until each of deps has resolved. They
// may be on any pool. If one fails, the task is dropped at once with an error that
// matches [ErrNotRun] and that failure. On a key, the task joins the line only
// when its dependencies have resolved.
//
// A nested wait for the task runs those of its dependencies, direct or not, that
// have not started and are on a pool in which the wait is nested. The bound on
// waiting tasks is as for [Retry].
func DependsOn(deps ...Awaitable) TaskOption {
	futures := make([]*future, len(deps))
	for i, d := range deps {
		if d == nil || d.untyped().isZero() {
			return func(*taskOptions) error {
				return invalid("dependency %d is nil or a zero value; pass a future from Submit or Resolved", i)
			}
		}
		futures[i] = d.untyped()
	}
	return func(o *taskOptions) error {
		o.deps, o.hasDeps = append(o.deps, futures...), true
		return nil
	}
}

// Then is [Submit] with DependsOn(f), of a function that gets f's value.
func Then[A, B any](ctx context.Context, e Executor, f *Future[A], fn func(context.Context, A) (B, error), opts ...TaskOption) (*Future[B], error) {
	if fn == nil {
		return nil, errNilFunc
	}
	return Submit(ctx, e, func(ctx context.Context) (B, error) {
		a, err := f.Get(ctx) // ready, unless the task was handed back
		if err != nil {
			var zero B
			return zero, err
		}
		return fn(ctx, a)
	}, append(slices.Clip(opts), DependsOn(f))...)
}

// dependencyGate holds a task until some futures have resolved. It is guarded by takeMu.
type dependencyGate struct {
	baseGate
	futures []*future
	edges   []dependent // one for each future, while it holds the task
	left    int
	failure error
}

func newDependencyGate(t *task, futures []*future) *dependencyGate {
	return &dependencyGate{baseGate: baseGate{t}, futures: futures}
}

func (g *dependencyGate) checkLocked(*waitingRoom) verdict {
	h := &g.task.pool.held
	holds := slices.ContainsFunc(g.futures, func(f *future) bool { return !f.resolved() || f.err() != nil })
	return verdict{holds: holds, full: h.outsideFullLocked(), room: &h.outsideRoom}
}

func (g *dependencyGate) enterLocked() bool {
	t, p := g.task, g.task.pool
	g.edges = make([]dependent, len(g.futures))
	for i, f := range g.futures {
		g.edges[i].handler = g
		if f.addDependent(&g.edges[i]) {
			g.left++
		} else if g.failure == nil {
			g.failure = f.err()
		}
	}
	if g.left == 0 && g.failure == nil {
		g.futures, g.edges = nil, nil
		return true
	}
	if p.held.holdLocked(t, true); g.failure != nil {
		p.settleLater(g)
	}
	return false
}

func (g *dependencyGate) resolvedLocked(from *Pool, err error) {
	p := g.task.pool
	if p == from {
		g.countLocked(err)
		return
	}
	from.choresLocked().addQuick(func(next *chores) {
		p.lockTake()
		g.countLocked(err)
		next.add(p.release())
	})
}

func (g *dependencyGate) countLocked(err error) {
	if g.edges == nil || g.failure != nil {
		return
	}
	if g.left, g.failure = g.left-1, err; g.left == 0 || err != nil {
		g.task.pool.settleLater(g)
	}
}

func (g *dependencyGate) settleLocked() {
	t, p := g.task, g.task.pool
	if g.edges == nil {
		return // the task has left meanwhile
	}
	if g.failure == nil {
		g.futures, g.edges = nil, nil
		p.held.releaseLocked(t)
		return
	}
	// Down a chain, every task shares the error of the first.
	reason, _ := g.failure.(*notRunError) //nolint:errorlint // straight from the pool
	if reason == nil || !reason.dependency {
		reason = &notRunError{reason: g.failure, dependency: true}
	}
	p.dropLocked(t, reason)
}

func (g *dependencyGate) withdrawLocked() {
	for i, f := range g.futures {
		f.removeDependent(&g.edges[i])
	}
	g.futures, g.edges = nil, nil
}

func (g *dependencyGate) prerequisitesLocked() []*future { return g.futures }
