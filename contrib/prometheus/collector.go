package executorprom

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

// collector is one pool's part of a registry.
type collector struct {
	// Immutable once it is registered.
	reg      prometheus.Registerer
	labels   prometheus.Labels
	descs    [len(families)]*prometheus.Desc
	recorder *recorder // nil for a fork/join pool

	source atomic.Pointer[source] // the only reference to the pool and its bulkheads

	// A registry knows a collector by its names and labels alone, so one that
	// unregistered twice would remove its successor.
	mu         sync.Mutex
	registered bool // guarded by mu
}

func newCollector(reg prometheus.Registerer, pool string, from source) *collector {
	c := &collector{reg: reg, labels: prometheus.Labels{"pool": labelValue(pool)}}
	for f := range family(len(families)) {
		c.descs[f] = f.desc(c.labels)
	}
	c.source.Store(&from)
	return c
}

func (c *collector) register() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.reg.Register(c)
	c.registered = err == nil
	return err
}

func (c *collector) unregister() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.registered {
		c.registered = false
		c.reg.Unregister(c)
	}
}

// read returns the pool's figures, and lets go of the pool if they are its last.
func (c *collector) read() reading {
	r := (*c.source.Load()).read()
	if r.state == executor.StateTerminated {
		c.source.Store(new(source(r)))
	}
	return r
}

// releaseIfOver lets go of a pool that has no work left, and keeps its last figures.
func (c *collector) releaseIfOver() {
	if last := c.read(); last.state == executor.StateTidying {
		last.state = executor.StateTerminated
		c.source.Store(new(source(last)))
	}
}

// Describe sends the same families for every pool, whatever its kind and options.
// A registry then takes two pools with one name for the same collector, and lets
// pools with and without the label "task" share the histograms' names.
func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		ch <- d
	}
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	send := func(samples ...sample) {
		for _, s := range samples {
			ch <- prometheus.MustNewConstMetric(c.descs[s.family], s.family.valueType(), s.value, s.labels...)
		}
	}
	r := c.read()
	for s := executor.StateRunning; s <= executor.StateTerminated; s++ {
		send(newSample(state, oneIf(s == r.state), strings.ToLower(s.String())))
	}
	send(r.samples...)
	if c.recorder != nil {
		send(c.recorder.samples()...)
		c.recorder.histograms.collect(ch)
	}
}
