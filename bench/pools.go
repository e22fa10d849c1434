package main

import (
	"slices"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
	"github.com/bytedance/gopkg/util/gopool"
	"github.com/gammazero/workerpool"
	"github.com/panjf2000/ants/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

// A pool is any contender's way to run a func(). Every one pays for the same indirect call.
type pool struct {
	submit func(task func())
	stop   func()
}

// A poolKind builds one contender's pool.
type poolKind struct {
	name    string
	library bool
	open    func(workers int) pool
}

const (
	channel      = "channel"
	pondName     = "pond"
	errgroupName = "errgroup"

	// queueCap is the default capacity of our queue, and what a rival gets where it takes one.
	queueCap = 1024
)

var ourPool = poolKind{ours, false, func(n int) pool { return executorPool(must(executor.NewFixed(n))) }}

var rivalPools = []poolKind{
	{"ants", true, func(n int) pool {
		p := must(ants.NewPool(n))
		return pool{func(task func()) { check(p.Submit(task)) }, func() { check(p.ReleaseTimeout(time.Minute)) }}
	}},
	{pondName, true, func(n int) pool { return pondPool(pond.NewPool(n)) }},
	{"pond, bounded", true, func(n int) pool { return pondPool(pond.NewPool(n, pond.WithQueueSize(queueCap))) }},
	{"workerpool", true, func(n int) pool {
		p := workerpool.New(n)
		return pool{func(task func()) { p.Submit(task) }, p.StopWait}
	}},
	{"conc", true, func(n int) pool {
		p := concpool.New().WithMaxGoroutines(n)
		return pool{p.Go, p.Wait}
	}},
	{errgroupName, true, func(n int) pool {
		var g errgroup.Group
		g.SetLimit(n)
		return pool{func(task func()) { g.Go(func() error { task(); return nil }) }, func() { check(g.Wait()) }}
	}},
	{"gopool", true, func(n int) pool {
		p := gopool.NewPool("bench", int32(n), gopool.NewConfig())
		return pool{p.Go, func() {}} // its workers exit when the queue is empty
	}},
	{"go", false, func(int) pool { return pool{func(task func()) { go task() }, func() {}} }},
	{channel, false, func(n int) pool { return channelPool(n, queueCap) }},
}

var allPools = slices.Concat([]poolKind{ourPool}, rivalPools)

func executorPool(p *executor.Pool) pool {
	return pool{func(task func()) { check(p.Execute(task)) }, func() { check(p.Close()) }}
}

func pondPool(p pond.Pool) pool {
	return pool{func(task func()) { check(p.Go(task)) }, p.StopAndWait}
}

func channelPool(workers, capacity int) pool {
	tasks := make(chan func(), capacity)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for task := range tasks {
				task()
			}
		})
	}
	return pool{func(task func()) { tasks <- task }, func() { close(tasks); wg.Wait() }}
}

// hold occupies the given number of workers until release is called.
func (p pool) hold(workers int) (release func()) {
	started, ended, gate := newCountdown(workers), newCountdown(workers), make(chan struct{})
	for range workers {
		p.submit(func() {
			started.done()
			<-gate
			ended.done()
		})
	}
	started.wait()
	return func() {
		close(gate)
		ended.wait()
	}
}

// warm returns a pool all of whose workers have run at once, as in a service that has been up a while.
// So no contender is timed starting the workers that it keeps.
func (k poolKind) warm(workers int) pool {
	p := k.open(workers)
	p.hold(workers)()
	return p
}

// warmExecutor is warm, for a job that needs more of our pool than Execute.
func warmExecutor(workers int, opts ...executor.Option) *executor.Pool {
	p := must(executor.NewFixed(workers, opts...))
	executorPool(p).hold(workers)()
	return p
}

// onPools returns a contender for each kind of pool, all doing the same job.
func onPools(kinds []poolKind, job func(poolKind, scale) []float64) []contender {
	var contenders []contender
	for _, k := range kinds {
		contenders = append(contenders, contender{k.name, k.library, func(s scale) []float64 { return job(k, s) }})
	}
	return contenders
}
