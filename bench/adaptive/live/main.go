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
	watched   chan [2]int     // the median size in each half
}

func main() {
	var names regexp.Regexp
	flag.TextVar(&names, "run", regexp.MustCompile(""), "run only the workloads that match this `regexp`")
	length := flag.Duration("duration", 10*time.Second, "how long each pool is loaded")
	flag.Parse()
	if err := run(&names, *length, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(names *regexp.Regexp, length time.Duration, out io.Writer) error {
	if length <= 0 {
		return fmt.Errorf("-duration is %v: give one above zero", length)
	}
	all := workloads()
	if url := os.Getenv("DATABASE_URL"); url != "" {
		all = append(all, postgres(url))
	}
	all = slices.DeleteFunc(all, func(w workload) bool { return !names.MatchString(w.name) })
	if len(all) == 0 {
		return fmt.Errorf("-run is %q, which matches no workload; postgres needs DATABASE_URL", names)
	}
	for _, w := range all {
		if err := race(w, length, out); err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func race(w workload, length time.Duration, out io.Writer) error {
	fmt.Fprintf(out, "| %s | Size, by half | Successes a second, by half | Overall |\n|---|--:|--:|--:|\n", w.name)
	var overall []float64
	for _, size := range append(w.sizes, 0) {
		name, opts := "NewAdaptive", []executor.Option{executor.WithErrorHandler(func(executor.Task, error) {})}
		if size > 0 {
			name, opts = "Fixed", append(opts, executor.WithWorkers(size, size))
		}
		pool, err := executor.NewAdaptive(maxSize, opts...)
		if err != nil {
			return err
		}
		t := &trial{pool: pool, length: length}
		err = w.load(t)
		pool.ShutdownNow()
		if err := errors.Join(err, pool.Close()); err != nil {
			return err
		}
		sizes := <-t.watched
		first, second := float64(t.succeeded[0].Load())*2/length.Seconds(), float64(t.succeeded[1].Load())*2/length.Seconds()
		overall = append(overall, (first+second)/2)
		fmt.Fprintf(out, "| %s | %d, %d | %.0f, %.0f | %.0f |\n", name, sizes[0], sizes[1], first, second, (first+second)/2)
	}
	fixed := len(w.sizes)
	fmt.Fprintf(out, "\nNewAdaptive over the best fixed size: %.2f\n\n", overall[fixed]/slices.Max(overall[:fixed]))
	return nil
}

// begin starts the clock.
func (t *trial) begin() {
	const looks = 25 // at the size, in each half
	ctx, cancel := context.WithCancel(context.Background())
	t.ctx, t.watched = ctx, make(chan [2]int, 1)
	began := time.Now()
	go func() {
		defer cancel()
		var medians [2]int
		for half := range medians {
			var sizes []int
			for i := range looks {
				time.Sleep(time.Until(began.Add(t.length * time.Duration(half*looks+i+1) / (2 * looks))))
				sizes = append(sizes, t.pool.Stats().Max)
			}
			t.half.Add(1)
			slices.Sort(sizes)
			medians[half] = sizes[looks/2]
		}
		t.watched <- medians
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
