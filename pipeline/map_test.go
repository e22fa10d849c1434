package pipeline_test

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/pipeline"
)

func TestMapYieldsResultsAndErrorsInTheOrderOfTheInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := timeline(t.Context(), pipeline.Map(script(2, 5, errBad, 1, 7, hour), FixedPool(t, 8), 8, sleepSeconds))
		assert.Equal(t, []string{"2 at 2s", "5 at 5s", "bad at 5s", "1 at 5s", "7 at 7s"}, got)
	})
}

func TestMapUnorderedYieldsResultsAsTheyComeAndAnInputsErrorAfterAllEarlierItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := timeline(t.Context(), pipeline.MapUnordered(script(5, 2, errBad, 1, 7, hour), FixedPool(t, 8), 8, sleepSeconds))
		assert.Equal(t, []string{"1 at 1s", "2 at 2s", "5 at 5s", "bad at 5s", "7 at 7s"}, got)
	})
}

func TestASlowItemTakesOnlyOnePlaceInAnUnorderedWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := timeline(t.Context(), pipeline.MapUnordered(values(60, 1, 2, 3), FixedPool(t, 8), 2, sleepSeconds))
		assert.Equal(t, []string{"1 at 1s", "2 at 3s", "3 at 6s", "60 at 1m0s"}, got)
	})
}

// failOddly fails in another way for each of 2 to 5.
func failOddly(ctx context.Context, n int) (int, error) {
	switch n {
	case 2:
		return 0, errBad
	case 3:
		explode()
	case 4:
		runtime.Goexit()
	case 5:
		return 0, sleep(ctx, hour)
	}
	return n, nil
}

func TestATasksFailureIsYieldedInItsPlaceAndPassesLaterStages(t *testing.T) {
	captureLog(t)
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 2)
		first := mapStage(values(1, 2, 3, 4, 5, 6), p, 1, failOddly, executor.Timeout(second))
		assert.Equal(t, []string{
			"1 at 0s", "bad at 0s", "executor: panic: boom at 0s", executor.ErrGoexit.Error() + " at 0s", "context deadline exceeded at 1s", "6 at 1s",
		}, timeline(t.Context(), pipeline.Map(first, p, 1, func(ctx context.Context, n int) (int, error) {
			assert.NotZero(t, n, "an error was given to a later stage's function")
			return n, nil
		})))
	})
}

func TestAStalledLoopStopsTheSourceAtTheWindowAndHoldsNoWorker(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		source, produced := endless()
		for n, err := range mapStage(mapStage(source, p, 3, identity), p, 5, identity)(t.Context()) {
			assert.NoError(t, err)
			time.Sleep(hour)
			assert.EqualValues(t, n+3+5, produced.Load())
			assert.Zero(t, p.Stats().Active)
			if n == 20 {
				break
			}
		}
	})
}

func TestStagesWithWindowsOfOneStillWorkSideBySide(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 2)
		got := timeline(t.Context(), mapStage(mapStage(values(1, 1, 1), p, 1, sleepSeconds), p, 1, sleepSeconds))
		assert.Equal(t, []string{"1 at 2s", "1 at 3s", "1 at 4s"}, got)
	})
}

func TestAnUnboundedWindowCostsOnlyWhatItHolds(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		got := timeline(t.Context(), mapStage(values(1, 2), FixedPool(t, 2), executor.Unbounded, sleepSeconds))
		assert.Equal(t, []string{"1 at 1s", "2 at 2s"}, got)
	})
}

func TestAStageWaitsForRoomWhateverThePolicy(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		for _, policy := range []executor.RejectPolicy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest} {
			p := FixedPool(t, 1, executor.WithQueueCap(1), executor.WithRejectPolicy(policy))
			got := timeline(t.Context(), mapStage(values(1, 2, 3, 4), p, 8, sleepSeconds, executor.OnFull(policy)))
			assert.Equal(t, []string{"1 at 1s", "2 at 3s", "3 at 6s", "4 at 10s"}, got, "under %v", policy)
		}
	})
}

func TestABulkheadLimitsAStageWithAWiderWindow(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		bulkhead, err := executor.NewLimited(FixedPool(t, 8, executor.WithRejectPolicy(executor.Abort)), executor.Limits{Running: 2})
		require.NoError(t, err)
		got := timeline(t.Context(), mapStage(values(1, 1, 1, 1, 1), bulkhead, 8, sleepSeconds))
		assert.Equal(t, []string{"1 at 1s", "1 at 1s", "1 at 2s", "1 at 2s", "1 at 3s"}, got)
	})
}

func TestAStageRunsOnAScheduledPool(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		s, err := executor.NewScheduled(1, executor.WithQueueCap(1))
		require.NoError(t, err)
		defer s.Close()
		got := timeline(t.Context(), mapStage(values(1, 2, 3, 4), s, 8, sleepSeconds))
		assert.Equal(t, []string{"1 at 1s", "2 at 3s", "3 at 6s", "4 at 10s"}, got)
	})
}

func TestEachTaskGetsTheOptionsAndTheValuesOfTheLoopsContext(t *testing.T) {
	type key struct{}
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		var done atomic.Int32
		opts := []executor.TaskOption{executor.OnDone(func(error) { done.Add(1) })}
		s := mapStage(values(1, 2), FixedPool(t, 1), 2, func(ctx context.Context, n int) (int, error) {
			return n * ctx.Value(key{}).(int), nil
		}, opts...)
		opts[0] = nil // the stage has its own copy
		got, _ := collect(context.WithValue(t.Context(), key{}, 10), s)
		assert.Equal(t, []int{10, 20}, got)
		assert.EqualValues(t, 2, done.Load())
	})
}

