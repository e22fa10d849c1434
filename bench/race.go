package main

import (
	"context"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
)

// A row holds the medians of one figure.
type row struct {
	figure
	workload string
	entries  []entry
}

// An entry is one contender's median.
type entry struct {
	contender
	median float64
}

// choose returns the workloads and contenders whose names match, without what that leaves empty.
func choose(all []suite, workloads, contenders *regexp.Regexp) []suite {
	var chosen []suite
	for _, s := range all {
		var kept []workload
		for _, w := range s.workloads {
			w.contenders = slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool {
				return !contenders.MatchString(c.name)
			})
			if workloads.MatchString(w.name) && len(w.contenders) > 0 {
				kept = append(kept, w)
			}
		}
		if s.workloads = kept; len(kept) > 0 {
			chosen = append(chosen, s)
		}
	}
	return chosen
}

// warmUp is how much smaller than a measured run the discarded first run is.
const warmUp = 20

// race runs every contender once a round. Each round starts one contender later than the last, so that
// neither a place in the order nor a drift in the machine's speed favours any.
func race(w workload, rounds int, s scale) []row {
	if w.maxRounds > 0 {
		rounds = min(rounds, w.maxRounds)
	}
	for _, c := range w.contenders {
		runOnce(w, c, s*warmUp)
	}
	runs := make([][][]float64, len(w.contenders)) // by contender, round and figure
	for round := range rounds {
		for turn := range w.contenders {
			i := (round + turn) % len(w.contenders)
			runs[i] = append(runs[i], runOnce(w, w.contenders[i], s))
		}
	}

	rows := make([]row, len(w.figures))
	for f, fig := range w.figures {
		rows[f] = row{figure: fig, workload: w.name}
		for i, c := range w.contenders {
			var values []float64
			for _, run := range runs[i] {
				values = append(values, run[f])
			}
			rows[f].entries = append(rows[f].entries, entry{c, median(values)})
		}
	}
	return rows
}

// runOnce runs c on a freshly collected heap, under labels that tell contenders apart in a profile.
func runOnce(w workload, c contender, s scale) (values []float64) {
	collect()
	pprof.Do(context.Background(), pprof.Labels("workload", w.name, "contender", c.name), func(context.Context) {
		values = c.run(s)
	})
	verify(w.name+": figures from "+c.name, len(values), len(w.figures))
	return values
}

// collect frees all garbage. The second cycle frees what the first left in each sync.Pool.
func collect() {
	runtime.GC()
	runtime.GC()
}

// median sorts values and returns their median.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// find returns the entry of the named contender, or of bestLibrary, if it ran.
func (r row) find(name string) (best entry, ok bool) {
	for _, e := range r.entries {
		if e.name == name {
			return e, true
		}
		if name == bestLibrary && e.library && (!ok || e.median < best.median) {
			best, ok = e, true
		}
	}
	return best, ok
}

// ratio returns the rival's entry and its median divided by ours, if both ran and the figure has ratios.
func (r row) ratio(against string) (rival entry, ratio float64, ok bool) {
	us, weRan := r.find(ours)
	rival, itRan := r.find(against)
	return rival, rival.median / us.median, weRan && itRan && !r.noRatio
}
