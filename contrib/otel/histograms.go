package executorotel

import (
	"context"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/executor/executor"
)

// bounds are the buckets, in seconds, of both histograms unless a view says otherwise.
var bounds = metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300)

// histograms records how long the tasks of one pool wait and run. It prepares
// each set of attributes once, so that a task allocates none.
type histograms struct {
	// Immutable.
	wait, run      metric.Float64Histogram
	pool           attribute.KeyValue
	maxNames       int
	unnamed, other []metric.RecordOption

	mu       sync.Mutex
	named    sync.Map     // written under mu: the []metric.RecordOption of each name that is kept
	numNamed atomic.Int64 // written under mu, after named
}

func newHistograms(m *meter, pool string, maxNames int) *histograms {
	h := &histograms{wait: m.wait, run: m.run, pool: poolNameKey.String(pool), maxNames: maxNames}
	h.unnamed = []metric.RecordOption{metric.WithAttributes(h.pool)}
	h.other = h.withName("_OTHER")
	return h
}

func (h *histograms) withName(task string) []metric.RecordOption {
	return []metric.RecordOption{metric.WithAttributes(h.pool, taskNameKey.String(text(task)))}
}

func (h *histograms) record(ctx context.Context, t executor.Task, o executor.Outcome) {
	attrs := h.attributes(t.Name())
	h.wait.Record(ctx, o.Waited.Seconds(), attrs...)
	h.run.Record(ctx, o.Ran.Seconds(), attrs...)
}

// attributes returns the attributes of a task. It takes mu only for a new name that may still be kept.
func (h *histograms) attributes(task string) []metric.RecordOption {
	if task == "" || h.maxNames == 0 {
		return h.unnamed
	}
	full := h.full() // read first, so that the lookup sees the name that filled the last place
	if attrs, ok := h.named.Load(task); ok {
		return attrs.([]metric.RecordOption)
	}
	if full {
		return h.other
	}
	h.keep(task)
	return h.attributes(task)
}

func (h *histograms) full() bool { return h.numNamed.Load() == int64(h.maxNames) }

// keep adds a name, unless it is there already or there is no place left.
func (h *histograms) keep(task string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.full() {
		if _, known := h.named.LoadOrStore(task, h.withName(task)); !known {
			h.numNamed.Add(1)
		}
	}
}
