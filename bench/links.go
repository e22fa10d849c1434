package main

import (
	"context"

	"github.com/executor/executor"
)

func init() {
	const note = "Time to submit and run each task, on 8 workers with an unbounded queue. All the tasks are submitted before the " +
		"first may start. In the chain each is the Then of the one before. In the tree each depends on two others, " +
		"and the leaves on one task that holds them back."
	register(suite{rank: 66, title: "Dependent tasks", note: note, workloads: []workload{
		links("links/chain", "chain", thenChain),
		links("links/tree", "tree", dependencyTree),
	}})
}

// A graph submits n tasks that all wait, directly or not, for first. The future that it returns counts them.
type graph func(p *executor.Pool, first *executor.Future[int], n int) *executor.Future[int]

func links(name, shape string, build graph) workload {
	run := func(s scale) []float64 {
		return growth([]int{1000, 10_000, 100_000, 1_000_000}, func(n int) float64 {
			return timeGraph(build, s.of(n), max(s.of(200_000)/s.of(n), 1))
		})
	}
	of := "A " + shape + " of "
	return workload{
		name:       name,
		maxRounds:  3,
		figures:    bySize("", "Growth from a "+shape+" of 1,000 to one of 1,000,000", of+"1,000", of+"10,000", of+"100,000", of+"1,000,000"),
		contenders: []contender{{name: ours, run: run}},
	}
}

func timeGraph(build graph, n, repeats int) float64 {
	ctx := context.Background()
	p := warmExecutor(serviceWorkers, executor.WithQueueCap(executor.Unbounded))
	defer p.Close()
	return timePer(n*repeats, func() {
		for range repeats {
			built := make(chan struct{})
			first := must(executor.Submit(ctx, p, func(context.Context) (int, error) { <-built; return 0, nil }))
			last := build(p, first, n)
			close(built)
			verify("tasks that ran in turn", must(last.Get(ctx)), n)
		}
	})
}

func thenChain(p *executor.Pool, first *executor.Future[int], n int) *executor.Future[int] {
	f := first
	for range n {
		f = must(executor.Then(context.Background(), p, f, func(_ context.Context, before int) (int, error) { return before + 1, nil }))
	}
	return f
}

func dependencyTree(p *executor.Pool, first *executor.Future[int], n int) *executor.Future[int] {
	if n == 0 {
		return first
	}
	left, right := dependencyTree(p, first, n/2), dependencyTree(p, first, (n-1)/2)
	return must(executor.Submit(context.Background(), p, func(ctx context.Context) (int, error) {
		verify("dependencies done", left.State() == executor.TaskDone && right.State() == executor.TaskDone, true)
		return must(left.Get(ctx)) + must(right.Get(ctx)) + 1, nil
	}, executor.DependsOn(left, right)))
}
