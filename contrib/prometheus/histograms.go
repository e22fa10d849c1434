package executorprom

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// buckets are the bounds of both histograms, in seconds.
var buckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// otherTasks is the label of the tasks whose names came after the limit was reached.
const otherTasks = "_OTHER"

// histograms holds the histograms of one pool: a pair for the tasks with no name,
// and a pair for each value of the label "task".
type histograms struct {
	// Immutable.
	wait, run *prometheus.HistogramVec
	maxNames  int
	unnamed   *histogramPair

	mu       sync.Mutex
	named    sync.Map                      // written under mu: the *histogramPair of each name that is kept
	numNamed int                           // guarded by mu
	other    atomic.Pointer[histogramPair] // written under mu: set when a name first finds no place
}

type histogramPair struct{ wait, run prometheus.ExemplarObserver }

func newHistograms(pool prometheus.Labels, maxNames int) *histograms {
	var labelNames, noName []string
	if maxNames > 0 {
		labelNames, noName = []string{"task"}, []string{""}
	}
	create := func(f family) *prometheus.HistogramVec {
		opts := prometheus.HistogramOpts{Name: families[f].name, Help: families[f].help, ConstLabels: pool, Buckets: buckets}
		return prometheus.NewHistogramVec(opts, labelNames)
	}
	h := &histograms{wait: create(taskWait), run: create(taskRun), maxNames: maxNames}
	h.unnamed = h.pair(noName...)
	return h
}

// pair returns the histograms with those label values, and makes them if there are none.
func (h *histograms) pair(labels ...string) *histogramPair {
	return &histogramPair{
		wait: h.wait.WithLabelValues(labels...).(prometheus.ExemplarObserver),
		run:  h.run.WithLabelValues(labels...).(prometheus.ExemplarObserver),
	}
}

// of returns the histograms for a task's name. It takes mu only to add a pair.
func (h *histograms) of(name string) *histogramPair {
	if name == "" || h.maxNames == 0 {
		return h.unnamed
	}
	other := h.other.Load() // read first: once it is set, the lookup sees every name that is kept
	if pair, ok := h.named.Load(name); ok {
		return pair.(*histogramPair)
	}
	if other != nil {
		return other
	}
	return h.add(name)
}

func (h *histograms) add(name string) *histogramPair {
	h.mu.Lock()
	defer h.mu.Unlock()
	if pair, ok := h.named.Load(name); ok {
		return pair.(*histogramPair)
	}
	if h.numNamed == h.maxNames {
		h.other.Store(h.pair(otherTasks))
		return h.other.Load()
	}
	pair := h.pair(labelValue(name))
	h.named.Store(name, pair)
	h.numNamed++
	return pair
}

func (h *histograms) collect(ch chan<- prometheus.Metric) {
	h.wait.Collect(ch)
	h.run.Collect(ch)
}
