package main

import (
	"context"
	"runtime"
	"sync"
	"time"
)

func init() {
	const note = "Reachable objects and stacks, above what the process held before. Under overload one producer offers " +
		"20,000 tasks, each with 1 KiB of data and 5 µs of CPU, to 2 workers as fast as they are accepted."
	flat := func(name, first, last string, run func(scale) []float64) workload {
		return workload{
			name:      name,
			maxRounds: 1,
			figures: []figure{
				{label: first, unit: inBytes},
				{label: last, unit: inBytes},
				{label: last + ": growth", unit: inBytes},
			},
			contenders: []contender{{name: ours, run: run}},
		}
	}
	register(suite{rank: 65, title: "Memory", note: note, workloads: []workload{
		{
			name:       "memory/overload",
			maxRounds:  3,
			figures:    []figure{{label: "Peak under overload", unit: inBytes, baseline: channel, noRatio: true}},
			contenders: onPools(allPools, overload),
		},
		flat("memory/map", "Map, after 100,000 items", "Map, after 10,000,000 items", mapMemory),
		flat("memory/keys", "Keyed, after 10,000 keys", "Keyed, after 1,000,000 keys", keyMemory),
	}})
}

func overload(k poolKind, s scale) []float64 {
	const readings = 4
	perReading := s.of(20_000 / readings)
	left := newCountdown(perReading * readings)
	work := left.after(burn(5 * time.Microsecond))
	var reading sync.RWMutex // held to keep the backlog from draining while it is weighed

	before, peak := liveBytes(), 0.0
	p := k.warm(2)
	defer p.stop()
	for range readings {
		for range perReading {
			data := new([1 << 10]byte)
			p.submit(func() {
				reading.RLock()
				defer reading.RUnlock()
				work()
				runtime.KeepAlive(data)
			})
		}
		reading.Lock()
		peak = max(peak, liveBytes()-before)
		reading.Unlock()
	}
	left.wait()
	return []float64{peak}
}

// mapMemory weighs a Map from inside its loop, after a hundredth of n items and after n. The input goes
// on beyond that, so that the window is in use at both readings.
func mapMemory(s scale) []float64 {
	n := s.of(10_000_000)
	before := liveBytes()
	p := warmExecutor(serviceWorkers)
	defer p.Close()
	var early, late float64
	next := 0
	mapInOrder(p, n+queueCap, func() {}, func(i int) {
		verify("next item", i, next)
		next++
		switch i {
		case n / 100:
			early = liveBytes()
		case n:
			late = liveBytes()
		}
	})
	verify("items", next, n+queueCap)
	return []float64{early - before, late - before, late - early}
}

// keyMemory runs one task for each key, and weighs the idle pool after a hundredth of the keys and after all.
func keyMemory(s scale) []float64 {
	n := s.of(1_000_000)
	before := liveBytes()
	p := warmExecutor(serviceWorkers)
	defer p.Close()
	submit, left := keyedOn(p), newCountdown(n)
	weighAfter := func(from, to int) float64 {
		for key := from; key < to; key++ {
			submit(key, left.done)
		}
		check(p.AwaitIdle(context.Background()))
		return liveBytes()
	}
	early, late := weighAfter(0, n/100), weighAfter(n/100, n)
	runtime.KeepAlive(submit) // and with it the Keyed, whose size is the question
	left.verify()
	return []float64{early - before, late - before, late - early}
}
