package main

import (
	"context"
	"time"

	"github.com/executor/executor"
)

func init() {
	const note = "Time for each empty task, with one goroutine running at a time. The only worker is held while a producer " +
		"queues 1,000 tasks, and then the producer waits while the worker takes and runs them. Each figure includes the work " +
		"done outside the locks, so their sum is an upper bound on the time that a task holds either lock, if no other core wants it."
	register(suite{rank: 58, title: "Each side of the queue alone", note: note, workloads: []workload{
		sides("locks/bare", "Execute", func(p *executor.Pool, _ []context.Context, task func()) func(int) {
			return func(int) { check(p.Execute(task)) }
		}),
		sides("locks/context", "A context for each task", func(p *executor.Pool, contexts []context.Context, task func()) func(int) {
			body := func(context.Context) error { task(); return nil }
			return func(i int) { check(p.ExecuteContext(contexts[i], body)) }
		}),
		sides("locks/keyed", "A key for each task", func(p *executor.Pool, _ []context.Context, task func()) func(int) {
			submit := keyedOn(p)
			return func(i int) { submit(i, task) }
		}),
	}})
}

// sides times the submitter's and the worker's share of a task apart. The function that prepare returns
// submits task for the i-th time in a batch, and may use the i-th context, which is new in each batch.
func sides(name, label string, prepare func(p *executor.Pool, contexts []context.Context, task func()) func(i int)) workload {
	const batch = 1000
	run := func(s scale) []float64 {
		p := warmExecutor(1)
		defer p.Close()

		// The worker reads the clock at its first and last task, so the time to wake it is left out.
		var ran int // the worker's own, as is first
		var first time.Time
		drained := make(chan time.Duration)
		contexts, cancels := make([]context.Context, batch), make([]context.CancelFunc, batch)
		submit := prepare(p, contexts, func() {
			switch ran++; ran {
			case 1:
				first = time.Now()
			case batch:
				ran = 0
				drained <- time.Since(first)
			}
		})

		var put, take []float64
		for range s.of(100) {
			for i := range batch {
				contexts[i], cancels[i] = context.WithCancel(context.Background())
			}
			release := executorPool(p).hold(1)
			put = append(put, timePer(batch, func() {
				for i := range batch {
					submit(i)
				}
			}))
			release()
			take = append(take, float64(<-drained)/(batch-1))
			check(p.AwaitIdle(context.Background()))
			for _, cancel := range cancels {
				cancel()
			}
		}
		return []float64{median(put), median(take)}
	}
	return workload{
		name:       name,
		figures:    []figure{timed(label+": submit", ""), timed(label+": take and run", "")},
		contenders: []contender{{name: ours, run: run}},
	}
}
