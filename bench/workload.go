package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A suite is a section of the report. To add one, call register from the init function of a new file.
type suite struct {
	rank      int // suites run and print in rising rank
	title     string
	note      string // how to read the figures
	workloads []workload
}

// A workload is one job that several contenders do in turn.
type workload struct {
	name       string // what -run matches
	maxRounds  int    // if not zero, caps -rounds: for slow workloads
	figures    []figure
	contenders []contender
}

// A figure is one thing that a workload measures, and one row of the report. Less is always better.
type figure struct {
	label    string
	unit     unit
	baseline string // the contender that the summary shows beside the best library, if any
	noRatio  bool   // a ratio would mean nothing: the figure is itself a quotient, or is near zero
	headline bool   // the chart shows it
}

const (
	ours        = "executor"     // the name of the contender that ratios divide by
	bestLibrary = "best library" // in each row, the library with the lowest median
)

// timed is a time that the summary compares with the best library's and the baseline's.
func timed(label, baseline string) figure {
	return figure{label: label, unit: inNanoseconds, baseline: baseline}
}

// charted is timed, for a figure that is also in the chart.
func charted(label, baseline string) figure {
	f := timed(label, baseline)
	f.headline = true
	return f
}

// A contender is one way to do a workload.
type contender struct {
	name    string
	library bool // a third-party pool, so a candidate for bestLibrary

	// run does the job once and returns a value for each of the workload's figures. It panics unless
	// all the work was done, and stops whatever it started.
	run func(scale) []float64
}

// A scale divides the size of a job. It is 1 for a measurement, and more for a warm-up or a test.
type scale int

// of returns n at this scale, which is at least 1.
func (s scale) of(n int) int { return max(n/int(s), 1) }

// suites is written only by init functions.
var suites []suite

func register(s suite) {
	suites = append(suites, s)
	slices.SortStableFunc(suites, func(a, b suite) int { return cmp.Compare(a.rank, b.rank) })
}

// timePer runs f and returns the nanoseconds that it took, divided by n.
func timePer(n int, f func()) float64 {
	start := time.Now()
	f()
	return float64(time.Since(start)) / float64(n)
}

// check panics on an error: a contender that fails has no figure worth reporting.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// must is check for a call that also returns a value.
func must[T any](v T, err error) T {
	check(err)
	return v
}

// verify panics unless got equals want.
func verify[T comparable](what string, got, want T) {
	if got != want {
		panic(fmt.Sprintf("%s: got %v, want %v", what, got, want))
	}
}
