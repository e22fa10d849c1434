// Queens counts the ways to place n queens on an n-by-n board so that none attacks
// another. It searches on one core and then on a forkjoin pool, and prints the
// speed-up. The branches differ widely in size; work stealing evens them out.
//
//	go run ./examples/queens -n 14
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/bits"
	"os"
	"runtime"
	"time"

	"github.com/executor/executor/forkjoin"
)

// A board has a queen on each of its first rows. Each field is a set of columns.
type board struct {
	open        uint32 // those with no queen yet
	left, right uint32 // those of the next row that are attacked along a diagonal
}

// safe returns the columns of the next row where a queen may stand.
func (b board) safe() uint32 { return b.open &^ (b.left | b.right) }

func (b board) place(column uint32) board {
	return board{b.open &^ column, (b.left | column) << 1, (b.right | column) >> 1}
}

// count returns the number of ways to complete b.
func count(b board) (ways uint64) {
	if b.open == 0 {
		return 1
	}
	for columns := b.safe(); columns != 0; columns &= columns - 1 {
		ways += count(b.place(columns & -columns))
	}
	return ways
}

// serialRows is the cut-off: a search of this many rows takes some microseconds.
const serialRows = 9

// countInParallel is count with a task for each safe column.
func countInParallel(w *forkjoin.Worker, b board) (ways uint64) {
	if bits.OnesCount32(b.open) <= serialRows {
		return count(b)
	}
	var branches []*forkjoin.Task[uint64]
	for columns := b.safe(); columns != 0; columns &= columns - 1 {
		next := b.place(columns & -columns)
		branches = append(branches, forkjoin.Fork(w, func(w *forkjoin.Worker) uint64 { return countInParallel(w, next) }))
	}
	for _, branch := range branches {
		ways += branch.Join(w)
	}
	return ways
}

func run(out io.Writer, n, workers int) error {
	if n < 1 || n > 20 {
		return fmt.Errorf("-n is %d: give 1 to 20", n)
	}
	pool, err := forkjoin.New(workers)
	if err != nil {
		return err
	}
	defer pool.Close()
	empty := board{open: 1<<n - 1}

	start := time.Now()
	ways := count(empty)
	serial := time.Since(start)
	fmt.Fprintf(out, "one core: %d solutions in %v\n", ways, serial.Round(time.Microsecond))

	start = time.Now()
	ways, err = forkjoin.Invoke(context.Background(), pool, func(w *forkjoin.Worker) (uint64, error) {
		return countInParallel(w, empty), nil
	})
	if err != nil {
		return err
	}
	parallel := time.Since(start)
	fmt.Fprintf(out, "pool of %d: %d solutions in %v, with %d steals\n", workers, ways, parallel.Round(time.Microsecond), pool.Stats().Steals)
	fmt.Fprintf(out, "speed-up: %.2f\n", serial.Seconds()/parallel.Seconds())
	return nil
}

func main() {
	n := flag.Int("n", 14, "the side of the board; each step up takes about six times as long")
	workers := flag.Int("workers", runtime.GOMAXPROCS(0), "the pool's parallelism")
	flag.Parse()
	if err := run(os.Stdout, *n, *workers); err != nil {
		fmt.Fprintln(os.Stderr, "queens:", err)
		os.Exit(1)
	}
}
