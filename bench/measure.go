package main

import (
	"math"
	"runtime"
	"slices"
	"time"
)

// percentiles sorts samples and returns the given percentiles by nearest rank, in nanoseconds.
func percentiles(samples []time.Duration, percents ...float64) []float64 {
	slices.Sort(samples)
	values := make([]float64, len(percents))
	for i, p := range percents {
		values[i] = float64(samples[int(math.Ceil(p*float64(len(samples))/100))-1])
	}
	return values
}

// liveBytes returns the memory in reachable objects and in goroutine stacks.
func liveBytes() float64 {
	collect()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc + m.StackInuse)
}

// timetable calls arrive n times, one interval apart, with the time at which each call was due. A call
// that blocks does not move the later ones, so a wait counted from the due time hides no stall. It keeps
// a core busy, because time.Sleep is too coarse.
func timetable(n int, interval time.Duration, arrive func(i int, due time.Time)) {
	due := time.Now()
	for i := range n {
		due = due.Add(interval)
		for time.Until(due) > 0 {
			runtime.Gosched()
			yieldThread()
		}
		arrive(i, due)
	}
}

// growth measures the cost at each size, and returns the costs and then the last divided by the first.
func growth(sizes []int, cost func(size int) float64) []float64 {
	var costs []float64
	for _, size := range sizes {
		collect()
		costs = append(costs, cost(size))
	}
	return append(costs, costs[len(costs)-1]/costs[0])
}

// bySize returns the figures for what growth returns: a time for each size, and then their growth.
func bySize(baseline, growthLabel string, sizeLabels ...string) []figure {
	var figures []figure
	for _, label := range sizeLabels {
		figures = append(figures, timed(label, baseline))
	}
	return append(figures, figure{label: growthLabel, unit: inTimes, baseline: baseline, noRatio: true})
}
