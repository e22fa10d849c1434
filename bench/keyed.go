package main

import (
	"hash/maphash"
	"math/rand/v2"
	"time"

	"github.com/executor/executor"
)

const (
	sharded  = "sharded channels"
	keyCount = 10_000
)

func init() {
	const note = "10,000 keys in random order, on 8 workers or on 8 channels chosen by the key's hash. The first rows are " +
		"the time for each task. In the last, a task arrives every 10 µs, and one more key sleeps 5 ms in every 10 ms."
	even := func(name, label string, cost time.Duration) workload {
		return workload{
			name:       name,
			figures:    []figure{charted(label, sharded)},
			contenders: onKeyed(func(p keyedPool, s scale) []float64 { return evenKeys(p, s.of(200_000), burn(cost)) }),
		}
	}
	register(suite{rank: 55, title: "Order for each key", note: note, workloads: []workload{
		even("keyed/empty", "Keyed, empty tasks", 0),
		even("keyed/1us", "Keyed, 1 µs of CPU", time.Microsecond),
		{
			name: "keyed/slow",
			figures: []figure{
				timed("One slow key: the others' wait, p50", sharded),
				charted("One slow key: the others' wait, p99", sharded),
			},
			contenders: onKeyed(slowKey),
		},
	}})
}

// A keyedPool submits a task, which runs after the earlier tasks of its key.
type keyedPool func(key int, task func())

func onKeyed(job func(keyedPool, scale) []float64) []contender {
	return []contender{
		{name: ours, run: func(s scale) []float64 {
			p := warmExecutor(serviceWorkers)
			defer p.Close()
			return job(keyedOn(p), s)
		}},
		{name: sharded, run: func(s scale) []float64 {
			seed := maphash.MakeSeed()
			var shards [serviceWorkers]pool
			for i := range shards {
				shards[i] = channelPool(1, queueCap)
				defer shards[i].stop()
			}
			return job(func(key int, task func()) { shards[maphash.Comparable(seed, key)%serviceWorkers].submit(task) }, s)
		}},
	}
}

func keyedOn(p *executor.Pool) keyedPool {
	k := must(executor.NewKeyed[int](p, executor.Limits{Running: 1, Waiting: queueCap}))
	return func(key int, task func()) { check(k.For(key).Execute(task)) }
}

// randomKeys returns the same n keys every time.
func randomKeys(n int) []int {
	random := rand.New(rand.NewPCG(1, 1))
	keys := make([]int, n)
	for i := range keys {
		keys[i] = random.IntN(keyCount)
	}
	return keys
}

func evenKeys(submit keyedPool, n int, work func()) []float64 {
	keys := randomKeys(n)
	next := make([]int, keyCount) // for each key, one more than the last task that ran; guarded by the key's order
	return timeSubmits(n, func(left *countdown) func(int) {
		return func(i int) {
			key := keys[i]
			submit(key, func() {
				verify("tasks of a key in order", next[key] <= i, true)
				next[key] = i + 1
				work()
				left.done()
			})
		}
	})
}

func slowKey(submit keyedPool, s scale) []float64 {
	const slowEvery = 1000
	keys := randomKeys(s.of(20_000))
	waits := make([]time.Duration, len(keys))
	left := newCountdown(len(keys) + (len(keys)+slowEvery-1)/slowEvery)
	slow := left.after(func() { time.Sleep(5 * time.Millisecond) })
	timetable(len(keys), 10*time.Microsecond, func(i int, due time.Time) {
		if i%slowEvery == 0 {
			submit(keyCount, slow)
		}
		submit(keys[i], func() {
			waits[i] = time.Since(due)
			left.done()
		})
	})
	left.wait()
	return percentiles(waits, 50, 99)
}
