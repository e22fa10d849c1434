package executorprom

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/executor/executor"
)

// buckets are the bounds of both histograms, in seconds.
var buckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// collector is one pool's part of a registry.
type collector struct {
	labels    prometheus.Labels                     // immutable
	wait, run prometheus.Histogram                  // immutable
	source    atomic.Pointer[func() executor.Stats] // the only reference to the pool

	// A registry knows a collector by its names and labels alone, so one that
	// unregistered twice would remove its successor.
	mu         sync.Mutex
	reg        prometheus.Registerer // immutable
	registered bool                  // guarded by mu
}

func newCollector(reg prometheus.Registerer, pool Pool) *collector {
	c := &collector{reg: reg, labels: prometheus.Labels{"pool": strings.ToValidUTF8(pool.Name(), "\uFFFD")}}
	c.wait = c.histogram("executor_task_wait_seconds", "Time from a task's submit, or its due time, to its start.")
	c.run = c.histogram("executor_task_run_seconds", "Time from a task's start to its end.")
	c.source.Store(new(pool.Stats))
	return c
}

func (c *collector) histogram(name, help string) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, ConstLabels: c.labels, Buckets: buckets})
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

func (c *collector) stats() executor.Stats { return (*c.source.Load())() }

// freezeIfOver trades a pool that has no work left for its last figures.
func (c *collector) freezeIfOver() {
	if last := c.stats(); last.State >= executor.StateTidying {
		last.State = executor.StateTerminated
		c.source.Store(new(func() executor.Stats { return last }))
	}
}

func (c *collector) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

// Collect reads Stats once, so that the figures of a scrape agree with each other.
func (c *collector) Collect(ch chan<- prometheus.Metric) {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, c.labels)
	}
	gauge := func(d *prometheus.Desc, n int, labels ...string) {
		v := float64(n)
		if n == executor.Unbounded {
			v = math.Inf(1)
		}
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, labels...)
	}
	counter := func(d *prometheus.Desc, n uint64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(n), labels...)
	}
	s := c.stats()

	states := desc("executor_state", "1 for the state that the pool is in, 0 for the others.", "state")
	for state := executor.StateRunning; state <= executor.StateTerminated; state++ {
		n := 0
		if state == s.State {
			n = 1
		}
		gauge(states, n, strings.ToLower(state.String()))
	}
	gauge(desc("executor_workers", "Workers, busy or idle."), s.Workers)
	gauge(desc("executor_workers_core", "Workers that are kept when idle."), s.Core)
	gauge(desc("executor_workers_max", "The most workers that there may be."), s.Max)
	gauge(desc("executor_workers_largest", "The most workers that there have been."), s.Largest)
	gauge(desc("executor_tasks_active", "Tasks that are running."), s.Active)
	gauge(desc("executor_tasks_queued", "Tasks accepted and not started."), s.Queued)
	gauge(desc("executor_queue_capacity", "Tasks that the queue can hold; +Inf if it is unbounded."), s.QueueCap)
	gauge(desc("executor_submitters_blocked", "Submitters that wait for room."), s.Blocked)
	counter(desc("executor_tasks_accepted_total", "Submits that were accepted."), s.Accepted)
	counter(desc("executor_tasks_rejected_total", "Submits that were refused."), s.Rejected)

	finished := desc("executor_tasks_finished_total", "Accepted tasks that have run or been dropped, by outcome.", "outcome")
	counter(finished, s.Succeeded, "succeeded")
	counter(finished, s.Failed, "failed")
	counter(finished, s.Panicked, "panicked")
	counter(finished, s.Discarded, "discarded")
	counter(finished, s.Canceled, "canceled")

	ch <- c.wait
	ch <- c.run
}