func TestARefusalStopsTheSourceAtOnceAndIsYieldedAfterTheTasksInFlight(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p, start := FixedPool(t, 2), time.Now()
		source := func(ctx context.Context) iter.Seq2[int, error] {
			return func(yield func(int, error) bool) {
				script(1, 2, p.Shutdown, 3, 4)(ctx)(yield)
				<-ctx.Done() // as one would that waits for a goroutine of its own
				assert.Zero(t, time.Since(start))
			}
		}
		got, err := endsWithOneError(t, t.Context(), mapStage(source, p, 8, sleepSeconds))
		assert.Equal(t, []int{1, 2}, got)
		assert.Equal(t, executor.ErrShutdown, err)
	})
}

func TestShutdownNowMidwayAccountsForEachItemAndEndsWithTheRefusal(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		p := FixedPool(t, 1)
		handedBack := make(chan []executor.Task, 1)
		time.AfterFunc(2*second, func() { handedBack <- p.ShutdownNow() })
		source, produced := endless()
		var lastStarted atomic.Int64
		got, errs := collect(t.Context(), mapStage(source, p, 3, func(ctx context.Context, n int) (int, error) {
			lastStarted.Store(int64(n))
			if n > 2 {
				return n, nil
			}
			return sleepSeconds(ctx, n)
		}))
		assert.Equal(t, []int{1}, got)
		require.Len(t, errs, 4, "one cancelled, two handed back and one refused")
		assert.Contains(t, errs[:3], context.Canceled)
		assert.Equal(t, executor.ErrShutdown, errs[3])
		assert.EqualValues(t, 5, produced.Load())

		tasks := <-handedBack
		require.Len(t, tasks, 2)
		for i, task := range tasks {
			require.NoError(t, task.Run(t.Context()))
			assert.EqualValues(t, 3+i, lastStarted.Load(), "a task that was handed back still has its item")
		}
	})
}

func TestHoweverTheLoopEndsTheTasksAreCancelledAndOutlasted(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		forEachWayOut(t, func(leave func(intSource)) {
			p, start := FixedPool(t, 2), time.Now()
			slowToStop := func(ctx context.Context, n int) (int, error) {
				if n > 1 {
					<-ctx.Done()
					time.Sleep(second)
				}
				return n, nil
			}
			source, _ := endless()
			leave(mapStage(source, p, 5, slowToStop))
			assert.Equal(t, second, time.Since(start))
			stats := p.Stats()
			assert.Zero(t, stats.Active+stats.Queued)
			assert.EqualValues(t, 3, stats.Canceled)
		})
	})
}

func TestTheContextsEndIsYieldedInPlaceOfTheErrorsOfTheTasksThatItCancels(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*second)
		defer cancel()
		got := timeline(ctx, mapStage(values(1, 5, 6, 7, 8, 9), FixedPool(t, 2, executor.WithQueueCap(1)), 8, sleepSeconds))
		assert.Equal(t, []string{"1 at 1s", "context deadline exceeded at 2s"}, got)
	})
}

func TestAFailureThatWasReadyWhenTheContextEndedIsYieldedAndTheCauseOfTheEndIsNot(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		var errs []error
		for _, err := range mapStage(values(1, 2, 3), FixedPool(t, 1), 4, func(ctx context.Context, n int) (int, error) {
			if n == 3 {
				return 0, CauseOfEnd(ctx)
			}
			return failOddly(ctx, n)
		})(ctx) {
			synctest.Wait()
			cancel(errors.New("the cause"))
			synctest.Wait()
			errs = append(errs, err)
		}
		assert.Equal(t, []error{nil, errBad, context.Canceled}, errs)
	})
}

// assertDetachedTasksFinish leaves a loop with Detached tasks queued on p, which has one worker.
func assertDetachedTasksFinish(t *testing.T, ctx context.Context, mapStage mapFunc, p *executor.Pool) {
	start := time.Now()
	for _, err := range mapStage(values(1, 2, 3), p, 3, sleepSeconds, executor.Detached())(ctx) {
		assert.NoError(t, err)
		break
	}
	assert.Equal(t, 6*second, time.Since(start))
}

func TestDetachedTasksAreOutlastedAndNotCancelled(t *testing.T) {
	forBothMaps(t, func(t *testing.T, mapStage mapFunc) {
		assertDetachedTasksFinish(t, t.Context(), mapStage, FixedPool(t, 1))
	})
}

func TestAYieldedResultCanBeCollectedWhileAnEarlierItemIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type block [1 << 10]byte
		source, _ := endless()
		var results []weak.Pointer[block]
		for b, err := range pipeline.MapUnordered(source, FixedPool(t, 2), 4, func(ctx context.Context, n int) (*block, error) {
			if n == 1 {
				<-ctx.Done()
			}
			return new(block), nil
		})(t.Context()) {
			require.NoError(t, err)
			if results = append(results, weak.Make(b)); len(results) == 100 {
				runtime.GC()
				kept := slices.DeleteFunc(results, func(b weak.Pointer[block]) bool { return b.Value() == nil })
				assert.Less(t, len(kept), 10)
				break
			}
		}
	})
}
