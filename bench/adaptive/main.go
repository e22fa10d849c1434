// Adaptive races the executor library's size controller and shedding queue against fixed pools and
// other adaptive limiters, in a seeded simulation, and prints Markdown tables. See docs/adaptive.md.
//
//	go run ./adaptive                                    # everything
//	go run ./adaptive -contenders NewAdaptive -stretch 10  # runs ten times as long
//	go run ./adaptive -chart ../docs/adaptive.svg        # the chart alone
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/executor/executor/internal/loadsim"
)

type config struct {
	scenarios, contenders    regexp.Regexp
	seed                     uint64
	seeds, mixtures, stretch int
	chart                    string
}

func main() {
	var cfg config
	everything := regexp.MustCompile("")
	flag.TextVar(&cfg.scenarios, "run", everything, "run only the named scenarios that match this `regexp`")
	flag.TextVar(&cfg.contenders, "contenders", everything, "run only the contenders that match this `regexp`")
	flag.Uint64Var(&cfg.seed, "seed", 2000, "the first seed; the controller was tuned on those below 2000")
	flag.IntVar(&cfg.seeds, "seeds", 5, "runs of each named scenario")
	flag.IntVar(&cfg.mixtures, "mixtures", 200, "random scenarios")
	flag.IntVar(&cfg.stretch, "stretch", 1, "make each run this many times as long")
	flag.StringVar(&cfg.chart, "chart", "", "only draw size and goodput over time, in this SVG `file`")
	flag.Parse()

	// failsafe-go reads the clock, and only a test can be given a virtual one.
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "adaptive", F: func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			if err := run(cfg, os.Stdout); err != nil {
				t.Fatal(err)
			}
		})
	}}}, nil, nil)
}

// run must be called in a synctest bubble.
func run(cfg config, out io.Writer) error {
	if cfg.seeds < 1 || cfg.stretch < 1 || cfg.mixtures < 0 {
		return fmt.Errorf("-seeds is %d, -stretch %d and -mixtures %d: give at least 1, 1 and 0", cfg.seeds, cfg.stretch, cfg.mixtures)
	}
	if cfg.chart != "" {
		return drawChart(cfg.chart, cfg.seed)
	}
	chosen := slices.DeleteFunc(contenders(), func(c contender) bool { return !cfg.contenders.MatchString(c.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("-contenders is %q, which matches none: try %s", &cfg.contenders, ours)
	}
	var rows []row
	for _, s := range loadsim.Scenarios() {
		if cfg.scenarios.MatchString(s.Name) {
			rows = append(rows, cfg.race(s.Name, chosen, cfg.seeds, func(uint64) loadsim.Scenario { return s }))
		}
	}
	if cfg.mixtures > 0 {
		rows = append(rows, cfg.race(fmt.Sprintf("%d random mixtures", cfg.mixtures), chosen, cfg.mixtures, loadsim.Mixture))
	}
	printGoodputs(out, chosen, rows)
	if chosen[0].name == ours {
		printDetails(out, rows)
	}
	return nil
}

// row holds the results of one scenario: for each contender, one for each seed.
type row struct {
	name    string
	results [][]loadsim.Result
}

func (cfg config) race(name string, chosen []contender, runs int, scenario func(seed uint64) loadsim.Scenario) row {
	r := row{name, make([][]loadsim.Result, len(chosen))}
	for seed := cfg.seed; seed < cfg.seed+uint64(runs); seed++ {
		for i, c := range chosen {
			r.results[i] = append(r.results[i], loadsim.Run(scenario(seed).Stretched(cfg.stretch), seed, c.newPool))
		}
	}
	return r
}

func goodput(r loadsim.Result) float64 { return r.Goodput }

// spread returns the mean, the least and the most of a figure.
func spread(results []loadsim.Result, figure func(loadsim.Result) float64) (mean, least, most float64) {
	var values []float64
	for _, r := range results {
		values = append(values, figure(r))
		mean += figure(r) / float64(len(results))
	}
	return mean, slices.Min(values), slices.Max(values)
}

func printGoodputs(out io.Writer, chosen []contender, rows []row) {
	fmt.Fprint(out, "| Mean goodput |")
	for _, c := range chosen {
		fmt.Fprintf(out, " %s |", c.name)
	}
	fmt.Fprintf(out, "\n|---|%s\n", strings.Repeat("--:|", len(chosen)))
	for _, r := range rows {
		fmt.Fprintf(out, "| %s |", r.name)
		for _, results := range r.results {
			mean, _, _ := spread(results, goodput)
			fmt.Fprintf(out, " %.2f |", mean)
		}
		fmt.Fprintln(out)
	}
}

// printDetails prints more about the first contender.
func printDetails(out io.Writer, rows []row) {
	fmt.Fprintf(out, "\n| %s: mean (worst) | Goodput | p99, over unloaded | Concurrency, over capacity | Fairness | Requests lost |\n", ours)
	fmt.Fprintln(out, "|---|--:|--:|--:|--:|--:|")
	for _, r := range rows {
		results := r.results[0]
		good, leastGood, _ := spread(results, goodput)
		p99, _, mostP99 := spread(results, func(r loadsim.Result) float64 { return r.P99 })
		busy, _, mostBusy := spread(results, func(r loadsim.Result) float64 { return r.Concurrency })
		fair, leastFair, _ := spread(results, func(r loadsim.Result) float64 { return r.Fairness })
		lost, _, mostLost := spread(results, func(r loadsim.Result) float64 { return float64(r.Lost) })
		fmt.Fprintf(out, "| %s | %.3f (%.3f) | %.2f (%.2f) | %.2f (%.2f) | %.2f (%.2f) | %.0f (%.0f) |\n",
			r.name, good, leastGood, p99, mostP99, busy, mostBusy, fair, leastFair, lost, mostLost)
	}
}
