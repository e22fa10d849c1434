package main

import (
	"fmt"
	"io"
	"slices"
)

// row holds one pool's trials, one for each round.
type row []*trial

// rates returns each trial's successes a second over the given halves, in ascending order.
func (r row) rates(halves ...int) (rates []float64) {
	for _, t := range r {
		successes := 0.0
		for _, half := range halves {
			successes += float64(t.succeeded[half].Load())
		}
		rates = append(rates, successes/(float64(len(halves))*t.length.Seconds()/2))
	}
	slices.Sort(rates)
	return rates
}

func (r row) medianRate(halves ...int) float64 {
	rates := r.rates(halves...)
	return (rates[(len(rates)-1)/2] + rates[len(rates)/2]) / 2
}

func (r row) medianSize(half int) int {
	var sizes []int
	for _, t := range r {
		sizes = append(sizes, t.sizes[half]...)
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/2]
}

// printTable prints the medians of the rows, of which NewAdaptive's is the last, and its sizes over time.
func printTable(out io.Writer, workload string, rows []row) {
	fixed, adaptive := rows[:len(rows)-1], rows[len(rows)-1]
	fmt.Fprintf(out, "| %s | Size, by half | Successes a second, by half | Overall | Its range |\n|---|--:|--:|--:|--:|\n", workload)
	for i, r := range rows {
		name, overall := "Fixed", r.rates(0, 1)
		if i == len(fixed) {
			name = "NewAdaptive"
		}
		fmt.Fprintf(out, "| %s | %d, %d | %.0f, %.0f | %.0f | %.0f to %.0f |\n", name, r.medianSize(0), r.medianSize(1),
			r.medianRate(0), r.medianRate(1), r.medianRate(0, 1), slices.Min(overall), slices.Max(overall))
	}
	ratio := func(halves ...int) float64 {
		best := 0.0
		for _, r := range fixed {
			best = max(best, r.medianRate(halves...))
		}
		return adaptive.medianRate(halves...) / best
	}
	fmt.Fprintf(out, "\nNewAdaptive over the best fixed size: %.2f, and by half %.2f and %.2f. Its sizes in each round:\n\n", ratio(0, 1), ratio(0), ratio(1))
	for _, t := range adaptive {
		fmt.Fprintf(out, "    %v then %v\n", t.sizes[0], t.sizes[1])
	}
	fmt.Fprintln(out)
}
