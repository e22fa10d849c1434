// Package executorotel reports an executor pool to OpenTelemetry: a span for each
// task, all of [executor.Stats], and histograms of the tasks' wait and run times.
//
//	var telemetry executorotel.Telemetry
//	pool, err := executor.New(executor.WithName("images"), telemetry.Option())
//	err = telemetry.Register(otel.GetTracerProvider(), otel.GetMeterProvider(), pool)
//
// Every span and data point has the attribute "executor.pool.name".
package executorotel

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
)

const scope = "github.com/executor/executor/contrib/otel"

// Pool is an [*executor.Pool] or an [*executor.ScheduledPool].
type Pool interface {
	Name() string
	Stats() executor.Stats
}

// Telemetry is the spans and metrics of one pool. The zero value is ready to use,
// and must not be copied after that. Its methods are safe for concurrent use.
type Telemetry struct {
	hooked atomic.Bool              // Option has been called
	mu     sync.Mutex               // orders Register and Unregister
	active atomic.Pointer[reporter] // written under mu: set from Register to Unregister

	// spans maps each running executor.Task to its trace.Span. The task's context
	// would not do: other hooks may add a span to it or replace it, and if one of
	// them panics first, the span in it is the submitter's.
	spans sync.Map
}

// reporter is what a registered pool reports to. It is immutable.
type reporter struct {
	tracer
	*meter
}

// Option returns the option to build the pool with. It installs the hooks that
// trace and time the tasks, and that let go of the pool when it terminates.
//
// A task's span is a child of the span in its submitter's context, and is in the
// task's own context. It covers the run, and has the wait as an attribute. A task
// that is dropped gets a span too, with the reason as its error.
func (tel *Telemetry) Option() executor.Option {
	tel.hooked.Store(true)
	return executor.WithHooks(executor.Hooks{
		BeforeExecute: tel.beforeExecute,
		AfterExecute:  tel.afterExecute,
		Dropped: func(t executor.Task, err error) {
			if r := tel.active.Load(); r != nil {
				r.dropped(t, err)
			}
		},
		Terminated: func() {
			if r := tel.active.Load(); r != nil {
				r.freezeIfOver()
			}
		},
	})
}

func (tel *Telemetry) beforeExecute(ctx context.Context, t executor.Task) context.Context {
	if r := tel.active.Load(); r != nil {
		var span trace.Span
		ctx, span = r.start(ctx, t)
		tel.spans.Store(t, span)
	}
	return ctx
}

func (tel *Telemetry) afterExecute(ctx context.Context, t executor.Task, o executor.Outcome) {
	r := tel.active.Load()
	if r != nil {
		r.record(ctx, o)
	}
	if span, ok := tel.spans.LoadAndDelete(t); ok {
		endRun(span.(trace.Span), o)
	} else if r != nil { // an earlier hook panicked, or the task started before Register
		endRun(r.startLate(ctx, t, o), o)
	}
}

// Register starts to report pool, which was built with [Telemetry.Option]. Spans
// and histograms leave out tasks that ended before the call. To go without spans
// or without metrics, pass a provider from that API's noop package.
//
// The metrics of pools with one name add up. A pool that has terminated can be
// garbage collected, but its state and counters stay until
// [Telemetry.Unregister], so the provider's last export has them.
func (tel *Telemetry) Register(tp trace.TracerProvider, mp metric.MeterProvider, pool Pool) error {
	tel.mu.Lock()
	defer tel.mu.Unlock()
	var problem string
	switch {
	case tp == nil:
		problem = "the tracer provider is nil; pass otel.GetTracerProvider(), or a noop one"
	case mp == nil:
		problem = "the meter provider is nil; pass otel.GetMeterProvider(), or a noop one"
	case pool == nil, pool == (*executor.Pool)(nil), pool == (*executor.ScheduledPool)(nil):
		problem = "the pool is nil; check the error of its constructor"
	case !tel.hooked.Load():
		problem = fmt.Sprintf("pool %q was built without Telemetry.Option; pass that to its constructor", pool.Name())
	case tel.active.Load() != nil:
		problem = fmt.Sprintf("cannot register pool %q with a Telemetry that is in use; give each pool its own", pool.Name())
	}
	if problem != "" {
		return fmt.Errorf("%w: %s", executor.ErrInvalid, problem)
	}
	name := attribute.String("executor.pool.name", text(pool.Name()))
	m, err := newMeter(mp.Meter(scope), name, pool)
	if err != nil {
		return fmt.Errorf("executorotel: cannot register pool %q: %w", pool.Name(), err)
	}
	tel.active.Store(&reporter{tracer{tp.Tracer(scope), trace.WithAttributes(name)}, m})
	m.freezeIfOver() // the Terminated hook may have come too early
	return nil
}

// Unregister stops reporting the pool; spans that have begun still end. A program
// that keeps making pools calls it to release what the meter provider holds for each.
func (tel *Telemetry) Unregister() {
	tel.mu.Lock()
	defer tel.mu.Unlock()
	if r := tel.active.Swap(nil); r != nil {
		if err := r.callback.Unregister(); err != nil {
			otel.Handle(err)
		}
	}
}

// text makes s fit for export: OTLP refuses a whole batch for one byte of invalid UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
