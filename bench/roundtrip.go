package main

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
)

func init() {
	const note = "The mean time for one caller to submit an empty task and hear that it ran, first with nothing else " +
		"running and then beside 4 goroutines that compute without pause. Those get their share of the cores, so every " +
		"contender slows down; one that yields to them on each trip takes milliseconds. The baseline is the same in " +
		"every row: 8 workers ranging over a channel, and a reply on another."
	var idle, busy []workload
	for _, w := range []struct {
		name, label string
		open        func() roundTrip
	}{
		{"pool", "Execute", func() roundTrip { return replyTrip(ourPool.warm(serviceWorkers)) }},
		{"future", "Submit and Get", futureTrip},
		{"scheduled", "ScheduledPool", scheduledTrip},
		{"group", "a group of one", groupTrip},
		{"forkjoin", "forkjoin's Invoke", forkJoinTrip},
	} {
		idle = append(idle, roundTrips("idle/"+w.name, timed("Round trip: "+w.label, channel), 0, w.open))
		busy = append(busy, roundTrips("busy/"+w.name, timed("Round trip on busy cores: "+w.label, channel), 4, w.open))
	}
	busy[0].figures[0].headline = true
	register(suite{rank: 27, title: "Round trips on idle and busy cores", note: note, workloads: append(idle, busy...)})
}

// A roundTrip is a contender's way to run one task and wait for it.
type roundTrip struct{ once, stop func() }

func roundTrips(name string, f figure, computing int, open func() roundTrip) workload {
	by := func(name string, open func() roundTrip) contender {
		return contender{name: name, run: func(s scale) []float64 {
			trip := open()
			defer trip.stop()
			defer compute(computing)()
			// Each computing goroutine runs for 10 ms at a time, and a mean needs many such turns.
			length := time.Duration(1+computing) * 80 * time.Millisecond
			return []float64{timeFor(length/time.Duration(s), trip.once)}
		}}
	}
	return workload{name: name, figures: []figure{f}, contenders: []contender{
		by(ours, open),
		by(channel, func() roundTrip { return replyTrip(channelPool(serviceWorkers, queueCap)) }),
	}}
}

// compute starts n goroutines that never block or yield until stop is called.
func compute(n int) (stop func()) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			for !stopped.Load() {
				runtime.KeepAlive(churn(1000))
			}
		})
	}
	return func() {
		stopped.Store(true)
		wg.Wait()
	}
}

// timeFor calls f again and again for about d, at least once, and returns the nanoseconds for each call.
func timeFor(d time.Duration, f func()) float64 {
	var over atomic.Bool
	time.AfterFunc(d, func() { over.Store(true) })
	calls := 0
	total := timePer(1, func() {
		for ; calls == 0 || !over.Load(); calls++ {
			f()
		}
	})
	return total / float64(calls)
}

func replyTrip(p pool) roundTrip {
	reply := make(chan struct{}, 1)
	task := func() { reply <- struct{}{} }
	return roundTrip{func() { p.submit(task); <-reply }, p.stop}
}

func scheduledTrip() roundTrip {
	s := must(executor.NewScheduled(serviceWorkers))
	p := pool{func(task func()) { check(s.Execute(task)) }, func() { check(s.Close()) }}
	p.hold(serviceWorkers)()
	return replyTrip(p)
}

func futureTrip() roundTrip {
	ctx, p := context.Background(), warmExecutor(serviceWorkers)
	return roundTrip{
		func() { verify("result", must(must(executor.Submit(ctx, p, answer)).Get(ctx)), 1) },
		func() { check(p.Close()) },
	}
}

func groupTrip() roundTrip {
	ctx, p := context.Background(), warmExecutor(serviceWorkers)
	return roundTrip{
		func() {
			g := executor.NewGroup(ctx, p)
			check(g.Go(ctx, func(context.Context) error { return nil }))
			check(g.Wait())
		},
		func() { check(p.Close()) },
	}
}

func forkJoinTrip() roundTrip {
	ctx, p := context.Background(), must(forkjoin.New(runtime.GOMAXPROCS(0)))
	task := func(*forkjoin.Worker) (int, error) { return 1, nil }
	return roundTrip{
		func() { verify("result", must(forkjoin.Invoke(ctx, p, task)), 1) },
		func() { check(p.Close()) },
	}
}
