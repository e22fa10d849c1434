package executor_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestConstructorsHaveTheirStatedSizesAndStartNothing(t *testing.T) {
	procs := runtime.GOMAXPROCS(0)
	before := goleak.IgnoreCurrent()
	assert.Equal(t, executor.Stats{Core: procs, Max: procs, QueueCap: 1024}, BuildPool(t, executor.New).Stats())
	assert.Equal(t, executor.Stats{Core: 3, Max: 3, QueueCap: 1024}, FixedPool(t, 3).Stats())
	assert.Equal(t, executor.Stats{Core: 1, Max: 1, QueueCap: 1024}, BuildPool(t, executor.NewSingle).Stats())
	assert.Equal(t, executor.Stats{Max: 1<<29 - 1}, BuildPool(t, executor.NewCached).Stats())
	goleak.VerifyNone(t, before)
}

func TestEachWayToSubmitRunsTheTaskOnce(t *testing.T) {
	ForEachQueue(t, 8, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 2, queue)
		var ran Recorder[string]
		for range 2 { // on new workers, then on parked ones
			require.NoError(t, p.Execute(func() { ran.Add("Execute") }))
			require.NoError(t, p.TryExecute(func() { ran.Add("TryExecute") }))
			require.NoError(t, p.ExecuteContext(t.Context(), Adding(&ran, "ExecuteContext")))
			Accepted(t, p, Adding(&ran, "Submit"))
			synctest.Wait()
		}
		once := []string{"Execute", "TryExecute", "ExecuteContext", "Submit"}
		assert.ElementsMatch(t, slices.Repeat(once, 2), ran.All())
	})
}

func TestAdmissionFillsCoreThenTheQueueThenMaxThenRejects(t *testing.T) {
	ForEachQueue(t, 2, func(t *testing.T, queue executor.Option) {
		p := BuildPool(t, executor.New, executor.WithWorkers(2, 4), queue, executor.WithRejectPolicy(executor.Abort))
		var started Recorder[int]
		for i, want := range [][2]int{{1, 0}, {2, 0}, {2, 1}, {2, 2}, {3, 2}, {4, 2}} {
			require.NoError(t, p.Execute(func() {
				started.Add(i)
				<-t.Context().Done()
			}))
			synctest.Wait()
			s := p.Stats()
			assert.Equal(t, want, [2]int{s.Workers, s.Queued}, "workers and queued after task %d", i)
		}
		assert.Equal(t, []int{0, 1, 4, 5}, started.All(), "a new worker starts with the new task")
		assert.ErrorIs(t, p.ExecuteContext(t.Context(), Forbidden(t)), executor.ErrFull)
	})
}

func TestBelowCoreATaskStartsAWorkerEvenIfOneIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 3)
		for _, want := range []int{1, 2, 3, 3} {
			require.NoError(t, AwaitErr(Accepted(t, p, Noop)))
			assert.Equal(t, want, p.Stats().Workers)
		}
	})
}

func TestAQueuedTaskStartsAWorkerIfThereIsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := BuildPool(t, executor.New, executor.WithWorkers(0, 4))
		HoldWorkers(t, p, 1)
		f := Accepted(t, p, Noop)
		synctest.Wait()
		assert.Equal(t, 1, p.Stats().Workers)
		assert.Equal(t, executor.TaskQueued, f.State())
	})
}

func TestGrowFirstTriesAFreeWorkerThenANewOneThenTheQueue(t *testing.T) {
	ForEachQueue(t, executor.Unbounded, func(t *testing.T, queue executor.Option) {
		p := BuildPool(t, executor.New, executor.WithWorkers(1, 3), executor.WithGrowFirst(), queue)
		for range 5 {
			require.NoError(t, AwaitErr(Accepted(t, p, Noop)))
		}
		assert.Equal(t, 1, p.Stats().Largest)
		for range 5 {
			Accepted(t, p, CauseOfEnd)
		}
		synctest.Wait()
		s := p.Stats()
		assert.Equal(t, [3]int{3, 3, 2}, [3]int{s.Workers, s.Active, s.Queued})
	})
}

func TestABurstMayAddTheCapacityPlusTheFreeWorkers(t *testing.T) {
	for _, capacity := range []int{0, 1, 10} {
		t.Run(fmt.Sprint("capacity ", capacity), func(t *testing.T) {
			ForEachQueue(t, capacity, func(t *testing.T, queue executor.Option) {
				p := FixedPool(t, 4, queue)
				p.Prestart()
				for range 20 {
					gate, n := make(chan struct{}), 0
					for p.TryExecute(func() { <-gate }) == nil {
						n++
					}
					close(gate)
					require.Equal(t, capacity+4, n)
					require.NoError(t, p.AwaitIdle(t.Context()))
				}
			})
		})
	}
}

func TestAWorkerIsFreeBeforeItsTasksFutureResolves(t *testing.T) {
	single := FixedPool(t, 1, executor.WithQueue(executor.NewHandoffQueue()), executor.WithRejectPolicy(executor.Abort))
	cached := BuildPool(t, executor.NewCached)
	for range 1000 {
		require.NoError(t, AwaitErr(Accepted(t, single, Noop)))
		<-Accepted(t, cached, Noop).Done()
	}
	assert.Equal(t, 1, cached.Stats().Largest)
}

func TestACachedPoolGivesEachTaskAWorkerAndThenShrinksToNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := BuildPool(t, executor.NewCached)
		HoldWorkers(t, p, 50)()
		synctest.Wait()
		HoldWorkers(t, p, 50)()
		time.Sleep(time.Minute + 1)
		assert.Equal(t, executor.Stats{Max: executor.MaxWorkers, Largest: 50, Accepted: 100, Succeeded: 100}, p.Stats())
	})
}

