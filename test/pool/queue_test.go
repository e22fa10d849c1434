package pool_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
)

func TestEachQueueRunsAndHandsBackTasksInItsOrder(t *testing.T) {
	priorities := []int{0, math.MinInt, 5, math.MaxInt, 5, -1, 0, 5}
	const canceled = 4
	for name, want := range map[string][]int{
		"FIFO":     {0, 1, 2, 3, 5, 6, 7},
		"LIFO":     {7, 6, 5, 3, 2, 1, 0},
		"priority": {3, 2, 7, 0, 6, 5, 1},
		"custom":   {0, 1, 2, 3, 5, 6, 7},
	} {
		for _, handBack := range []bool{false, true} {
			InBubble(t, fmt.Sprint(name, " handBack=", handBack), func(t *testing.T) {
				p := FixedPool(t, 1, executor.WithQueue(QueueMakers[name](len(priorities))))
				release := HoldWorkers(t, p, 1)
				var ran Recorder[int]
				var futures []*executor.Future[struct{}]
				for i, priority := range priorities {
					futures = append(futures, Accepted(t, p, Adding(&ran, i), executor.Priority(priority)))
				}
				require.True(t, futures[canceled].Cancel())
				if handBack {
					for _, task := range p.ShutdownNow() {
						require.NoError(t, task.Run(t.Context()))
					}
				}
				release()
				require.NoError(t, p.Close())
				assert.Equal(t, want, ran.All())
			})
		}
	}
}

func TestAHandoffQueueAcceptsOnlyWhatAFreeWorkerTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueue(executor.NewHandoffQueue()))
		release := HoldWorkers(t, p, 1)
		assert.ErrorIs(t, p.TryExecute(func() {}), executor.ErrFull)
		blocked := GoCall(func() error { return p.Execute(func() {}) })
		assert.Empty(t, blocked)
		release()
		assert.NoError(t, <-blocked)
	})
}

func TestAnUnboundedQueueNeverFills(t *testing.T) {
	ForEachQueue(t, executor.Unbounded, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 2, queue)
		p.Prestart() // free workers add to a capacity that is already the largest int
		HoldWorkers(t, p, 2)
		for range 3000 {
			require.NoError(t, p.TryExecute(func() {}))
		}
		assert.Equal(t, 3000, p.Stats().Queued)
	})
}

func TestGrowingTheQueueAdmitsWaitersAndShrinkingDropsNothing(t *testing.T) {
	ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 1, queue)
		release := HoldWorkers(t, p, 1)
		for range 4 {
			GoCall(func() error { return p.Execute(func() {}) })
		}
		require.NoError(t, p.Reconfigure(executor.WithQueueCap(3)))
		s := p.Stats()
		assert.Equal(t, [3]int{3, 3, 1}, [3]int{s.QueueCap, s.Queued, s.Blocked})

		require.NoError(t, p.Reconfigure(executor.WithQueueCap(100)))
		require.NoError(t, p.Reconfigure(executor.WithQueueCap(0)))
		assert.ErrorIs(t, p.TryExecute(func() {}), executor.ErrFull)
		assert.Equal(t, 4, p.Stats().Queued)
		release()
		require.NoError(t, p.Close())
		assert.EqualValues(t, 5, p.Stats().Succeeded)
	})
}

