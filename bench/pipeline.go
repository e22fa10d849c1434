package main

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/destel/rill"

	"github.com/executor/executor/pipeline"
)

func init() {
	const note = "Time for each of 1,000,000 items that pass two ordered stages, with 100 ns of CPU in each, and are then " +
		"gathered in chunks of 100. Each stage has 8 workers and holds the window's number of items: for rill that is " +
		"OrderedMap with 8 goroutines and a Buffer for the rest. The channels handle no errors, panics or cancellation."
	register(suite{rank: 52, title: "Pipelines", note: note, workloads: []workload{
		timePipelines(serviceWorkers),
		timePipelines(wideWindow),
		{
			name:      "memory/pipeline",
			maxRounds: 1,
			figures: []figure{
				{label: "Pipeline's peak memory in 1,000,000 items", unit: inBytes},
				{label: "Pipeline's peak memory in 10,000,000 items", unit: inBytes},
			},
			contenders: []contender{{name: ours, run: pipelineMemory}},
		},
	}})
}

const (
	wideWindow = 128
	chunkSize  = 100
	chunkDelay = time.Second
)

// A pipelineFunc sends 0 to n-1 through step twice, and calls emit with chunks of the results, in order.
type pipelineFunc func(n, window int, step func(int) int, emit func([]int))

func timePipelines(window int) workload {
	timer := func(run pipelineFunc) func(scale) []float64 {
		return func(s scale) []float64 {
			n := s.of(1_000_000)
			return []float64{timePer(n, func() { checkPipeline(run, n, window, burn(smallTask), func(int) {}) })}
		}
	}
	return workload{
		name:    fmt.Sprint("pipeline/", window),
		figures: []figure{charted(fmt.Sprint("Pipeline, windows of ", window), channel)},
		contenders: []contender{
			{ours, false, timer(ourPipeline)},
			{"rill", true, timer(rillPipeline)},
			{channel, false, timer(channelPipeline)},
		},
	}
}

// checkPipeline verifies that each item passes both stages and keeps its place. It calls seen as each comes out.
func checkPipeline(run pipelineFunc, n, window int, work func(), seen func(i int)) {
	next := 0
	run(n, window, func(v int) int { work(); return v + 1 }, func(chunk []int) {
		for _, v := range chunk {
			verify("next item", v, next+2)
			seen(next)
			next++
		}
	})
	verify("items", next, n)
}

// pipelineMemory weighs the pipeline a hundred times from inside its loop, and returns the highest of
// the first ten readings and of all.
func pipelineMemory(s scale) []float64 {
	interval, before := s.of(100_000), liveBytes()
	readings := make([]float64, 0, 100)
	checkPipeline(ourPipeline, cap(readings)*interval, wideWindow, func() {}, func(i int) {
		if i%interval == 0 {
			readings = append(readings, liveBytes()-before)
		}
	})
	return []float64{slices.Max(readings[:10]), slices.Max(readings)}
}

func ourPipeline(n, window int, step func(int) int, emit func([]int)) {
	p := warmExecutor(2 * serviceWorkers)
	defer p.Close()
	fn := func(_ context.Context, v int) (int, error) { return step(v), nil }
	items := pipeline.From(upTo(n))
	for range 2 {
		items = pipeline.Map(items, p, window, fn)
	}
	for chunk, err := range pipeline.Chunk(items, chunkSize, chunkDelay)(context.Background()) {
		emit(must(chunk, err))
	}
}

func rillPipeline(n, window int, step func(int) int, emit func([]int)) {
	fn := func(v int) (int, error) { return step(v), nil }
	items := rill.FromSeq(upTo(n), nil)
	for range 2 {
		items = rill.OrderedMap(items, serviceWorkers, fn)
		if window > serviceWorkers {
			items = rill.Buffer(items, window-serviceWorkers)
		}
	}
	for chunk := range rill.Batch(items, chunkSize, chunkDelay) {
		emit(must(chunk.Value, chunk.Error))
	}
}

// channelPipeline passes on a channel for each item's result, in the order of the items.
func channelPipeline(n, window int, step func(int) int, emit func([]int)) {
	first := orderedStage(upTo(n), window, step)
	second := orderedStage(func(yield func(int) bool) {
		for result := range first {
			if !yield(<-result) {
				return
			}
		}
	}, window, step)

	items := make(chan int, chunkSize)
	go func() {
		defer close(items)
		for result := range second {
			items <- <-result
		}
	}()
	for v := range items {
		chunk, due := append(make([]int, 0, chunkSize), v), time.After(chunkDelay)
		for filling := true; filling && len(chunk) < chunkSize; {
			select {
			case v, filling = <-items:
				if filling {
					chunk = append(chunk, v)
				}
			case <-due:
				filling = false
			}
		}
		emit(chunk)
	}
}

func orderedStage(in iter.Seq[int], window int, step func(int) int) <-chan chan int {
	type job struct {
		v      int
		result chan int
	}
	jobs, results := make(chan job, window), make(chan chan int, window)
	for range serviceWorkers {
		go func() {
			for j := range jobs {
				j.result <- step(j.v)
			}
		}()
	}
	go func() {
		defer close(results)
		defer close(jobs)
		for v := range in {
			j := job{v, make(chan int, 1)}
			results <- j.result
			jobs <- j
		}
	}()
	return results
}