func TestASinglePoolRunsTasksInOrder(t *testing.T) {
	p := BuildPool(t, executor.NewSingle, executor.WithQueueCap(3))
	var got, want []int // unguarded: the race detector checks that tasks do not overlap
	for i := range 2000 {
		want = append(want, i)
		require.NoError(t, p.Execute(func() { got = append(got, i) }))
	}
	require.NoError(t, p.Close())
	assert.Equal(t, want, got)
}

func TestAtMostMaxTasksRunWhenManySubmitToANewPool(t *testing.T) {
	for round := range 100 {
		limit := 1 + round%3
		p := BuildPool(t, executor.New, executor.WithWorkers(round%2, limit), executor.WithQueueCap(round%5))
		var running atomic.Int32
		var submitters sync.WaitGroup
		for range 16 {
			submitters.Go(func() {
				assert.NoError(t, p.Execute(func() {
					assert.LessOrEqual(t, int(running.Add(1)), limit)
					runtime.Gosched()
					running.Add(-1)
				}))
			})
		}
		submitters.Wait()
		require.NoError(t, p.Close())
		require.EqualValues(t, 16, p.Stats().Succeeded)
	}
}

func TestNoTaskWaitsWhileAWorkerIdles(t *testing.T) {
	ForEachQueue(t, 64, func(t *testing.T, queue executor.Option) {
		const workers = 8
		p := FixedPool(t, workers, queue)
		for round := range 100 {
			// Each task waits for all the others, so one lost wake-up is a deadlock.
			var met sync.WaitGroup
			met.Add(workers)
			for range workers {
				require.NoError(t, p.Execute(func() {
					met.Done()
					met.Wait()
				}))
			}
			require.NoError(t, p.AwaitIdle(t.Context()))
			if round%2 == 0 {
				synctest.Wait() // the next burst finds them parked, not searching
			}
		}
	})
}

// The race detector is what checks this one.
func TestSubmitHappensBeforeTheTaskAndItsEndBeforeItsFutureAndTermination(t *testing.T) {
	p := FixedPool(t, 4)
	n := 0
	increment := func(context.Context) error { n++; return nil }
	for range 200 {
		n++
		require.NoError(t, AwaitErr(Accepted(t, p, increment)))
		n++
		<-Accepted(t, p, increment).Done()
		require.NoError(t, p.Execute(func() { n++ }))
		require.NoError(t, p.AwaitIdle(t.Context()))
	}
	require.NoError(t, p.Execute(func() { n++ }))
	require.NoError(t, p.Close())
	assert.Equal(t, 1001, n)
}

func TestPoolsWorkInOneBubbleAfterAnotherAndOutside(t *testing.T) {
	use := func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueue(executor.NewLIFOQueue(1)), executor.WithCoreTimeout(true))
		for range 50 {
			require.NoError(t, p.Execute(runtime.Gosched))
			f := Accepted(t, p, Noop, executor.MaxWait(time.Hour), executor.Timeout(time.Hour))
			require.NoError(t, AwaitErr(f))
			<-f.Done()
			require.NoError(t, p.AwaitIdle(t.Context()))
		}
	}
	for range 2 {
		synctest.Test(t, use)
		use(t)
	}
}

func TestStatsCountEachOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(2), new(HandlerLog).Option())
		for _, fn := range []func(context.Context) error{
			Noop,
			func(context.Context) error { return ErrTask },
			func(context.Context) error { return context.Canceled }, // it ran, so it has failed
			func(context.Context) error { panic("boom") },
			func(context.Context) error { runtime.Goexit(); return nil },
		} {
			<-Accepted(t, p, fn).Done()
		}
		HoldWorkers(t, p, 1)
		Accepted(t, p, Noop).Cancel()
		Accepted(t, p, Noop)
		Accepted(t, p, Noop)
		Accepted(t, p, Noop, executor.OnFull(executor.Discard))
		require.ErrorIs(t, p.TryExecute(func() {}), executor.ErrFull)
		require.ErrorIs(t, p.Execute(nil), executor.ErrInvalid)
		GoCall(func() error { return p.Execute(func() {}) })
		assert.Equal(t, executor.Stats{
			Core: 1, Max: 1, Workers: 1, Active: 1, Largest: 1, Queued: 2, QueueCap: 2, Blocked: 1,
			Accepted: 10, Rejected: 1, Succeeded: 1, Failed: 2, Panicked: 2, Discarded: 1, Canceled: 1,
		}, p.Stats())
	})
}

func TestATaskIsCountedBeforeItsFutureResolves(t *testing.T) {
	p := FixedPool(t, 2)
	for i := range uint64(500) {
		require.NoError(t, AwaitErr(Accepted(t, p, Noop)))
		s := p.Stats()
		require.Equal(t, i+1, s.Succeeded)
		require.Zero(t, s.Active)
	}
}

func TestEveryEnumHasAString(t *testing.T) {
	assert.Equal(t, "Running Shutdown Stop Tidying Terminated State(5)", fmt.Sprint(executor.StateRunning,
		executor.StateShutdown, executor.StateStop, executor.StateTidying, executor.StateTerminated, executor.State(5)))
	assert.Equal(t, "Block Abort CallerRuns Discard DiscardOldest RejectPolicy(-1)", fmt.Sprint(executor.RejectPolicy(0),
		executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.RejectPolicy(-1)))
	assert.Equal(t, "Queued Running Done Dropped TaskState(4)", fmt.Sprint(executor.TaskQueued,
		executor.TaskRunning, executor.TaskDone, executor.TaskDropped, executor.TaskState(4)))
}
