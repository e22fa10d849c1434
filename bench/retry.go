package main

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

func init() {
	const (
		note = "Each of 100,000 keys has a task that failed and is to be tried again in an hour, on 8 workers. Meanwhile one " +
			"caller submits to another key, a task at a time. The baseline is that caller on a pool with no failing keys."
		idlePool = "idle pool"
	)
	register(suite{rank: 57, title: "Keys between attempts", note: note, workloads: []workload{
		{
			name:      "retry/held",
			maxRounds: 3,
			figures: []figure{
				{label: "Goroutines for all failing keys", unit: asCount},
				{label: "Memory for each failing key", unit: inBytes},
			},
			contenders: []contender{{name: ours, run: func(s scale) []float64 { return weighFailingKeys(s.of(failingKeys)) }}},
		},
		{
			name: "retry/healthy",
			figures: []figure{
				timed("A healthy key's wait to start, p50", idlePool),
				timed("A healthy key's wait to start, p99", idlePool),
			},
			contenders: []contender{
				{name: ours, run: func(s scale) []float64 { return healthyWaits(s, s.of(failingKeys)) }},
				{name: idlePool, run: func(s scale) []float64 { return healthyWaits(s, 0) }},
			},
		},
	}})
}

const failingKeys = 100_000

// An outage is a pool on which some keys are between attempts.
type outage struct {
	pool    *executor.Pool
	keyed   *executor.Keyed[int]
	failing int
}

func newOutage() *outage {
	p := warmExecutor(serviceWorkers)
	return &outage{pool: p, keyed: must(executor.NewKeyed[int](p, executor.Limits{Running: 1, Waiting: queueCap}))}
}

var retryInAnHour = executor.Retry(func(int, error) (time.Duration, bool) { return time.Hour, true })

// fail returns once each key from 0 to n-1 has a task that waits for its second attempt.
func (o *outage) fail(n int) {
	var attempts atomic.Int64
	task := func(context.Context) error { attempts.Add(1); return errUnavailable }
	for key := range n {
		check(o.keyed.For(key).ExecuteContext(context.Background(), task, retryInAnHour))
	}
	for attempts.Load() < int64(n) || o.pool.Stats().Active > 0 {
		runtime.Gosched()
	}
	o.failing = n
}

func (o *outage) stop() {
	verify("tasks between attempts", len(o.pool.ShutdownNow()), o.failing)
	check(o.pool.AwaitTermination(context.Background()))
}

func weighFailingKeys(n int) []float64 {
	o := newOutage()
	defer o.stop()
	bytes, goroutines := liveBytes(), runtime.NumGoroutine()
	o.fail(n)
	bytes = liveBytes() - bytes
	return []float64{float64(runtime.NumGoroutine() - goroutines), bytes / float64(n)}
}

// healthyWaits returns the 50th and 99th percentiles of the time from submit to start, beside n failing keys.
func healthyWaits(s scale, n int) []float64 {
	o := newOutage()
	defer o.stop()
	o.fail(n)
	collect()
	waits, started := make([]time.Duration, s.of(20_000)), make(chan time.Time, 1)
	task := func(context.Context) error { started <- time.Now(); return nil }
	for i := range waits {
		submitted := time.Now()
		check(o.keyed.For(n).ExecuteContext(context.Background(), task, retryInAnHour))
		waits[i] = (<-started).Sub(submitted)
	}
	return percentiles(waits, 50, 99)
}
