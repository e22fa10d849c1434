// Live races NewAdaptive against a sweep of fixed sizes in real time, and prints Markdown tables.
// The fixed pools have the shedding queue too. See docs/adaptive.md.
//
//	go run ./adaptive/live
//
// The workload postgres runs only if DATABASE_URL names a server that may be overloaded.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

const maxSize = 1000

// A workload loads the trial's pool until the trial's context ends.
type workload struct {
	name  string
	sizes []int // to sweep
	load  func(*trial) error
}

// trial is one run of a workload.
type trial struct {
	pool      *executor.Pool
	length    time.Duration
	ctx       context.Context // set by begin
	half      atomic.Int32    // 0, 1, and 2 once it is over
	succeeded [3]atomic.Int64 // in each half
	sizes     [2][]int        // the pool's, at even intervals in each half; to be read once ctx has ended
}

type config struct {
	names  regexp.Regexp
	length time.Duration
	rounds int
}

func main() {
	var cfg config
	flag.TextVar(&cfg.names, "run", regexp.MustCompile(""), "run only the workloads that match this `regexp`")
	flag.DurationVar(&cfg.length, "duration", 10*time.Second, "how long each pool is loaded")
	flag.IntVar(&cfg.rounds, "rounds", 3, "how many turns each pool gets")
	flag.Parse()
	if err := run(cfg, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(cfg config, out io.Writer) error {
	if cfg.length <= 0 || cfg.rounds < 1 {
		return fmt.Errorf("-duration is %v and -rounds is %d: give both above zero", cfg.length, cfg.rounds)
	}
	all := workloads()
	if url := os.Getenv("DATABASE_URL"); url != "" {
		all = append(all, postgres(url))
	}
	all = slices.DeleteFunc(all, func(w workload) bool { return !cfg.names.MatchString(w.name) })
	if len(all) == 0 {
		return fmt.Errorf("-run is %q, which matches no workload; postgres needs DATABASE_URL", &cfg.names)
	}
	for _, w := range all {
		rows, err := cfg.race(w)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		printTable(out, w.name, rows)
	}
	return nil
}

// race gives each pool a turn in each round, so that a slow spell of the machine is spread over
// all of them. It returns a row for each fixed size, and then NewAdaptive's.
func (cfg config) race(w workload) ([]row, error) {
	rows := make([]row, len(w.sizes)+1)
	for range cfg.rounds {
		for i := range rows {
			opts := []executor.Option{executor.WithErrorHandler(func(executor.Task, error) {})}
			if i < len(w.sizes) {
				opts = append(opts, executor.WithWorkers(w.sizes[i], w.sizes[i]))
			}
			pool, err := executor.NewAdaptive(maxSize, opts...)
			if err != nil {
				return nil, err
			}
			t := &trial{pool: pool, length: cfg.length}
			err = w.load(t)
			pool.ShutdownNow()
			if err := errors.Join(err, pool.Close()); err != nil {
				return nil, err
			}
			rows[i] = append(rows[i], t)
		}
	}
	return rows, nil
}

// begin starts the clock.
func (t *trial) begin() {
	const looks = 25 // at the size, in each half
	ctx, cancel := context.WithCancel(context.Background())
	t.ctx = ctx
	began := time.Now()
	go func() {
		defer cancel()
		for half := range t.sizes {
			for i := range looks {
				time.Sleep(time.Until(began.Add(t.length * time.Duration(half*looks+i+1) / (2 * looks))))
				t.sizes[half] = append(t.sizes[half], t.pool.Stats().Max)
			}
			t.half.Add(1)
		}
	}()
}

// counted returns fn, with its successes in time counted.
func (t *trial) counted(fn func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		err := fn(ctx)
		if err == nil && ctx.Err() == nil {
			t.succeeded[t.half.Load()].Add(1)
		}
		return err
	}
}

// flood submits fn as fast as there is room, to the executor for each task's number.
func (t *trial) flood(to func(int) executor.Executor, fn func(context.Context) error) error {
	fn = t.counted(fn)
	block := executor.OnFull(executor.Block)
	for i := 0; ; i++ {
		if err := to(i).ExecuteContext(t.ctx, fn, block); t.ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// arrive submits fn at a rate, however many are unanswered, each with a deadline.
func (t *trial) arrive(perSecond float64, deadline time.Duration, fn func(context.Context) error) {
	fn = t.counted(fn)
	for began, sent := time.Now(), 0.0; t.ctx.Err() == nil; time.Sleep(time.Millisecond) {
		for due := time.Since(began).Seconds() * perSecond; sent < due; sent++ {
			ctx, cancel := context.WithTimeout(context.Background(), deadline)
			if t.pool.ExecuteContext(ctx, fn, executor.OnDone(func(error) { cancel() })) != nil {
				cancel()
			}
		}
	}
}
