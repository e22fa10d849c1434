package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A unit formats a figure.
type unit func(float64) string

func inNanoseconds(v float64) string { return scaled(v, 1000, "ns", "µs", "ms", "s") }
func inBytes(v float64) string       { return scaled(v, 1024, "B", "KiB", "MiB", "GiB") }
func inTimes(v float64) string       { return digits(v) + "×" }
func asCount(v float64) string       { return strconv.FormatFloat(v, 'f', 0, 64) }

// scaled formats v in the largest unit that it fills. Each unit is step times the one before.
func scaled(v, step float64, units ...string) string {
	for len(units) > 1 && math.Abs(v) >= step {
		v, units = v/step, units[1:]
	}
	return digits(v) + " " + units[0]
}

// digits formats v with two or three significant digits and no exponent.
func digits(v float64) string {
	decimals := 0
	switch size := math.Abs(v); {
	case size == 0:
	case size < 1:
		decimals = 1 - int(math.Floor(math.Log10(size)))
	case size < 10:
		decimals = 2
	case size < 100:
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// report prints a suite's summary, and its grid if that is asked for. A summary compares the others with
// us, so where we did not run there is only the grid.
func report(out io.Writer, s suite, rows []row, grid bool) {
	fmt.Fprintf(out, "\n## %s\n", s.title)
	if s.note != "" {
		fmt.Fprintf(out, "\n%s\n", s.note)
	}
	weRan := slices.ContainsFunc(rows, func(r row) bool { return r.cell(ours) != "" })
	if weRan {
		printSummary(out, rows)
	}
	if grid || !weRan {
		printGrid(out, rows)
	}
}

// printSummary prints our median beside those of the best library and the baseline.
func printSummary(out io.Writer, rows []row) {
	var lines [][]string
	for _, r := range rows {
		lines = append(lines, slices.Concat([]string{r.label, r.cell(ours)}, r.rivalCells(bestLibrary), r.rivalCells(r.baseline)))
	}
	printTable(out, []string{"Workload", ours, "Best library", "Ratio", "Baseline", "Ratio"}, lines)
}

// printGrid prints every contender's median.
func printGrid(out io.Writer, rows []row) {
	var names []string
	for _, r := range rows {
		for _, e := range r.entries {
			if !slices.Contains(names, e.name) {
				names = append(names, e.name)
			}
		}
	}
	var lines [][]string
	for _, r := range rows {
		line := []string{r.label}
		for _, name := range names {
			line = append(line, r.cell(name))
		}
		lines = append(lines, line)
	}
	printTable(out, append([]string{"Median"}, names...), lines)
}

// cell returns a contender's median, or nothing if it did not run.
func (r row) cell(name string) string {
	if e, ok := r.find(name); ok {
		return r.unit(e.median)
	}
	return ""
}

// rivalCells returns two cells: a rival's name with its median, and its ratio.
func (r row) rivalCells(name string) []string {
	cells := make([]string, 2)
	if e, ok := r.find(name); ok {
		cells[0] = e.name + ": " + r.unit(e.median)
	}
	if _, ratio, ok := r.ratio(name); ok {
		cells[1] = digits(ratio)
	}
	return cells
}

// printTable prints a Markdown table, without the columns that are empty in every line.
func printTable(out io.Writer, head []string, lines [][]string) {
	var columns []int
	for i := range head {
		if slices.ContainsFunc(lines, func(line []string) bool { return line[i] != "" }) {
			columns = append(columns, i)
		}
	}
	printLine := func(line []string) {
		for _, i := range columns {
			fmt.Fprintf(out, "| %s ", line[i])
		}
		fmt.Fprintln(out, "|")
	}
	fmt.Fprintln(out)
	printLine(head)
	fmt.Fprintf(out, "|---|%s\n", strings.Repeat("--:|", len(columns)-1))
	for _, line := range lines {
		printLine(line)
	}
}
