package main

import (
	"slices"

	"github.com/alitto/pond/v2"

	"github.com/executor/executor"
)

// This suite runs late: the runtime keeps a record of each of its 100,000 goroutines for good.
func init() {
	const note = "Time for each empty task. For the queue, 2 workers are held while it fills and then let go; ours and " +
		"pond's are unbounded, and the channel is as long as needed. For the workers, all are started before one " +
		"producer floods them."
	byDepth := func(name string, open func(workers, depth int) pool) contender {
		return contender{name: name, library: name == pondName, run: func(s scale) []float64 {
			return growth([]int{1000, 100_000, 10_000_000}, func(depth int) float64 {
				return timeBacklog(open, s.of(depth), max(s.of(500_000)/s.of(depth), 1))
			})
		}}
	}
	kinds := slices.DeleteFunc(slices.Clone(allPools), func(k poolKind) bool {
		return !slices.Contains([]string{ours, pondName, channel}, k.name)
	})

	register(suite{rank: 100, title: "Scaling", note: note, workloads: []workload{
		{
			name:      "scaling/queue",
			maxRounds: 3,
			figures:   bySize(channel, "Growth from 1,000 to 10,000,000 queued", "1,000 queued", "100,000 queued", "10,000,000 queued"),
			contenders: []contender{
				byDepth(ours, func(workers, _ int) pool {
					return executorPool(must(executor.NewFixed(workers, executor.WithQueueCap(executor.Unbounded))))
				}),
				byDepth(pondName, func(workers, _ int) pool { return pondPool(pond.NewPool(workers)) }),
				byDepth(channel, channelPool),
			},
		},
		{
			name:      "scaling/workers",
			maxRounds: 3,
			figures:   bySize(channel, "Growth from 2 to 100,000 workers", "2 workers", "100 workers", "10,000 workers", "100,000 workers"),
			contenders: onPools(kinds, func(k poolKind, s scale) []float64 {
				return growth([]int{2, 100, 10_000, 100_000}, func(workers int) float64 {
					return flood{500_000, 1, workers, emptyBody}.run(k, s)[0]
				})
			}),
		},
	}})
}

// timeBacklog times filling the queue to the given depth and draining it.
func timeBacklog(open func(workers, depth int) pool, depth, repeats int) float64 {
	const workers = 2
	p := open(workers, depth)
	defer p.stop()
	return timePer(depth*repeats, func() {
		for range repeats {
			left := newCountdown(depth)
			task := left.done
			release := p.hold(workers)
			for range depth {
				p.submit(task)
			}
			release()
			left.wait()
		}
	})
}
