package main

import (
	"context"

	"github.com/alitto/pond/v2"

	"github.com/executor/executor"
)

// serviceWorkers is the size of the pool where a workload is not about size.
const serviceWorkers = 8

func init() {
	const note = "Time for each task, on 8 workers. A reply comes on the caller's own channel; a future carries an int."
	register(suite{rank: 20, title: "Replies and futures", note: note, workloads: []workload{
		replies("reply/1", "Submit and wait, 1 caller", 1),
		replies("reply/64", "Submit and wait, 64 callers", 64),
		futures("future/single", "Submit then Get, one at a time", 1, 1),
		futures("future/batch", "4 callers, 500 Submits then 500 Gets", 4, 500),
	}})
}

func replies(name, label string, callers int) workload {
	return workload{
		name:    name,
		figures: []figure{charted(label, channel)},
		contenders: onPools(allPools, func(k poolKind, s scale) []float64 {
			n := s.of(40_000)
			p := k.warm(serviceWorkers)
			defer p.stop()
			return []float64{timePer(n, func() {
				split(n, callers, func(share int) {
					reply := make(chan struct{}, 1)
					task := func() { reply <- struct{}{} }
					for range share {
						p.submit(task)
						<-reply
					}
				})
			})}
		}),
	}
}

func futures(name, label string, callers, batch int) workload {
	const tasks = 60_000
	return workload{
		name:    name,
		figures: []figure{charted(label, "")},
		contenders: []contender{
			{ours, false, func(s scale) []float64 {
				ctx := context.Background()
				p := warmExecutor(serviceWorkers)
				defer p.Close()
				task := func(context.Context) (int, error) { return 1, nil }
				return timeFutures(s.of(tasks), callers, batch,
					func() *executor.Future[int] { return must(executor.Submit(ctx, p, task)) },
					func(f *executor.Future[int]) int { return must(f.Get(ctx)) })
			}},
			{pondName, true, func(s scale) []float64 {
				p := pond.NewResultPool[int](serviceWorkers) // it keeps no idle worker, so there is none to warm
				defer p.StopAndWait()
				task := func() (int, error) { return 1, nil }
				return timeFutures(s.of(tasks), callers, batch,
					func() pond.ResultTask[int] { return p.SubmitErr(task) },
					func(f pond.ResultTask[int]) int { return must(f.Wait()) })
			}},
		},
	}
}

// timeFutures times n tasks that each return 1. Each caller submits a batch, then gets its results.
func timeFutures[F any](n, callers, batch int, submit func() F, get func(F) int) []float64 {
	return []float64{timePer(n, func() {
		split(n, callers, func(share int) {
			pending, sum := make([]F, batch), 0
			for left := share; left > 0; left -= batch {
				pending = pending[:min(batch, left)]
				for i := range pending {
					pending[i] = submit()
				}
				for _, f := range pending {
					sum += get(f)
				}
			}
			verify("sum of results", sum, share)
		})
	})}
}
