package pipeline_test

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/pipeline"
)

// inTask runs body as a task on e, and waits for it.
func inTask(t *testing.T, e executor.Executor, body func(context.Context)) {
	f, err := e.Submit(t.Context(), func(ctx context.Context) error { body(ctx); return nil })
	require.NoError(t, err)
	_, err = f.Get(t.Context())
	require.NoError(t, err)
}

// upTo returns 1 to n.
func upTo(n int) (items []int) {
	for i := range n {
		items = append(items, i+1)
	}
	return items
}

func TestThreeStagesShareOneWorkerFromInsideItsTask(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1, executor.WithQueueCap(0))
		var running atomic.Int32
		addOne := func(_ context.Context, n int) (int, error) {
			assert.EqualValues(t, 1, running.Add(1), "tasks at once on one worker")
			defer running.Add(-1)
			time.Sleep(second)
			return n + 1, nil
		}
		inTask(t, p, func(ctx context.Context) {
			start := time.Now()
			first := flatten(pipeline.Chunk(mapStage(values(upTo(100)...), p, 4, addOne), 3, hour))
			got, errs := collect(ctx, mapStage(mapStage(first, p, 1, addOne), p, 16, addOne))
			assert.Empty(t, errs)
			assert.ElementsMatch(t, upTo(103)[3:], got)
			assert.Equal(t, 300*second, time.Since(start), "the worker is never idle")
		})
	})
}

func TestStagesInsideATaskYieldAReadyResultWhileTheInputIsQuiet(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		s := script(1, hour, 2, hour, errBad, hour)
		for range 3 {
			s = mapStage(s, p, 4, sleepSeconds)
		}
		inTask(t, p, func(ctx context.Context) {
			assert.Equal(t, []string{"1 at 3s", "2 at 1h0m6s", "bad at 2h0m0s"}, timeline(ctx, s))
		})
	})
}

func TestAReadyResultIsYieldedWhileTheLentWorkerRunsASlowItem(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		inTask(t, p, func(ctx context.Context) {
			assert.Equal(t, []string{"1 at 1s", "59 at 1m0s"}, timeline(ctx, mapStage(values(1, 59), p, 2, sleepSeconds)))
		})
	})
}

func TestAStageInsideATaskUsesItsWorkerWhileAnotherRunsTheOldestItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 2)
		inTask(t, p, func(ctx context.Context) {
			got := timeline(ctx, pipeline.MapUnordered(values(60, 1, 2), p, 4, sleepSeconds))
			assert.Equal(t, []string{"1 at 1s", "2 at 3s", "60 at 1m0s"}, got)
		})
	})
}

func TestAStageInsideATaskKeepsTheOrderOfASinglePoolAndOfAKey(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		single, err := executor.NewSingle()
		require.NoError(t, err)
		defer single.Close()
		keys, err := executor.NewKeyed[string](FixedPool(t, 4), executor.Limits{Running: 1})
		require.NoError(t, err)

		for _, e := range []executor.Executor{single, keys.For("a")} {
			var started []int
			inTask(t, e, func(ctx context.Context) {
				collect(ctx, mapStage(values(upTo(200)...), e, 16, func(_ context.Context, n int) (int, error) {
					started = append(started, n)
					time.Sleep(second)
					return n, nil
				}))
			})
			assert.Equal(t, upTo(200), started)
		}
	})
}

func TestATasksFailureOnALentWorkerEndsNeitherTheStageNorTheLoop(t *testing.T) {
	captureLog(t)
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		inTask(t, p, func(ctx context.Context) {
			got, errs := collect(ctx, mapStage(values(1, 2, 3, 4, 6), p, 8, failOddly))
			assert.ElementsMatch(t, []int{1, 6}, got)
			assert.Len(t, errs, 3)
			assert.Contains(t, errs, executor.ErrGoexit)
		})
	})
}

func TestTheSourceTheTasksAndTheLoopMayAllWaitForTheOneWorker(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		sumUpTo := func(ctx context.Context, n int) (sum int, _ error) {
			for v, err := range mapStage(values(upTo(n)...), p, 2, identity)(ctx) {
				assert.NoError(t, err)
				sum += v
			}
			return sum, nil
		}
		source := func(ctx context.Context) iter.Seq2[int, error] {
			return executor.Map(ctx, p, slices.Values(upTo(3)), identity)
		}
		inTask(t, p, func(ctx context.Context) {
			var got []int
			for n, err := range mapStage(source, p, 2, sumUpTo)(ctx) {
				assert.NoError(t, err)
				sum, _ := sumUpTo(ctx, n)
				got = append(got, sum)
			}
			assert.ElementsMatch(t, []int{1, 6, 21}, got)
		})
	})
}

func TestALoopInsideATaskCancelsAndOutlastsTheTaskOnItsWorker(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		inTask(t, p, func(ctx context.Context) {
			start := time.Now()
			for _, err := range mapStage(values(1, 60, 60, 60), p, 4, sleepSeconds)(ctx) {
				assert.NoError(t, err)
				synctest.Wait()
				break
			}
			assert.Equal(t, second, time.Since(start))
			stats := p.Stats()
			assert.Equal(t, 1, stats.Active+stats.Queued, "only this task is left")

			assertDetachedTasksFinish(t, ctx, mapStage, p)
		})
	})
}

func TestAPipelineInsideATaskFinishesWhileThePoolDrains(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		inTask(t, p, func(ctx context.Context) {
			got := timeline(ctx, mapStage(script(1, p.Shutdown, hour, 2), p, 4, sleepSeconds))
			assert.Equal(t, []string{"1 at 1s", "2 at 1h0m2s"}, got)
		})
	})
}

func TestShutdownNowEndsAPipelineInsideATaskThoughItsInputIsQuiet(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		time.AfterFunc(10*second, func() { p.ShutdownNow() })
		inTask(t, p, func(ctx context.Context) {
			got := timeline(ctx, mapStage(script(1, hour), p, 4, sleepSeconds))
			assert.Equal(t, []string{"1 at 1s", "context canceled at 10s"}, got)
		})
	})
}
