package main

import (
	"fmt"
	"runtime"
	"time"
)

func init() {
	const note = "10,000 tasks of 20 µs of CPU arrive evenly on a fixed timetable, and each wait counts from the time that " +
		"the task was due. The timetable takes one core and the pool has a worker for each of the others; full load is " +
		"what those could do at no overhead. `go` has no such limit."
	register(suite{rank: 40, title: "Time from submit to start", note: note, workloads: []workload{latency(50), latency(90)}})
}

func latency(load int) workload {
	const cost = 20 * time.Microsecond
	percents := []float64{50, 99, 99.9}
	w := workload{name: fmt.Sprintf("latency/%d", load), maxRounds: 3}
	for _, p := range percents {
		f := timed(fmt.Sprintf("Wait to start at %d%% load, p%g", load, p), channel)
		f.headline = p == 99
		w.figures = append(w.figures, f)
	}
	w.contenders = onPools(allPools, func(k poolKind, s scale) []float64 {
		workers := max(runtime.GOMAXPROCS(0)-1, 1)
		waits := make([]time.Duration, s.of(10_000))
		left := newCountdown(len(waits))
		work := left.after(burn(cost))
		p := k.warm(workers)
		defer p.stop()
		timetable(len(waits), cost*100/time.Duration(load*workers), func(i int, due time.Time) {
			p.submit(func() {
				waits[i] = time.Since(due)
				work()
			})
		})
		left.wait()
		return percentiles(waits, percents...)
	})
	return w
}
