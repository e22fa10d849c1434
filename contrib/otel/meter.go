package executorotel

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"go.opentelemetry.io/otel/metric"

	"github.com/executor/executor"
)

// meter holds the instruments of one provider, and observes all the pools that
// are registered with it in one callback. OpenTelemetry forbids two observations
// with the same attributes, so pools with one name must be added up here.
//
// The provider holds a lock of its own while it calls observe, so nothing may
// create an instrument or register a callback under mu.
type meter struct {
	// Immutable.
	provider  metric.MeterProvider
	sums      [len(sums)]metric.Int64Observable
	longest   metric.Float64Observable
	wait, run metric.Float64Histogram

	mu     sync.Mutex
	groups map[string]*group // guarded by mu; by the pools' name
}

// group is the pools that share a name. It is guarded by its meter's mu.
//
// A counter must not fall from one collection to the next. So a group keeps the
// counts of the pools that have left it, and outlives its last pool until a
// collection has gone without it. A successor then starts from zero.
type group struct {
	members  map[*member]struct{}
	departed map[point]int64 // the counters of former members
	observed bool            // a collection has had its points
}

// member is one registration of a pool.
type member struct {
	// Immutable.
	meter  *meter
	name   string
	pool   any // see identity
	counts *hookCounts

	source atomic.Pointer[source] // written under meter.mu: the only strong reference to the pool and its bulkheads
	group  *group                 // guarded by meter.mu
}

// meters has the meter of each provider in use. A meter lives as long as the
// provider that holds its callback, so this list keeps neither of them alive.
var meters struct {
	sync.Mutex
	list []weak.Pointer[meter] // guarded by the mutex
}

// meterOf returns the meter of a provider, and makes it at the first call.
func meterOf(mp metric.MeterProvider) (*meter, error) {
	meters.Lock()
	defer meters.Unlock()
	meters.list = slices.DeleteFunc(meters.list, func(ref weak.Pointer[meter]) bool { return ref.Value() == nil })
	api := apiOf(mp)
	for _, ref := range meters.list {
		// The global provider and its delegate differ, but hand out the same Meter.
		if m := ref.Value(); m != nil && (same(m.provider, mp) || same(apiOf(m.provider), api)) {
			return m, nil
		}
	}
	m, err := newMeter(mp, api)
	if err != nil {
		return nil, err
	}
	meters.list = append(meters.list, weak.Make(m))
	return m, nil
}

func apiOf(mp metric.MeterProvider) metric.Meter {
	return mp.Meter(scope, metric.WithInstrumentationVersion(scopeVersion()))
}

// same is a == b, but false where that would panic.
func same(a, b any) bool { return reflect.ValueOf(a).Comparable() && a == b }

func newMeter(mp metric.MeterProvider, api metric.Meter) (*meter, error) {
	m := &meter{provider: mp, groups: map[string]*group{}}
	seconds := metric.WithUnit("s")
	var errWait, errRun, errLongest error
	m.wait, errWait = api.Float64Histogram("executor.task.wait", seconds, bounds,
		metric.WithDescription("Time from a task's submit, or its due time, to its start."))
	m.run, errRun = api.Float64Histogram("executor.task.run", seconds, bounds,
		metric.WithDescription("Time from a task's start to its end."))
	m.longest, errLongest = api.Float64ObservableGauge("executor.task.longest_running", seconds,
		metric.WithDescription("How long the oldest running task has run; 0 if none is running."))
	err := errors.Join(errWait, errRun, errLongest)

	observed := []metric.Observable{m.longest}
	for s := range sum(len(sums)) {
		instrument, errSum := s.create(api)
		err = errors.Join(err, errSum)
		m.sums[s] = instrument
		observed = append(observed, instrument)
	}
	if err == nil {
		_, err = api.RegisterCallback(m.observe, observed...)
	}
	return m, err
}

// join adds a pool to the group with its name. previous is the last registration of its Telemetry, or nil.
func (m *meter) join(p *member, from source, previous *member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.source.Store(&from)
	g := m.groups[p.name]
	if g == nil {
		g = &group{members: map[*member]struct{}{}, departed: map[point]int64{}}
		m.groups[p.name] = g
	}
	if p.continues(previous) && previous.group == g {
		for counter, n := range previous.readLocked().values {
			g.departed[counter] -= n // the pool brings these counts back with it
		}
	}
	p.group, g.members[p] = g, struct{}{}
}

// leave removes a pool from its group, and lets go of it.
func (m *meter) leave(p *member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := p.group
	for counter, n := range p.releaseLocked(p.readLocked()).values {
		g.departed[counter] += n
	}
	delete(g.members, p)
	if len(g.members) == 0 && !g.observed {
		delete(m.groups, p.name)
	}
}

func (m *meter) observe(_ context.Context, o metric.Observer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.groups, func(_ string, g *group) bool { return len(g.members) == 0 })
	for name, g := range m.groups {
		g.observed = true
		total := maps.Clone(g.departed)
		var ages []time.Duration
		for p := range g.members {
			r := p.readLocked()
			r.addTo(total)
			if r.hasHooks {
				ages = append(ages, r.longest)
			}
		}
		for p, n := range total {
			o.ObserveInt64(m.sums[p.sum], n, p.attributes(name))
		}
		if len(ages) > 0 {
			o.ObserveFloat64(m.longest, slices.Max(ages).Seconds(), metric.WithAttributes(poolNameKey.String(name)))
		}
	}
	return nil
}

// continues reports whether p and previous, which may be nil, are registrations of one pool with one provider.
func (p *member) continues(previous *member) bool {
	return previous != nil && p.pool != nil && p.pool == previous.pool && p.meter == previous.meter
}

func (p *member) state() executor.State { return (*p.source.Load()).state() }

// readLocked returns the pool's figures. A terminated pool has only its state and its
// counters, because its sizes must not add to those of a successor with its name.
func (p *member) readLocked() reading {
	r := (*p.source.Load()).read()
	if r.poolState == executor.StateTerminated {
		return p.releaseLocked(r)
	}
	return r
}

// releaseLocked lets go of the pool. It keeps and returns the state and the counters of its last reading.
func (p *member) releaseLocked(last reading) reading {
	last = last.countersOnly()
	p.source.Store(new(source(last)))
	return last
}

// releaseIfOver lets go of a pool that has no work left.
func (p *member) releaseIfOver() {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	if last := p.readLocked(); last.poolState == executor.StateTidying {
		last.poolState = executor.StateTerminated
		p.releaseLocked(last)
	}
}
