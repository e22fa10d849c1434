package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/executor/executor"
)

func init() {
	const note = "One producer makes 1,000,000 requests to reconcile one of 10,000 keys, on 8 workers. A run takes 5 µs of CPU, " +
		"and one in a hundred fails and is tried again after 5 ms. Both contenders have an unbounded queue and merge the " +
		"requests that wait for a key, so how many runs they make varies. The time lasts until every key is up to date and " +
		"the workers have stopped. Ours is a Keyed with Coalesce and Retry; the rival is client-go's rate-limiting work queue."
	by := func(name string, library bool, start func(reconcile func(key int) error) controller) contender {
		return contender{name, library, func(s scale) []float64 { return timeReconciler(s.of(1_000_000), start) }}
	}
	register(suite{rank: 56, title: "A reconciler", note: note, workloads: []workload{{
		name:      "reconciler",
		maxRounds: 3,
		figures: []figure{
			charted("A reconciler, for each request", ""),
			{label: "Runs that it made", unit: asCount, noRatio: true},
		},
		contenders: []contender{by(ours, false, keyedController), by("client-go", true, workQueueController)},
	}}})
}

// A controller reconciles a key at least once after each request for it, until that succeeds.
type controller struct {
	request func(key int)
	stop    func()
}

const firstRetry = 5 * time.Millisecond

var errUnavailable = errors.New("unavailable")

func keyedController(reconcile func(key int) error) controller {
	p := warmExecutor(serviceWorkers,
		executor.WithQueueCap(executor.Unbounded),
		executor.WithErrorHandler(func(executor.Task, error) {})) // the rival logs no failure either
	keyed := must(executor.NewKeyed[int](p, executor.Limits{Running: 1, Waiting: 1}))
	opts := []executor.TaskOption{
		executor.Coalesce(),
		executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return firstRetry << (attempt - 1), true }),
	}
	return controller{
		request: func(key int) {
			check(keyed.For(key).ExecuteContext(context.Background(), func(context.Context) error { return reconcile(key) }, opts...))
		},
		stop: func() { check(p.Close()) },
	}
}

func workQueueController(reconcile func(key int) error) controller {
	// The default limiter also allows only 10 retries a second, which would be all that this measured.
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[int](firstRetry, time.Minute))
	var workers sync.WaitGroup
	for range serviceWorkers {
		workers.Go(func() {
			for key, stopped := queue.Get(); !stopped; key, stopped = queue.Get() {
				if reconcile(key) != nil {
					queue.AddRateLimited(key)
				} else {
					queue.Forget(key)
				}
				queue.Done(key)
			}
		})
	}
	return controller{queue.Add, func() { queue.ShutDown(); workers.Wait() }}
}

// An object is what a controller brings up to date. Each request raises its version by one.
type object struct {
	last          int64 // the version after the last request; set before the first
	wanted        atomic.Int64
	running       atomic.Bool
	applied, runs int64 // guarded by running
}

// timeReconciler returns the time for each of n requests, and the number of runs.
func timeReconciler(n int, start func(reconcile func(key int) error) controller) []float64 {
	keys, objects, used := randomKeys(n), make([]object, keyCount), 0
	for _, key := range keys {
		if objects[key].last++; objects[key].last == 1 {
			used++
		}
	}
	outdated, work := newCountdown(used), burn(5*time.Microsecond)
	c := start(func(key int) error {
		o := &objects[key]
		verify("runs of a key overlap", o.running.Swap(true), false)
		defer o.running.Store(false)
		version := o.wanted.Load()
		work()
		if o.runs++; (o.runs+int64(key))%100 == 0 {
			return errUnavailable
		}
		if version == o.last && o.applied != version {
			outdated.done()
		}
		o.applied = version
		return nil
	})
	each := timePer(n, func() {
		for _, key := range keys {
			objects[key].wanted.Add(1)
			c.request(key)
		}
		outdated.wait()
		c.stop()
	})
	var runs int64
	for i := range objects {
		runs += objects[i].runs
	}
	return []float64{each, float64(runs)}
}
