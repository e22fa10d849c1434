package main

import (
	"context"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"github.com/executor/executor/forkjoin"
)

func init() {
	register(suite{
		rank:  60,
		title: "Fork and join",
		note: "The pool has a worker for each core, and is started and closed inside the timed part. " +
			"A merge sort splits in parallel down to its cut-off, and goes on serially below it.",
		workloads: append([]workload{fibonacciWorkload(), unevenReduceWorkload()}, mergeSortWorkloads()...),
	})
}

const (
	goroutinePerFork = "goroutine per fork"
	oneCore          = "one core"
)

// onForkJoin runs fn on a new pool with a worker for each core.
func onForkJoin[T any](fn func(*forkjoin.Worker) T) T {
	p := must(forkjoin.New(runtime.GOMAXPROCS(0)))
	defer p.Close()
	return must(forkjoin.Invoke(context.Background(), p, func(w *forkjoin.Worker) (T, error) { return fn(w), nil }))
}

func fibonacciWorkload() workload {
	by := func(name string, fib func(n int) int) contender {
		return contender{name: name, run: func(s scale) []float64 {
			n := max(28-bits.Len(uint(s)), 2) // 27 at full scale
			var got int
			took := timePer(1, func() { got = fib(n) })
			want, next := 0, 1
			for range n {
				want, next = next, want+next
			}
			verify("Fibonacci", got, want)
			return []float64{took}
		}}
	}
	return workload{
		name:    "forkjoin/fibonacci",
		figures: []figure{charted("Fibonacci of 27, forking at every level", goroutinePerFork)},
		contenders: []contender{
			by(ours, func(n int) int { return onForkJoin(func(w *forkjoin.Worker) int { return fibByJoin(w, n) }) }),
			by(goroutinePerFork, fibByGoroutines),
		},
	}
}

func fibByJoin(w *forkjoin.Worker, n int) int {
	if n < 2 {
		return n
	}
	var x, y int
	forkjoin.Join(w,
		func(w *forkjoin.Worker) { x = fibByJoin(w, n-1) },
		func(w *forkjoin.Worker) { y = fibByJoin(w, n-2) })
	return x + y
}

// fibByGoroutines, like Join, forks one half and runs the other itself.
func fibByGoroutines(n int) int {
	if n < 2 {
		return n
	}
	var y int
	var wg sync.WaitGroup
	wg.Add(1)
	go func() {
		y = fibByGoroutines(n - 2)
		wg.Done()
	}()
	x := fibByGoroutines(n - 1)
	wg.Wait()
	return x + y
}

func unevenReduceWorkload() workload {
	by := func(name string, total func(n int) uint64) contender {
		return contender{name: name, run: func(s scale) []float64 {
			n := s.of(20_000)
			var got uint64
			took := timePer(1, func() { got = total(n) })
			var want uint64
			for i, x := 0, uint64(1); i < n; i, x = i+1, xorshift(x) {
				want += x
			}
			verify("sum of the items", got, want)
			return []float64{took}
		}}
	}
	return workload{
		name:    "forkjoin/reduce",
		figures: []figure{timed("Reduce 20,000 items of rising cost", oneCore)},
		contenders: []contender{
			by(ours, func(n int) uint64 {
				return onForkJoin(func(w *forkjoin.Worker) uint64 {
					return forkjoin.Reduce(w, 0, n,
						func(_ *forkjoin.Worker, lo, hi int) uint64 { return sumRisingItems(lo, hi) },
						func(a, b uint64) uint64 { return a + b })
				})
			}),
			by(oneCore, func(n int) uint64 { return sumRisingItems(0, n) }),
		},
	}
}

// sumRisingItems adds up the items of a range. Item i takes i steps to compute.
//
//go:noinline
func sumRisingItems(lo, hi int) (sum uint64) {
	for i := lo; i < hi; i++ {
		x := uint64(1)
		for range i {
			x = xorshift(x)
		}
		sum += x
	}
	return sum
}

func xorshift(x uint64) uint64 {
	x ^= x << 13
	x ^= x >> 7
	return x ^ x<<17
}

// mergeSortWorkloads sweeps the cut-off, since the goroutines' best depends on the machine.
func mergeSortWorkloads() (sweep []workload) {
	for cutOff := 10; cutOff <= 1_000_000; cutOff *= 10 {
		sweep = append(sweep, mergeSortWorkload(cutOff))
	}
	return sweep
}

func mergeSortWorkload(cutOff int) workload {
	by := func(name string, sort func(v, scratch []int, cutOff int)) contender {
		return contender{name: name, run: func(s scale) []float64 {
			v := make([]int, s.of(10_000_000))
			rng, sum := rand.New(rand.NewPCG(1, 2)), 0
			for i := range v {
				v[i] = rng.Int()
				sum += v[i]
			}
			scratch := slices.Clone(v)
			collect()
			took := timePer(1, func() { sort(v, scratch, cutOff) })
			for _, x := range v {
				sum -= x
			}
			verify("the same integers, sorted", sum == 0 && slices.IsSorted(v), true)
			return []float64{took}
		}}
	}
	return workload{
		name:      fmt.Sprint("forkjoin/sort/", cutOff),
		maxRounds: 3,
		figures:   []figure{timed(fmt.Sprint("Merge sort of 10,000,000 integers, cut-off ", cutOff), goroutinePerFork)},
		contenders: []contender{
			by(ours, func(v, scratch []int, cutOff int) {
				onForkJoin(func(w *forkjoin.Worker) []int {
					sortByJoin(w, v, scratch, cutOff)
					return v
				})
			}),
			by(goroutinePerFork, sortByGoroutines),
		},
	}
}

func sortByJoin(w *forkjoin.Worker, v, scratch []int, cutOff int) {
	if len(v) <= cutOff {
		sortSerially(v, scratch)
		return
	}
	mid := len(v) / 2
	forkjoin.Join(w,
		func(w *forkjoin.Worker) { sortByJoin(w, v[:mid], scratch[:mid], cutOff) },
		func(w *forkjoin.Worker) { sortByJoin(w, v[mid:], scratch[mid:], cutOff) })
	mergeHalves(v, scratch)
}

func sortByGoroutines(v, scratch []int, cutOff int) {
	if len(v) <= cutOff {
		sortSerially(v, scratch)
		return
	}
	mid := len(v) / 2
	var wg sync.WaitGroup
	wg.Add(1)
	go func() {
		sortByGoroutines(v[mid:], scratch[mid:], cutOff)
		wg.Done()
	}()
	sortByGoroutines(v[:mid], scratch[:mid], cutOff)
	wg.Wait()
	mergeHalves(v, scratch)
}

// sortSerially splits as the parallel sorts do, so a cut-off changes only how much is forked.
func sortSerially(v, scratch []int) {
	if len(v) <= 10 {
		slices.Sort(v)
		return
	}
	mid := len(v) / 2
	sortSerially(v[:mid], scratch[:mid])
	sortSerially(v[mid:], scratch[mid:])
	mergeHalves(v, scratch)
}

// mergeHalves merges the two sorted halves of v.
func mergeHalves(v, scratch []int) {
	left := scratch[:copy(scratch, v[:len(v)/2])]
	for out, right := 0, len(left); len(left) > 0; out++ {
		if right < len(v) && v[right] < left[0] {
			v[out] = v[right]
			right++
		} else {
			v[out], left = left[0], left[1:]
		}
	}
}
