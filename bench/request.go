package main

import (
	"context"
	"slices"
	"time"

	"github.com/executor/executor"
)

func init() {
	const note = "Time for each request. Each of 64 callers makes a context with a timeout, submits an empty task, waits for " +
		"its result or the context's end, and cancels the context. A rival's task checks the context and replies on a new " +
		"channel; where we have a hook, it also reads the clock. A task that calls Done stands for one that uses the network."
	register(suite{rank: 25, title: "Requests", note: note, workloads: []workload{
		requests{workers: 8, task: answer}.workload("request/8", charted("A request with a timeout, 8 workers", channel)),
		requests{workers: 128, task: answer}.workload("request/128", charted("A request with a timeout, 128 workers", channel)),
		requests{workers: 8, task: answer, hook: true}.workload("request/hook", charted("A request with a timing hook, 8 workers", channel)),
		requests{workers: 8, task: answerUnlessDone}.workload("request/done", charted("A request that calls Done, 8 workers", channel)),
		requests{workers: 128, task: answerUnlessDone}.workload("request/done128", timed("A request that calls Done, 128 workers", channel)),
	}})
}

func answer(context.Context) (int, error) { return 1, nil }

func answerUnlessDone(ctx context.Context) (int, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	default:
		return 1, nil
	}
}

// requests is the way a server's handlers call a pool.
type requests struct {
	workers int
	task    func(context.Context) (int, error) // returns 1
	hook    bool                               // add up each task's wait and run
}

func (r requests) workload(name string, f figure) workload {
	return workload{
		name:       name,
		figures:    []figure{f},
		contenders: slices.Insert(onPools(rivalPools, r.byHand), 0, contender{name: ours, run: r.withFutures}),
	}
}

func (r requests) withFutures(s scale) []float64 {
	var opts []executor.Option
	if r.hook {
		opts = new(timeTotal).hook()
	}
	p := warmExecutor(r.workers, opts...)
	defer p.Close()
	return timeRequests(s, func(ctx context.Context) (int, error) {
		return must(executor.Submit(ctx, p, r.task)).Get(ctx)
	})
}

func (r requests) byHand(k poolKind, s scale) []float64 {
	p := k.warm(r.workers)
	defer p.stop()
	run := func(ctx context.Context) (result executor.Result[int]) {
		if result.Err = ctx.Err(); result.Err == nil {
			result.Value, result.Err = r.task(ctx)
		}
		return result
	}
	var total timeTotal
	epoch := time.Now() // time.Since reads one clock where time.Now reads two
	return timeRequests(s, func(ctx context.Context) (int, error) {
		reply := make(chan executor.Result[int], 1)
		if r.hook {
			submitted := time.Since(epoch)
			p.submit(func() {
				started := time.Since(epoch)
				result := run(ctx)
				total.observe(started-submitted, time.Since(epoch)-started)
				reply <- result
			})
		} else {
			p.submit(func() { reply <- run(ctx) })
		}
		select {
		case result := <-reply:
			return result.Value, result.Err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
}

// timeRequests times callers that each make one call after another, every call with a new context.
func timeRequests(s scale, call func(context.Context) (int, error)) []float64 {
	const callers = 64
	n := s.of(20_000)
	return []float64{timePer(n, func() {
		split(n, callers, func(share int) {
			sum := 0
			for range share {
				ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
				sum += must(call(ctx))
				cancel()
			}
			verify("sum of results", sum, share)
		})
	})}
}
