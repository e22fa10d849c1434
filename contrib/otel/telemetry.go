package executorotel

import (
	"fmt"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
)

// Pool is an [*executor.Pool] or an [*executor.ScheduledPool]. A type that wraps
// one should pass on its Paused method too, or it is never reported as paused.
type Pool interface {
	Name() string
	Stats() executor.Stats
}

// Bulkhead is an [*executor.Limited] or an [*executor.Keyed].
type Bulkhead interface {
	Stats() executor.KeyStats
}

// Options say what [Telemetry.RegisterWith] reports beyond what Register does.
// The zero value adds nothing.
type Options struct {
	// Bulkheads are the pool's bulkheads and Keyed values, each under the name that
	// it gets in the attribute "executor.bulkhead.name". A Keyed is reported as the
	// total of its keys.
	Bulkheads map[string]Bulkhead

	// MaxTaskNames, if it is above zero, adds the name that [executor.Named] gave a
	// task to both histograms, as the attribute "executor.task.name". The first
	// MaxTaskNames different names are kept, and all later ones become "_OTHER".
	MaxTaskNames int
}

// Telemetry is the spans and metrics of one pool. The zero value is ready to use,
// and must not be copied after that. Its methods are safe for concurrent use.
type Telemetry struct {
	hooked atomic.Bool // Option has been called

	// running maps each running executor.Task to its run. The task's context would
	// not do for the span: other hooks may add a span to it or replace it, and if
	// one of them panics first, the span in it is the submitter's.
	running sync.Map

	mu       sync.Mutex
	member   *member                  // guarded by mu: the pool's metrics, from Register to Unregister
	previous *member                  // guarded by mu: those that Unregister last took away
	active   atomic.Pointer[reporter] // written under mu: set while the hooks have a pool to report
}

// Register starts to report pool, which must have been built with
// [Telemetry.Option]. Call it before the pool gets work, because the hooks miss
// what happens earlier. To go without spans or without metrics, pass a provider
// from that API's noop package.
//
// The metrics of pools with one name add up. A pool that has terminated can be
// garbage collected, but its state and counters stay until
// [Telemetry.Unregister], so the provider's last export has them.
//
// A bad argument gives an error that matches [executor.ErrInvalid].
func (tel *Telemetry) Register(tp trace.TracerProvider, mp metric.MeterProvider, pool Pool) error {
	return tel.RegisterWith(tp, mp, pool, Options{})
}

// RegisterWith is like [Telemetry.Register], and also reports what opts asks for.
func (tel *Telemetry) RegisterWith(tp trace.TracerProvider, mp metric.MeterProvider, pool Pool, opts Options) error {
	switch {
	case isNil(tp):
		return invalid("the tracer provider is nil; pass otel.GetTracerProvider(), or a noop one")
	case isNil(pool):
		return errNilPool
	case !tel.hooked.Load():
		return invalid("pool %q was built without Telemetry.Option; pass that to its constructor", pool.Name())
	case opts.MaxTaskNames < 0:
		return invalid("MaxTaskNames is %d; give the number of names to keep, or 0 for none", opts.MaxTaskNames)
	}
	bulkheads, err := bulkheadsByLabel(opts.Bulkheads)
	if err != nil {
		return err
	}

	tel.mu.Lock()
	defer tel.mu.Unlock()
	m, err := tel.newMemberLocked(mp, pool.Name(), pool)
	if err != nil {
		return err
	}
	tel.joinLocked(m, &poolSource{pool, bulkheads, m.counts, tel.longestRunning})
	tel.active.Store(&reporter{newTracer(tp, m.name), newHistograms(m.meter, m.name, opts.MaxTaskNames), m})
	m.releaseIfOver() // the Terminated hook may have come too early
	return nil
}

// RegisterForkJoin starts to report a fork/join pool under the given name: its
// state, its workers, its queued calls and its steals. Such a pool has no hooks,
// so it needs no [Telemetry.Option] and gets no spans or histograms. Once it has
// terminated, it can be garbage collected after the next collection of metrics.
func (tel *Telemetry) RegisterForkJoin(mp metric.MeterProvider, name string, pool *forkjoin.Pool) error {
	if pool == nil {
		return errNilPool
	}
	tel.mu.Lock()
	defer tel.mu.Unlock()
	m, err := tel.newMemberLocked(mp, name, pool)
	if err == nil {
		tel.joinLocked(m, forkJoinSource{pool})
	}
	return err
}

// newMemberLocked prepares the metrics of a pool, and changes nothing in tel.
func (tel *Telemetry) newMemberLocked(mp metric.MeterProvider, name string, pool any) (*member, error) {
	switch {
	case isNil(mp):
		return nil, invalid("the meter provider is nil; pass otel.GetMeterProvider(), or a noop one")
	case tel.member != nil:
		return nil, invalid("cannot register pool %q with a Telemetry that is in use; give each pool its own", name)
	}
	meter, err := meterOf(mp)
	if err != nil {
		return nil, fmt.Errorf("executorotel: cannot register pool %q: %w", name, err)
	}
	m := &member{meter: meter, name: text(name), pool: identity(pool), counts: new(hookCounts)}
	if m.continues(tel.previous) {
		m.counts = tel.previous.counts
	}
	return m, nil
}

func (tel *Telemetry) joinLocked(m *member, from source) {
	m.meter.join(m, from, tel.previous)
	tel.member, tel.previous = m, nil
}

// Unregister stops reporting the pool. Spans that have begun still end. A program
// that keeps making pools should call it when it is done with each.
//
// While another pool with the same name is registered, the counters of that name
// keep what this pool added, so that they never fall. The histograms stay in any
// case, because OpenTelemetry has no way to remove what they have recorded.
func (tel *Telemetry) Unregister() {
	tel.mu.Lock()
	defer tel.mu.Unlock()
	if m := tel.member; m != nil {
		tel.active.Store(nil)
		m.meter.leave(m)
		tel.member, tel.previous = nil, m
	}
}

// identity returns a comparable value that stands for pool and does not keep it
// alive, or nil if pool is of the user's own type.
func identity(pool any) any {
	switch p := pool.(type) {
	case *executor.Pool:
		return weak.Make(p)
	case *executor.ScheduledPool:
		return weak.Make(p)
	case *forkjoin.Pool:
		return weak.Make(p)
	}
	return nil
}

// bulkheadsByLabel checks the bulkheads, and returns them under names that are fit for export.
func bulkheadsByLabel(named map[string]Bulkhead) (map[string]Bulkhead, error) {
	labeled := make(map[string]Bulkhead, len(named))
	for name, b := range named {
		if isNil(b) {
			return nil, invalid("bulkhead %q is nil; check the error of its constructor", name)
		}
		if labeled[text(name)] != nil {
			return nil, invalid("two bulkheads would be reported as %q; name them in valid UTF-8", text(name))
		}
		labeled[text(name)] = b
	}
	return labeled, nil
}

// scope is the name of the instrumentation scope, and the path of this module.
const scope = "github.com/executor/executor/contrib/otel"

// scopeVersion returns the version of this module that the program was built with.
var scopeVersion = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == scope {
				return dep.Version
			}
		}
	}
	return "(devel)"
})

var errNilPool = invalid("the pool is nil; check the error of its constructor")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", executor.ErrInvalid, fmt.Sprintf(format, args...))
}

// isNil reports whether an interface holds nothing, or a nil pointer.
func isNil(v any) bool {
	r := reflect.ValueOf(v)
	return v == nil || r.Kind() == reflect.Pointer && r.IsNil()
}

// text makes s fit for export: OTLP refuses a whole batch for one byte of invalid UTF-8.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
