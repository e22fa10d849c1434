package executorotel

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/executor/executor"
)

// bounds are the buckets, in seconds, of both histograms unless a view says otherwise.
var bounds = metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300)

// meter holds the instruments of one pool. All but source is immutable.
type meter struct {
	source   atomic.Pointer[func() executor.Stats] // the only reference to the pool
	name     attribute.KeyValue
	named    []metric.RecordOption // name, prepared for each task's use
	callback metric.Registration

	wait, run metric.Float64Histogram
	// The levels are sums and not gauges, so that pools with one name add up.
	state, workers, core, max, largest, active, queued, capacity, blocked metric.Int64Observable
	accepted, rejected, finished                                          metric.Int64Observable
}

func newMeter(api metric.Meter, name attribute.KeyValue, pool Pool) (*meter, error) {
	var (
		observed []metric.Observable
		errs     []error
	)
	keep := func(o metric.Int64Observable, err error) metric.Int64Observable {
		observed, errs = append(observed, o), append(errs, err)
		return o
	}
	level := func(name, unit, help string) metric.Int64Observable {
		return keep(api.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(help)))
	}
	counter := func(name, help string) metric.Int64Observable {
		return keep(api.Int64ObservableCounter(name, metric.WithUnit("{task}"), metric.WithDescription(help)))
	}
	histogram := func(name, help string) metric.Float64Histogram {
		h, err := api.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(help), bounds)
		errs = append(errs, err)
		return h
	}
	m := &meter{
		name:  name,
		named: []metric.RecordOption{metric.WithAttributes(name)},

		wait:     histogram("executor.task.wait", "Time from a task's submit, or its due time, to its start."),
		run:      histogram("executor.task.run", "Time from a task's start to its end."),
		state:    level("executor.state", "{pool}", "Pools in each state."),
		workers:  level("executor.workers", "{worker}", "Workers, busy or idle."),
		core:     level("executor.workers.core", "{worker}", "Workers that are kept when idle."),
		max:      level("executor.workers.max", "{worker}", "The most workers that there may be."),
		largest:  level("executor.workers.largest", "{worker}", "The most workers that there have been."),
		active:   level("executor.tasks.active", "{task}", "Tasks that are running."),
		queued:   level("executor.tasks.queued", "{task}", "Tasks accepted and not started."),
		capacity: level("executor.queue.capacity", "{task}", "Tasks that the queue can hold; absent if it is unbounded."),
		blocked:  level("executor.submitters.blocked", "{submitter}", "Submitters that wait for room."),
		accepted: counter("executor.tasks.accepted", "Submits that were accepted."),
		rejected: counter("executor.tasks.rejected", "Submits that were refused."),
		finished: counter("executor.tasks.finished", "Accepted tasks that have run or been dropped, by outcome."),
	}
	err := errors.Join(errs...)
	if err == nil {
		m.source.Store(new(pool.Stats))
		m.callback, err = api.RegisterCallback(m.observe, observed...)
	}
	return m, err
}

func (m *meter) record(ctx context.Context, o executor.Outcome) {
	m.wait.Record(ctx, o.Waited.Seconds(), m.named...)
	m.run.Record(ctx, o.Ran.Seconds(), m.named...)
}

// freezeIfOver trades a pool that has no work left for its last figures.
func (m *meter) freezeIfOver() {
	if last := (*m.source.Load())(); last.State >= executor.StateTidying {
		last.State = executor.StateTerminated
		m.source.Store(new(func() executor.Stats { return last }))
	}
}

// observe reads Stats once, so that the figures of a collection agree with each other.
func (m *meter) observe(_ context.Context, o metric.Observer) error {
	s := (*m.source.Load())()
	put := func(i metric.Int64Observable, n int64, attrs ...attribute.KeyValue) {
		o.ObserveInt64(i, n, metric.WithAttributes(append(attrs, m.name)...))
	}
	for state := executor.StateRunning; state <= executor.StateTerminated; state++ {
		var n int64
		if state == s.State {
			n = 1
		}
		put(m.state, n, attribute.String("executor.pool.state", strings.ToLower(state.String())))
	}
	const outcome = attribute.Key("executor.task.outcome")
	put(m.accepted, int64(s.Accepted))
	put(m.rejected, int64(s.Rejected))
	put(m.finished, int64(s.Succeeded), outcome.String("succeeded"))
	put(m.finished, int64(s.Failed), outcome.String("failed"))
	put(m.finished, int64(s.Panicked), outcome.String("panicked"))
	put(m.finished, int64(s.Discarded), outcome.String("discarded"))
	put(m.finished, int64(s.Canceled), outcome.String("canceled"))
	if s.State == executor.StateTerminated {
		return nil // its sizes must not add to those of a successor with its name
	}
	put(m.workers, int64(s.Workers))
	put(m.core, int64(s.Core))
	put(m.max, int64(s.Max))
	put(m.largest, int64(s.Largest))
	put(m.active, int64(s.Active))
	put(m.queued, int64(s.Queued))
	put(m.blocked, int64(s.Blocked))
	if s.QueueCap != executor.Unbounded {
		put(m.capacity, int64(s.QueueCap))
	}
	return nil
}
