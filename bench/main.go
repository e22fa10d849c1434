// Bench races the executor library against other Go pools and the language's own tools, in turn and in
// one process, and prints Markdown tables of medians and ratios.
//
//	go run .                    # everything
//	go run . -list              # the names of the workloads and their contenders
//	go run . -run flood         # some workloads
//	go run . -run flood -grid   # with every contender's median
//	go run . -chart ratios.svg  # everything, and a chart
//	go run . -run flood/1x2$ -contenders executor -rounds 100 -cpuprofile cpu.prof
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"
)

type config struct {
	workloads, contenders regexp.Regexp
	rounds                int
	scale                 scale
	list, grid            bool
	profile, chart        string
}

func main() {
	cfg := config{scale: 1}
	everything := regexp.MustCompile("")
	flag.TextVar(&cfg.workloads, "run", everything, "run only the workloads that match this `regexp`")
	flag.TextVar(&cfg.contenders, "contenders", everything, "run only the contenders that match this `regexp`")
	flag.IntVar(&cfg.rounds, "rounds", 5, "take the median of this many runs; the slowest workloads make fewer")
	flag.BoolVar(&cfg.list, "list", false, "list the workloads and their contenders, and run nothing")
	flag.BoolVar(&cfg.grid, "grid", false, "after each summary, print the median of every contender")
	flag.StringVar(&cfg.profile, "cpuprofile", "", "write a CPU profile, tagged by workload and contender, to this `file`")
	flag.StringVar(&cfg.chart, "chart", "", "draw the headline ratios in this SVG `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q: choose workloads with -run\n", flag.Arg(0))
		os.Exit(2)
	}
	if err := run(cfg, os.Stdout, os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(cfg config, out, progress io.Writer) (err error) {
	if cfg.rounds < 1 {
		return fmt.Errorf("-rounds is %d: give 1 or more", cfg.rounds)
	}
	if cfg.chart != "" && filepath.Ext(cfg.chart) != ".svg" {
		return fmt.Errorf("-chart is %q: give a name that ends in .svg", cfg.chart)
	}
	chosen := choose(suites, &cfg.workloads, &cfg.contenders)
	if len(chosen) == 0 {
		return fmt.Errorf("nothing matches -run %q with -contenders %q: -list shows the names", &cfg.workloads, &cfg.contenders)
	}
	if cfg.list {
		list(out, chosen)
		return nil
	}
	if cfg.profile != "" {
		f, createErr := os.Create(cfg.profile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Fprintf(out, "%s, %s/%s, GOMAXPROCS %d. Medians of up to %d rounds. "+
		"A ratio is the rival's median divided by ours, so above 1 it favours %s.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), cfg.rounds, ours)
	var all []row
	for _, s := range chosen {
		var rows []row
		for _, w := range s.workloads {
			start := time.Now()
			rows = append(rows, race(w, cfg.rounds, cfg.scale)...)
			fmt.Fprintf(progress, "%s took %.1f s\n", w.name, time.Since(start).Seconds())
		}
		report(out, s, rows, cfg.grid)
		all = append(all, rows...)
	}
	if cfg.chart != "" {
		return drawChart(cfg.chart, all)
	}
	return nil
}

func list(out io.Writer, chosen []suite) {
	for _, s := range chosen {
		for _, w := range s.workloads {
			var names []string
			for _, c := range w.contenders {
				names = append(names, c.name)
			}
			fmt.Fprintf(out, "%-20s %s\n", w.name, strings.Join(names, ", "))
		}
	}
}
