package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

// A countdown tells when a known number of tasks have run, for one atomic add in each.
type countdown struct {
	_    cpu.CacheLinePad
	left atomic.Int64
	_    cpu.CacheLinePad
	zero chan struct{} // closed by the last task
}

func newCountdown(n int) *countdown {
	c := &countdown{zero: make(chan struct{})}
	c.left.Store(int64(n))
	return c
}

func (c *countdown) done() {
	if c.left.Add(-1) == 0 {
		close(c.zero)
	}
}

// after returns a task that runs body and counts itself. A nil body gives the empty task.
func (c *countdown) after(body func()) func() {
	if body == nil {
		return c.done
	}
	return func() {
		body()
		c.done()
	}
}

// wait returns once every task has run. It panics if tasks were lost or have run twice.
func (c *countdown) wait() {
	select {
	case <-c.zero:
		c.verify()
	case <-time.After(time.Minute):
		panic(fmt.Sprintf("%d tasks have not run after a minute", c.left.Load()))
	}
}

func (c *countdown) verify() { verify("tasks left to run", c.left.Load(), 0) }

// burn returns a task that computes for about d. It does a fixed amount of work and reads no clock.
func burn(d time.Duration) func() {
	steps := int(float64(d) / nanosPerStep())
	return func() { runtime.KeepAlive(churn(steps)) }
}

// nanosPerStep is measured once, so that every contender does the same work.
var nanosPerStep = sync.OnceValue(func() float64 {
	const steps = 100_000
	times := make([]float64, 101)
	for i := range times {
		times[i] = timePer(steps, func() { runtime.KeepAlive(churn(steps)) })
	}
	return median(times)
})

// churn takes the given number of steps, each of which depends on the last.
//
//go:noinline
func churn(steps int) uint64 {
	x := uint64(steps)
	for range steps {
		x = (x ^ x>>29) * 0x9e3779b97f4a7c15
	}
	return x
}

// useStack needs a frame of 16 KiB.
//
//go:noinline
func useStack(i int) byte {
	var frame [16 << 10]byte
	frame[i] = 1
	return frame[i/2]
}

// split runs f on the given number of goroutines, which share n jobs between them, and waits for all.
func split(n, goroutines int, f func(share int)) {
	var wg sync.WaitGroup
	for i := range goroutines {
		wg.Go(func() { f((n + i) / goroutines) })
	}
	wg.Wait()
}
