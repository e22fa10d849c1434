package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/executor/executor"
)

const afterFunc = "time.AfterFunc"

func init() {
	const note = "A ScheduledPool of 2 workers. A pair is the time to arm a timer and to cancel it, when all are armed, due " +
		"in one to two minutes, and then all cancelled."
	register(suite{rank: 70, title: "Timers", note: note, workloads: []workload{
		{
			name:       "timer/pair",
			figures:    []figure{charted("Arm and cancel 1,000,000 timers", afterFunc)},
			contenders: onTimers(func(t timers, s scale) []float64 { return []float64{timePairs(t, s.of(1_000_000), 1)} }),
		},
		{
			name: "timer/spread",
			figures: []figure{
				charted("50,000 timers over 0.5 s: lateness, p50", afterFunc),
				charted("50,000 timers over 0.5 s: lateness, p99", afterFunc),
			},
			contenders: onTimers(func(t timers, s scale) []float64 {
				return lateness(t, s.of(50_000), 10*time.Microsecond)
			}),
		},
		{
			name: "timer/burst",
			figures: []figure{
				timed("200,000 timers at once: lateness, p50", afterFunc),
				charted("200,000 timers at once: lateness, p99", afterFunc),
			},
			contenders: onTimers(func(t timers, s scale) []float64 { return lateness(t, s.of(200_000), 0) }),
		},
		{
			name:      "timer/bytes",
			maxRounds: 3,
			figures: []figure{
				{label: "Memory for a pending timer", unit: inBytes, baseline: afterFunc},
				{label: "Memory for a cancelled timer", unit: inBytes, baseline: afterFunc, noRatio: true},
			},
			contenders: onTimers(timerBytes),
		},
	}})

	// This suite runs last: the runtime keeps its timer heap at full size for good.
	const pendingNote = "The same pair, from three rounds."
	register(suite{rank: 110, title: "Timers by number pending", note: pendingNote, workloads: []workload{
		{
			name:      "timer/pending",
			maxRounds: 3,
			figures: bySize(afterFunc, "Growth from 10,000 to 10,000,000 pending",
				"A pair, 10,000 pending", "A pair, 1,000,000 pending", "A pair, 10,000,000 pending"),
			contenders: onTimers(func(t timers, s scale) []float64 {
				return growth([]int{10_000, 1_000_000, 10_000_000}, func(n int) float64 {
					return timePairs(t, s.of(n), max(s.of(1_000_000)/s.of(n), 1))
				})
			}),
		},
	}})
}

// timers is a contender's way to run a task later.
type timers struct {
	// after runs task once, keeping no handle.
	after func(delay time.Duration, task func())
	// table returns room for the handles of n timers that never fire. Cancel forgets the handle.
	table func(n int) (arm func(i int, delay time.Duration), cancel func(i int) bool)
}

func onTimers(job func(timers, scale) []float64) []contender {
	return []contender{
		{name: ours, run: func(s scale) []float64 {
			ctx := context.Background()
			p := must(executor.NewScheduled(2))
			defer p.Close()
			return job(timers{
				after: func(delay time.Duration, task func()) {
					check(p.ExecuteAfter(ctx, delay, func(context.Context) error { task(); return nil }))
				},
				table: timerTable(func(delay time.Duration) *executor.ScheduledFuture[struct{}] {
					return must(p.Schedule(ctx, delay, func(context.Context) error { return nil }))
				}, (*executor.ScheduledFuture[struct{}]).Cancel),
			}, s)
		}},
		{name: afterFunc, run: func(s scale) []float64 {
			return job(timers{
				after: func(delay time.Duration, task func()) { time.AfterFunc(delay, task) },
				table: timerTable(func(delay time.Duration) *time.Timer { return time.AfterFunc(delay, func() {}) }, (*time.Timer).Stop),
			}, s)
		}},
	}
}

func timerTable[T any](arm func(time.Duration) *T, cancel func(*T) bool) func(int) (func(int, time.Duration), func(int) bool) {
	return func(n int) (func(int, time.Duration), func(int) bool) {
		handles := make([]*T, n)
		return func(i int, delay time.Duration) { handles[i] = arm(delay) },
			func(i int) bool {
				handle := handles[i]
				handles[i] = nil
				return cancel(handle)
			}
	}
}

// farTimers returns functions that arm n timers, due in one to two minutes, and that cancel them all.
func farTimers(t timers, n int) (armAll, cancelAll func()) {
	arm, cancel := t.table(n)
	random := rand.New(rand.NewPCG(1, 1))
	armAll = func() {
		for i := range n {
			arm(i, time.Minute+time.Duration(random.Int64N(int64(time.Minute))))
		}
	}
	cancelAll = func() {
		for i := range n {
			verify("timer cancelled", cancel(i), true)
		}
	}
	return armAll, cancelAll
}

func timePairs(t timers, n, repeats int) float64 {
	armAll, cancelAll := farTimers(t, n)
	return timePer(n*repeats, func() {
		for range repeats {
			armAll()
			cancelAll()
		}
	})
}

func timerBytes(t timers, s scale) []float64 {
	n := s.of(1_000_000)
	armAll, cancelAll := farTimers(t, n)
	before := liveBytes()
	armAll()
	pending := liveBytes()
	cancelAll()
	cancelled := liveBytes()
	runtime.KeepAlive(cancelAll) // the table of handles is in all three readings
	return []float64{(pending - before) / float64(n), (cancelled - before) / float64(n)}
}

// lateness arms n timers, due one interval apart, and returns the 50th and 99th percentiles of how late they ran.
func lateness(t timers, n int, interval time.Duration) []float64 {
	const timeToArm = 2 * time.Microsecond // ample, so that the first is due after the last is armed
	late, left := make([]time.Duration, n), newCountdown(n)
	first := time.Now().Add(time.Duration(n) * timeToArm)
	for i := range n {
		due := first.Add(time.Duration(i) * interval)
		t.after(time.Until(due), func() {
			late[i] = time.Since(due)
			left.done()
		})
	}
	left.wait()
	return percentiles(late, 50, 99)
}