func TestAQueuedTaskThatIsGivenUpResolvesAndFreesItsSlotWithoutAWorker(t *testing.T) {
	for name, c := range map[string]struct {
		giveUp func(*executor.Future[struct{}], context.CancelCauseFunc)
		opts   []executor.TaskOption
		reason []error
	}{
		"Cancel": {
			giveUp: func(f *executor.Future[struct{}], _ context.CancelCauseFunc) { f.Cancel() },
			reason: []error{context.Canceled},
		},
		"cause": {
			giveUp: func(_ *executor.Future[struct{}], cancel context.CancelCauseFunc) { cancel(ErrTask) },
			reason: []error{context.Canceled, ErrTask},
		},
		"deadline": {
			giveUp: func(*executor.Future[struct{}], context.CancelCauseFunc) { time.Sleep(time.Hour) },
			reason: []error{context.DeadlineExceeded},
		},
		"MaxWait": {
			giveUp: func(*executor.Future[struct{}], context.CancelCauseFunc) { time.Sleep(time.Second) },
			opts:   []executor.TaskOption{executor.MaxWait(time.Second)},
			reason: []error{executor.ErrFull},
		},
	} {
		t.Run(name, func(t *testing.T) {
			ForEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
				p := FixedPool(t, 1, queue)
				HoldWorkers(t, p, 1)
				ctx, stop := context.WithTimeout(t.Context(), time.Hour)
				defer stop()
				ctx, cancel := context.WithCancelCause(ctx)
				defer cancel(nil)
				f, err := p.Submit(ctx, Forbidden(t), c.opts...)
				require.NoError(t, err)
				next := GoCall(func() error { return p.Execute(func() {}) })
				require.Empty(t, next)

				c.giveUp(f, cancel)
				synctest.Wait()
				for _, reason := range c.reason {
					AssertDropped(t, f, reason)
				}
				assert.NoError(t, <-next)
				assert.EqualValues(t, 1, p.Stats().Canceled)
			})
		})
	}
}

func TestCancellingMostOfALongQueueKeepsTheRestInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(seeded.Seed(t), 0))
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(executor.Unbounded))
		release := HoldWorkers(t, p, 1)
		var ran Recorder[int]
		var want []int
		var doomed []*executor.Future[struct{}]
		for i := range 2000 {
			if random.IntN(10) > 0 {
				doomed = append(doomed, Accepted(t, p, Forbidden(t)))
				continue
			}
			want = append(want, i)
			require.NoError(t, p.Execute(func() { ran.Add(i) }))
		}
		for _, i := range random.Perm(len(doomed)) {
			require.True(t, doomed[i].Cancel())
		}
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, want, ran.All())
	})
}

func TestAFaultyOrderIsReportedOnceAndLosesNoTask(t *testing.T) {
	other := new(SliceOrder)
	otherPool := FixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(1, other)))
	HoldWorkers(t, otherPool, 1)
	Accepted(t, otherPool, Noop)

	boom := func(executor.Task) { panic(ErrTask) }
	for name, c := range map[string]struct {
		order *FaultyOrder
		want  error
	}{
		"Push panics":                   {&FaultyOrder{OnPush: boom}, ErrTask},
		"Remove panics":                 {&FaultyOrder{OnRemove: boom}, ErrTask},
		"Pop panics":                    {&FaultyOrder{OnPop: func(*SliceOrder) executor.Task { panic(ErrTask) }}, ErrTask},
		"Pop gives the zero Task":       {&FaultyOrder{OnPop: func(*SliceOrder) executor.Task { return executor.Task{} }}, executor.ErrInvalid},
		"Pop gives one task twice":      {&FaultyOrder{OnPop: func(o *SliceOrder) executor.Task { return o.Tasks[0] }}, executor.ErrInvalid},
		"Pop gives another pool's task": {&FaultyOrder{OnPop: func(*SliceOrder) executor.Task { return other.Tasks[0] }}, executor.ErrInvalid},
	} {
		InBubble(t, name, func(t *testing.T) {
			var handler HandlerLog
			p := FixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(8, c.order)), handler.Option())
			release := HoldWorkers(t, p, 1)
			var ran Recorder[int]
			for i := range 3 {
				require.NoError(t, p.Execute(func() { ran.Add(i) }))
				require.True(t, Accepted(t, p, Forbidden(t)).Cancel())
			}
			release()
			require.NoError(t, p.Close())
			assert.Equal(t, []int{0, 1, 2}, ran.All())
			require.Len(t, handler.Errs.All(), 1)
			assert.ErrorIs(t, handler.Errs.All()[0], c.want)
			assert.Zero(t, handler.Tasks.All()[0])
		})
	}
}

func TestTasksOfExecuteAreDistinctToAnOrder(t *testing.T) {
	seen := map[executor.Task]bool{}
	order := &FaultyOrder{OnPush: func(task executor.Task) { seen[task] = true }}
	p := FixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(1, order)))
	p.Prestart()
	for range 200 {
		require.NoError(t, p.Execute(func() {}))
	}
	require.NoError(t, p.Close())
	assert.Len(t, seen, 200)
	assert.Empty(t, order.Tasks)
}
