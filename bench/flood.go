package main

import "time"

func init() {
	const note = "Time for each task. The channel is workers ranging over a channel of 1024; `go` starts a goroutine for " +
		"each task, with no limit. Every task ends with the same atomic decrement, which is all that an empty one does."
	cpu := func(d time.Duration) func() func() { return func() func() { return burn(d) } }
	deep := func() func() { return func() { useStack(1) } }
	sleep := func() func() { return func() { time.Sleep(time.Millisecond) } }

	register(suite{rank: 10, title: "Throughput", note: note, workloads: []workload{
		flood{200_000, 1, 2, emptyBody}.workload("flood/1x2", "Empty tasks, 1 producer, 2 workers"),
		flood{200_000, 1, 256, emptyBody}.workload("flood/1x256", "Empty tasks, 1 producer, 256 workers"),
		flood{30_000, 1, 2, cpu(time.Microsecond)}.workload("work/1us", "1 µs of CPU, 2 workers"),
		flood{2_500, 1, 2, cpu(20 * time.Microsecond)}.workload("work/20us", "20 µs of CPU, 2 workers"),
		flood{25_000, 1, 256, deep}.workload("work/stack", "16 KiB of stack, 256 workers"),
		flood{50_000, 1, 10_000, sleep}.workload("work/sleep", "1 ms sleeps, 10,000 workers"),
	}})

	// This runs late. Here `go` has most of its goroutines alive at once, and the runtime keeps a record of
	// each for good, which slows every later garbage collection.
	register(suite{rank: 90, title: "Throughput with many producers", workloads: []workload{
		flood{200_000, 64, 256, emptyBody}.workload("flood/64x256", "Empty tasks, 64 producers, 256 workers"),
	}})
}

func emptyBody() func() { return nil }

// A flood submits tasks as fast as the pool takes them.
type flood struct {
	tasks, producers, workers int
	body                      func() func() // makes the task's body; that is nil for an empty task
}

func (f flood) workload(name, label string) workload {
	return workload{
		name:       name,
		figures:    []figure{charted(label, channel)},
		contenders: onPools(allPools, f.run),
	}
}

func (f flood) run(k poolKind, s scale) []float64 {
	n := s.of(f.tasks)
	left := newCountdown(n)
	task := left.after(f.body())
	p := k.warm(min(f.workers, n))
	defer p.stop()
	return []float64{timePer(n, func() {
		split(n, f.producers, func(share int) {
			for range share {
				p.submit(task)
			}
		})
		left.wait()
	})}
}
