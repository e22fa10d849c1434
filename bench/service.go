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
		"and the run. The rival of the priority queue is container/heap under a mutex. In the grid, `plain` is our Execute."
	plain := contender{name: "plain", run: func(s scale) []float64 {
		return flood{serviceTasks, 1, serviceWorkers, emptyBody}.run(ourPool, s)
	}}
	feature := func(name, label string, contenders []contender) workload {
		return workload{name: name, figures: []figure{charted(label, channel)}, contenders: append(contenders, plain)}
	}
	register(suite{rank: 30, title: "Contexts, hooks and priorities", note: note, workloads: []workload{
		feature("service/context", "One cancellable context for all tasks", sharedContexts(1)),
		feature("service/interleaved", "Two cancellable contexts, interleaved", sharedContexts(2)),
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

// sharedContexts gives the tasks n long-lived contexts in turn. n is a power of two.
func sharedContexts(n int) []contender {
	// cancellable returns contexts that end once every task has run.
	cancellable := func(left *countdown) (contexts []context.Context) {
		for range n {
			ctx, cancel := context.WithCancel(context.Background())
			go func() {
				<-left.zero
				cancel()
			}()
			contexts = append(contexts, ctx)
		}
		return contexts
	}
	return withRivals(
		onExecutor(noOptions, func(p *executor.Pool, left *countdown) func(int) {
			contexts := cancellable(left)
			task := func(context.Context) error { left.done(); return nil }
			return func(i int) { check(p.ExecuteContext(contexts[i&(n-1)], task)) }
		}),
		func(p pool, left *countdown) func(int) {
			var tasks []func()
			for _, ctx := range cancellable(left) {
				tasks = append(tasks, func() { check(ctx.Err()); left.done() })
			}
			return func(i int) { p.submit(tasks[i&(n-1)]) }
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

// A timeTotal adds up how long tasks waited and ran, as a metric would.
type timeTotal struct{ atomic.Int64 }

func (t *timeTotal) observe(waited, ran time.Duration) { t.Add(int64(waited + ran)) }

// hook returns the option that has our pool observe each task.
func (t *timeTotal) hook() []executor.Option {
	return []executor.Option{executor.WithHooks(executor.Hooks{
		AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { t.observe(o.Waited, o.Ran) },
	})}
}

func timingHooks() []contender {
	var total timeTotal
	return withRivals(
		onExecutor(total.hook,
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
					total.observe(started-submitted, time.Since(epoch)-started)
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
