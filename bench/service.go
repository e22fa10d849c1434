package main

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

func init() {
	const note = "Time for each empty task, 1 producer, 8 workers. The rivals have none of these features, so their tasks " +
		"are wrapped: to check the context before they start (which, unlike ours, frees no slot early), or to time the wait " +
		"and the run. The rival of the priority queue is container/heap under a mutex."
	plain := contender{name: "plain", run: func(s scale) []float64 {
		return flood{serviceTasks, 1, serviceWorkers, emptyBody}.run(ourPool, s)
	}}
	feature := func(name, label string, contenders []contender) workload {
		return workload{name: name, figures: []figure{charted(label, channel)}, contenders: append(contenders, plain)}
	}
	register(suite{rank: 30, title: "Contexts, hooks and priorities", note: note, workloads: []workload{
		feature("service/context", "One cancellable context for all tasks", sharedContext()),
		feature("service/contexts", "A cancellable context for each task", ownContexts()),
		feature("service/hooks", "A hook that adds up the wait and the run", timingHooks()),
		{
			name:       "service/priority",
			figures:    []figure{charted("A priority queue, 8 priorities", lockedHeap)},
			contenders: append(priorities(), plain),
		},
	}})
}

const serviceTasks = 80_000

// timeSubmits times the function that prepare returns, called once for each task, until all have run.
func timeSubmits(n int, prepare func(left *countdown) (submit func(i int))) []float64 {
	left := newCountdown(n)
	submit := prepare(left)
	return []float64{timePer(n, func() {
		for i := range n {
			submit(i)
		}
		left.wait()
	})}
}

// onExecutor is our contender in timeSubmits.
func onExecutor(options func() []executor.Option, prepare func(*executor.Pool, *countdown) func(int)) contender {
	return contender{name: ours, run: func(s scale) []float64 {
		p := warmExecutor(serviceWorkers, options()...)
		defer p.Close()
		return timeSubmits(s.of(serviceTasks), func(left *countdown) func(int) { return prepare(p, left) })
	}}
}

func noOptions() []executor.Option { return nil }

// withRivals returns us and then every rival pool in timeSubmits.
func withRivals(us contender, prepare func(pool, *countdown) func(int)) []contender {
	return slices.Insert(onPools(rivalPools, func(k poolKind, s scale) []float64 {
		p := k.warm(serviceWorkers)
		defer p.stop()
		return timeSubmits(s.of(serviceTasks), func(left *countdown) func(int) { return prepare(p, left) })
	}), 0, us)
}

func sharedContext() []contender {
	// cancellable returns a context that ends once every task has run.
	cancellable := func(left *countdown) context.Context {
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			<-left.zero
			cancel()
		}()
		return ctx
	}
	return withRivals(
		onExecutor(noOptions, func(p *executor.Pool, left *countdown) func(int) {
			ctx := cancellable(left)
			task := func(context.Context) error { left.done(); return nil }
			return func(int) { check(p.ExecuteContext(ctx, task)) }
		}),
		func(p pool, left *countdown) func(int) {
			ctx := cancellable(left)
			task := func() { check(ctx.Err()); left.done() }
			return func(int) { p.submit(task) }
		})
}

func ownContexts() []contender {
	return withRivals(
		onExecutor(noOptions, func(p *executor.Pool, left *countdown) func(int) {
			return func(int) {
				ctx, cancel := context.WithCancel(context.Background())
				check(p.ExecuteContext(ctx, func(context.Context) error { cancel(); left.done(); return nil }))
			}
		}),
		func(p pool, left *countdown) func(int) {
			return func(int) {
				ctx, cancel := context.WithCancel(context.Background())
				p.submit(func() { check(ctx.Err()); cancel(); left.done() })
			}
		})
}

func timingHooks() []contender {
	var total atomic.Int64
	observe := func(waited, ran time.Duration) { total.Add(int64(waited + ran)) }
	hooks := executor.Hooks{
		AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { observe(o.Waited, o.Ran) },
	}
	return withRivals(
		onExecutor(
			func() []executor.Option { return []executor.Option{executor.WithHooks(hooks)} },
			func(p *executor.Pool, left *countdown) func(int) {
				task := left.done
				return func(int) { check(p.Execute(task)) }
			}),
		func(p pool, left *countdown) func(int) {
			epoch := time.Now() // time.Since reads one clock where time.Now reads two
			return func(int) {
				submitted := time.Since(epoch)
				p.submit(func() {
					started := time.Since(epoch)
					left.done()
					observe(started-submitted, time.Since(epoch)-started)
				})
			}
		})
}

const lockedHeap = "locked heap"

func priorities() []contender {
	const levels = 8
	return []contender{
		onExecutor(
			func() []executor.Option {
				return []executor.Option{executor.WithQueue(executor.NewPriorityQueue(queueCap))}
			},
			func(p *executor.Pool, left *countdown) func(int) {
				task := func(context.Context) error { left.done(); return nil }
				return func(i int) { check(p.ExecuteContext(context.Background(), task, executor.Priority(i%levels))) }
			}),
		{name: lockedHeap, run: func(s scale) []float64 {
			p := newHeapPool(serviceWorkers)
			defer p.stop()
			return timeSubmits(s.of(serviceTasks), func(left *countdown) func(int) {
				task := left.done
				return func(i int) { p.submit(&rankedTask{task, i % levels, i}) }
			})
		}},
	}
}
