package executorotel

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
)

// run is what is kept of a task while it runs.
type run struct {
	span  trace.Span
	began time.Time
}

// reporter is what the hooks of a registered pool report to. It is immutable.
type reporter struct {
	tracer     tracer
	histograms *histograms
	member     *member
}

// Option returns the option to build the pool with. It installs the hooks that
// trace, time and count the tasks. They report nothing until the pool is registered.
//
// A task gets a span for each attempt, which is a child of the span in the
// submitter's context. The task finds it in its own context. A task that is
// dropped before it starts gets a span too, with the reason. A failure gives the
// span the status Error, and a cancellation does not.
func (tel *Telemetry) Option() executor.Option {
	tel.hooked.Store(true)
	return executor.WithHooks(executor.Hooks{
		BeforeExecute: tel.beforeExecute,
		AfterExecute:  tel.afterExecute,
		Dropped:       tel.dropped,
		Terminated: func() {
			if r := tel.active.Load(); r != nil {
				r.member.releaseIfOver()
			}
		},
	})
}

func (tel *Telemetry) beforeExecute(ctx context.Context, t executor.Task) context.Context {
	r := tel.active.Load()
	if r == nil {
		return ctx
	}
	attempt := executor.Attempt(ctx)
	if attempt > 1 {
		r.member.counts.retries.Add(1)
	}
	ctx, span := r.tracer.startRun(ctx, t, attempt)
	tel.running.Store(t, run{span, time.Now()})
	return ctx
}

func (tel *Telemetry) afterExecute(ctx context.Context, t executor.Task, o executor.Outcome) {
	r := tel.active.Load()
	if started, ok := tel.running.LoadAndDelete(t); ok {
		defer endRun(ctx, t, started.(run).span, o)
	} else if r != nil { // an earlier hook panicked, or the task started before Register
		defer endRun(ctx, t, r.tracer.startLate(ctx, t, o), o)
	}
	if r != nil {
		r.histograms.record(ctx, t, o)
	}
}

func (tel *Telemetry) dropped(t executor.Task, err error) {
	if r := tel.active.Load(); r != nil {
		reason := reasonOf(err)
		r.member.counts.drops[reason].Add(1)
		r.tracer.dropped(t, err, reason, r.member.state)
	}
}

// longestRunning returns how long the oldest of the running tasks has run.
func (tel *Telemetry) longestRunning() (longest time.Duration) {
	now := time.Now()
	for _, started := range tel.running.Range {
		longest = max(longest, now.Sub(started.(run).began))
	}
	return longest
}

// hookCounts are the counters that the hooks keep, because Stats does not have them.
type hookCounts struct {
	retries atomic.Int64
	drops   [len(reasonNames)]atomic.Int64
}

// dropReason is why a task that was accepted never started.
type dropReason int

const (
	dropCanceled dropReason = iota
	dropDeadline
	dropFull
	dropDiscarded
	dropShutdown
	dropDependency
)

var reasonNames = [...]string{
	dropCanceled: "canceled", dropDeadline: "deadline", dropFull: "full",
	dropDiscarded: "discarded", dropShutdown: "shutdown", dropDependency: "dependency",
}

// reasonOf finds the reason in the error of a dropped task. The errors of contexts
// come first, because they also match their cause, which may be another task's error.
func reasonOf(err error) dropReason {
	switch {
	case errors.Is(err, context.Canceled):
		return dropCanceled
	case errors.Is(err, context.DeadlineExceeded):
		return dropDeadline
	case errors.Is(err, executor.ErrFull):
		return dropFull
	case errors.Is(err, executor.ErrDiscarded):
		return dropDiscarded
	case errors.Is(err, executor.ErrShutdown):
		return dropShutdown
	}
	return dropDependency
}
