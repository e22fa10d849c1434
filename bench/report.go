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

// scaled formats v in the largest unit that it fills. Each unit is step times the one before.
func scaled(v, step float64, units ...string) string {
	for len(units) > 1 && math.Abs(v) >= step {
		v, units = v/step, units[1:]
	}
	return digits(v) + " " + units[0]
}

// digits formats v with about three significant digits and no exponent.
func digits(v float64) string {
	decimals := 0
	if size := math.Abs(v); size < 10 {
		decimals = 2
	} else if size < 100 {
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// report prints a suite's medians, then its ratios and targets.
func report(out io.Writer, s suite, rows []row) {
	fmt.Fprintf(out, "\n## %s\n", s.title)
	if s.note != "" {
		fmt.Fprintf(out, "\n%s\n", s.note)
	}
	printMedians(out, rows)
	printTargets(out, rows)
}

func printMedians(out io.Writer, rows []row) {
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
			cell := ""
			if e, ok := r.find(name); ok {
				cell = r.unit(e.median)
			}
			line = append(line, cell)
		}
		lines = append(lines, line)
	}
	printTable(out, append([]string{"Median"}, names...), lines)
}

func printTargets(out io.Writer, rows []row) {
	var lines [][]string
	for _, r := range rows {
		for _, t := range r.targets {
			rival, ratio, ok := r.ratio(t.against)
			if !ok {
				continue
			}
			line := []string{r.label, t.against, digits(ratio), "", ""}
			if t.against == bestLibrary {
				line[1] += " (" + rival.name + ")"
			}
			if t.ratio != 0 {
				line[3], line[4] = fmt.Sprintf("≥ %g", t.ratio), verdict(ratio >= t.ratio)
			}
			lines = append(lines, line)
		}
		if us, ok := r.find(ours); ok && r.atMost != 0 {
			lines = append(lines, []string{r.label, "", r.unit(us.median), "≤ " + r.unit(r.atMost), verdict(us.median <= r.atMost)})
		}
	}
	printTable(out, []string{"Rival ÷ " + ours, "Rival", "Measured", "Target", "Result"}, lines)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}

// printTable prints a Markdown table, unless it has no lines.
func printTable(out io.Writer, head []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	fmt.Fprintf(out, "\n| %s |\n|---|%s\n", strings.Join(head, " | "), strings.Repeat("--:|", len(head)-1))
	for _, line := range lines {
		fmt.Fprintf(out, "| %s |\n", strings.Join(line, " | "))
	}
}
