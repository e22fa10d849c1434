package main

import (
	"context"
	"iter"
	"time"

	"github.com/alitto/pond/v2"
	concpool "github.com/sourcegraph/conc/pool"
	"github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

func init() {
	const note = "Time for each of 100,000 tasks of 100 ns of CPU, 8 at a time. Every group cancels on its first error. " +
		"With MaxInFlight(8) our group queues nothing ahead, like errgroup and conc; pond's queues everything."
	register(suite{rank: 50, title: "Groups and streams", note: note, workloads: []workload{
		groups("group/pool", "Group on NewFixed(8)"),
		groups("group/limit", "Group with MaxInFlight(8)", executor.MaxInFlight(serviceWorkers)),
		orderedMap(),
	}})
}

const (
	batchTasks = 100_000
	smallTask  = 100 * time.Nanosecond
)

func groups(name, label string, opts ...executor.BatchOption) workload {
	ctx := context.Background()
	return workload{
		name:    name,
		figures: []figure{charted(label, errgroupName)},
		contenders: []contender{
			{ours, false, func(s scale) []float64 {
				p := warmExecutor(serviceWorkers)
				defer p.Close()
				return timeGroup(s, func(n int, work func()) error {
					g := executor.NewGroup(ctx, p, opts...)
					task := func(context.Context) error { work(); return nil }
					for range n {
						check(g.Go(ctx, task))
					}
					return g.Wait()
				})
			}},
			{errgroupName, true, func(s scale) []float64 {
				return timeGroup(s, func(n int, work func()) error {
					g, _ := errgroup.WithContext(ctx)
					g.SetLimit(serviceWorkers)
					task := func() error { work(); return nil }
					for range n {
						g.Go(task)
					}
					return g.Wait()
				})
			}},
			{"conc", true, func(s scale) []float64 {
				return timeGroup(s, func(n int, work func()) error {
					g := concpool.New().WithMaxGoroutines(serviceWorkers).WithContext(ctx).WithCancelOnError()
					task := func(context.Context) error { work(); return nil }
					for range n {
						g.Go(task)
					}
					return g.Wait()
				})
			}},
			{pondName, true, func(s scale) []float64 {
				p := pond.NewPool(serviceWorkers)
				defer p.StopAndWait()
				return timeGroup(s, func(n int, work func()) error {
					g := p.NewGroupContext(ctx)
					task := func() error { work(); return nil }
					for range n {
						g.SubmitErr(task)
					}
					return g.Wait()
				})
			}},
		},
	}
}

// timeGroup times a group that runs work n times and waits.
func timeGroup(s scale, group func(n int, work func()) error) []float64 {
	n := s.of(batchTasks)
	left := newCountdown(n)
	work := left.after(burn(smallTask))
	defer left.verify()
	return []float64{timePer(n, func() { check(group(n, work)) })}
}

func orderedMap() workload {
	return workload{
		name:    "map/ordered",
		figures: []figure{charted("Ordered Map", "")},
		contenders: []contender{
			{ours, false, func(s scale) []float64 {
				p := warmExecutor(serviceWorkers)
				defer p.Close()
				return timeStream(s, func(n int, work func(), emit func(int)) { mapInOrder(p, n, work, emit) })
			}},
			{"conc", true, func(s scale) []float64 {
				return timeStream(s, func(n int, work func(), emit func(int)) {
					st := stream.New().WithMaxGoroutines(serviceWorkers)
					for i := range n {
						st.Go(func() stream.Callback {
							work()
							return func() { emit(i) }
						})
					}
					st.Wait()
				})
			}},
		},
	}
}

// timeStream times a stream that runs work for each of 0 to n-1 and emits them in order.
func timeStream(s scale, mapAll func(n int, work func(), emit func(int))) []float64 {
	n, next, work := s.of(batchTasks), 0, burn(smallTask)
	each := timePer(n, func() {
		mapAll(n, work, func(i int) {
			verify("next item", i, next)
			next++
		})
	})
	verify("items", next, n)
	return []float64{each}
}

func mapInOrder(p *executor.Pool, n int, work func(), emit func(int)) {
	task := func(_ context.Context, i int) (int, error) { work(); return i, nil }
	for i, err := range executor.Map(context.Background(), p, upTo(n), task) {
		check(err)
		emit(i)
	}
}

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}
