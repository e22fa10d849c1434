// Package executorprom exports the figures of an executor pool to Prometheus:
// all of [executor.Stats], and histograms of its tasks' wait and run times.
//
//	var metrics executorprom.Metrics
//	pool, err := executor.New(executor.WithName("images"), metrics.Option())
//	err = metrics.Register(prometheus.DefaultRegisterer, pool)
//
// Every series has the label "pool", so several pools share one registry.
package executorprom

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

// Pool is an [*executor.Pool] or an [*executor.ScheduledPool].
type Pool interface {
	Name() string
	Stats() executor.Stats
}

// Metrics are the metrics of one pool. The zero value is ready to use, and must
// not be copied after that. Its methods are safe for concurrent use.
type Metrics struct {
	hooked    atomic.Bool               // Option has been called
	collector atomic.Pointer[collector] // set from Register to Unregister
}

// Option returns the option to build the pool with. It installs the hooks that
// time the tasks, and that let go of the pool when it terminates.
func (m *Metrics) Option() executor.Option {
	m.hooked.Store(true)
	return executor.WithHooks(executor.Hooks{
		AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) {
			if c := m.collector.Load(); c != nil {
				c.wait.Observe(o.Waited.Seconds())
				c.run.Observe(o.Ran.Seconds())
			}
		},
		Terminated: func() {
			if c := m.collector.Load(); c != nil {
				c.freezeIfOver()
			}
		},
	})
}

// Register adds the metrics of pool, which was built with [Metrics.Option], to
// reg. The histograms leave out tasks that ended before the call.
//
// The label is the pool's name, with U+FFFD for each run of invalid UTF-8. If a
// live pool has that label in reg, Register changes nothing and returns an error
// that matches [executor.ErrInvalid]. A pool that has terminated can be garbage
// collected, but its last figures stay until another pool takes its label, or
// until [Metrics.Unregister].
func (m *Metrics) Register(reg prometheus.Registerer, pool Pool) error {
	switch {
	case reg == nil:
		return invalid("the registerer is nil; pass a registry, or prometheus.DefaultRegisterer")
	case pool == nil, pool == (*executor.Pool)(nil), pool == (*executor.ScheduledPool)(nil):
		return invalid("the pool is nil; check the error of its constructor")
	case !m.hooked.Load():
		return invalid("pool %q was built without Metrics.Option; pass that to its constructor", pool.Name())
	}
	c := newCollector(reg, pool)
	if !m.collector.CompareAndSwap(nil, c) {
		return invalid("cannot register pool %q with Metrics that are in use; give each pool its own", pool.Name())
	}
	c.freezeIfOver() // the Terminated hook may have come too early
	err := c.register()
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if old, ok := taken.ExistingCollector.(*collector); ok && old.stats().State == executor.StateTerminated {
			old.unregister()
			err = c.register()
		}
	}
	if err != nil {
		m.collector.CompareAndSwap(c, nil)
		return invalid("cannot register pool %q: %w; give each pool a name of its own with executor.WithName", pool.Name(), err)
	}
	return nil
}

// Unregister removes the pool's series from the registry, if they are there. A
// program that keeps making pools with new names calls it to bound their number.
func (m *Metrics) Unregister() {
	if c := m.collector.Swap(nil); c != nil {
		c.unregister()
	}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", executor.ErrInvalid, fmt.Errorf(format, args...))
}
