package executorprom

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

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

// Options say what [Metrics.RegisterWith] reports beyond what Register does.
// The zero value adds nothing.
type Options struct {
	// Bulkheads are the pool's bulkheads and Keyed values, each under the name that
	// it gets in the label "bulkhead". A Keyed is reported as the total of its keys.
	Bulkheads map[string]Bulkhead

	// MaxTaskNames, if it is above zero, adds the name that [executor.Named] gave a
	// task to both histograms, as the label "task". The first MaxTaskNames different
	// names are kept, and all later ones become "_OTHER".
	MaxTaskNames int

	// Exemplar, if it is not nil, links the histograms to traces. It is called at the
	// end of each attempt with the task's context, which it must not keep. It returns
	// the labels of an exemplar, such as the trace's ID, or nil for none.
	//
	// Prometheus allows an exemplar [prometheus.ExemplarMaxRunes] runes of valid UTF-8.
	// If it refuses the labels, the pool's error handler is told, and the task is
	// counted without an exemplar.
	Exemplar func(context.Context) prometheus.Labels
}

// Metrics are the metrics of one pool. The zero value is ready to use, and must
// not be copied after that. Its methods are safe for concurrent use.
type Metrics struct {
	hooked    atomic.Bool               // Option has been called
	mu        sync.Mutex                // orders Register and Unregister
	collector atomic.Pointer[collector] // written under mu: set from Register to Unregister
}

// Option returns the option to build the pool with. It installs the hooks that
// time and count the tasks. They report nothing until the pool is registered.
func (m *Metrics) Option() executor.Option {
	m.hooked.Store(true)
	return executor.WithHooks(executor.Hooks{
		BeforeExecute: func(ctx context.Context, t executor.Task) context.Context {
			if r := m.recorder(); r != nil {
				r.started(ctx, t)
			}
			return ctx
		},
		AfterExecute: func(ctx context.Context, t executor.Task, o executor.Outcome) {
			if r := m.recorder(); r != nil {
				r.ended(ctx, t, o)
			}
		},
		Dropped: func(_ executor.Task, err error) {
			if r := m.recorder(); r != nil {
				r.dropped(err)
			}
		},
		Terminated: func() {
			if c := m.collector.Load(); c != nil {
				c.releaseIfOver()
			}
		},
	})
}

// recorder returns what the hooks report to, or nil if there is nothing.
func (m *Metrics) recorder() *recorder {
	if c := m.collector.Load(); c != nil {
		return c.recorder
	}
	return nil
}

// Register adds the metrics of pool to reg. The pool must have been built with
// [Metrics.Option]. Call Register before the pool gets work, because the hooks miss
// what happens earlier.
//
// The label "pool" is the pool's name, with U+FFFD for each run of invalid UTF-8.
// A pool that has terminated can be garbage collected, but its last figures stay
// until another pool takes its name, or until [Metrics.Unregister].
//
// If an argument is bad, or a live pool in reg has the same name, Register changes
// nothing and returns an error that matches [executor.ErrInvalid].
func (m *Metrics) Register(reg prometheus.Registerer, pool Pool) error {
	return m.RegisterWith(reg, pool, Options{})
}

// RegisterWith is like [Metrics.Register], and also reports what opts asks for.
func (m *Metrics) RegisterWith(reg prometheus.Registerer, pool Pool, opts Options) error {
	switch {
	case isNil(pool):
		return errNilPool
	case !m.hooked.Load():
		return invalid("pool %q was built without Metrics.Option; pass that to its constructor", pool.Name())
	case opts.MaxTaskNames < 0:
		return invalid("MaxTaskNames is %d; give the number of names to keep, or 0 for none", opts.MaxTaskNames)
	}
	bulkheads, err := bulkheadsByLabel(opts.Bulkheads)
	if err != nil {
		return err
	}
	c := newCollector(reg, pool.Name(), &poolSource{pool, bulkheads})
	c.recorder = newRecorder(c.labels, opts)
	return m.register(c, pool.Name())
}

// RegisterForkJoin adds the metrics of a fork/join pool to reg under the given
// name: its state, its workers, its queued calls and its steals. Such a pool has no
// hooks, so it needs no [Metrics.Option] and gets no histograms. Once it has
// terminated, it can be garbage collected after the next scrape. In all else this
// is like [Metrics.Register].
func (m *Metrics) RegisterForkJoin(reg prometheus.Registerer, name string, pool *forkjoin.Pool) error {
	if pool == nil {
		return errNilPool
	}
	return m.register(newCollector(reg, name, forkJoinSource{pool}), name)
}

func (m *Metrics) register(c *collector, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case isNil(c.reg):
		return invalid("the registerer is nil; pass a registry, or prometheus.DefaultRegisterer")
	case m.collector.Load() != nil:
		return invalid("cannot register pool %q with Metrics that are in use; give each pool its own", name)
	}
	err := c.register()
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if old, ok := taken.ExistingCollector.(*collector); ok && old.read().state == executor.StateTerminated {
			old.unregister()
			err = c.register()
		}
	}
	if err != nil {
		return invalid("cannot register pool %q: %w; give each pool a name of its own with executor.WithName", name, err)
	}
	m.collector.Store(c)
	c.releaseIfOver() // the Terminated hook may have come too early
	return nil
}

// Unregister removes the pool's series from the registry, if they are there. A
// program that keeps making pools with new names should call it when it is done
// with each.
func (m *Metrics) Unregister() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c := m.collector.Swap(nil); c != nil {
		c.unregister()
	}
}

// bulkheadsByLabel checks the bulkheads, and returns them under the values of their labels.
func bulkheadsByLabel(named map[string]Bulkhead) (map[string]Bulkhead, error) {
	labeled := make(map[string]Bulkhead, len(named))
	for name, b := range named {
		switch label := labelValue(name); {
		case isNil(b):
			return nil, invalid("bulkhead %q is nil; check the error of its constructor", name)
		case labeled[label] != nil:
			return nil, invalid("two bulkheads would have the label %q; name them in valid UTF-8", label)
		default:
			labeled[label] = b
		}
	}
	return labeled, nil
}

// labelValue makes a name fit for a label, which must be valid UTF-8.
func labelValue(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

// isNil reports whether an interface holds nothing, or a nil pointer.
func isNil(v any) bool {
	r := reflect.ValueOf(v)
	return v == nil || r.Kind() == reflect.Pointer && r.IsNil()
}

var errNilPool = invalid("the pool is nil; check the error of its constructor")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", executor.ErrInvalid, fmt.Errorf(format, args...))
}
