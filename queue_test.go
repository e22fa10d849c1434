package executor_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// sliceOrder is a custom FIFO order.
type sliceOrder struct{ tasks []executor.Task }

func (o *sliceOrder) Push(task executor.Task) { o.tasks = append(o.tasks, task) }

func (o *sliceOrder) Pop() executor.Task {
	task := o.tasks[0]
	o.tasks[0] = executor.Task{}
	if o.tasks = o.tasks[1:]; len(o.tasks) == 0 {
		o.tasks = nil
	}
	return task
}

func (o *sliceOrder) Remove(task executor.Task) {
	i := slices.Index(o.tasks, task)
	o.tasks = slices.Delete(o.tasks, i, i+1)
}

var queueMakers = map[string]func(capacity int) *executor.Queue{
	"FIFO":     executor.NewFIFOQueue,
	"LIFO":     executor.NewLIFOQueue,
	"priority": executor.NewPriorityQueue,
	"custom":   func(capacity int) *executor.Queue { return executor.NewCustomQueue(capacity, new(sliceOrder)) },
}

// forEachQueue runs test in a bubble for each kind of queue.
func forEachQueue(t *testing.T, capacity int, test func(t *testing.T, queue executor.Option)) {
	t.Helper()
	for name, newQueue := range queueMakers {
		inBubble(t, name, func(t *testing.T) { test(t, executor.WithQueue(newQueue(capacity))) })
	}
}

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
			inBubble(t, fmt.Sprint(name, " handBack=", handBack), func(t *testing.T) {
				p := fixedPool(t, 1, executor.WithQueue(queueMakers[name](len(priorities))))
				release := holdWorkers(t, p, 1)
				var ran recorder[int]
				var futures []*executor.Future[struct{}]
				for i, priority := range priorities {
					futures = append(futures, accepted(t, p, adding(&ran, i), executor.Priority(priority)))
				}
				require.True(t, futures[canceled].Cancel())
				if handBack {
					for _, task := range p.ShutdownNow() {
						require.NoError(t, task.Run(t.Context()))
					}
				}
				release()
				require.NoError(t, p.Close())
				assert.Equal(t, want, ran.all())
			})
		}
	}
}

func TestAHandoffQueueAcceptsOnlyWhatAFreeWorkerTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1, executor.WithQueue(executor.NewHandoffQueue()))
		release := holdWorkers(t, p, 1)
		assert.ErrorIs(t, p.TryExecute(func() {}), executor.ErrFull)
		blocked := goCall(func() error { return p.Execute(func() {}) })
		assert.Empty(t, blocked)
		release()
		assert.NoError(t, <-blocked)
	})
}

func TestAnUnboundedQueueNeverFills(t *testing.T) {
	forEachQueue(t, executor.Unbounded, func(t *testing.T, queue executor.Option) {
		p := fixedPool(t, 2, queue)
		p.Prestart() // free workers add to a capacity that is already the largest int
		holdWorkers(t, p, 2)
		for range 3000 {
			require.NoError(t, p.TryExecute(func() {}))
		}
		assert.Equal(t, 3000, p.Stats().Queued)
	})
}

func TestGrowingTheQueueAdmitsWaitersAndShrinkingDropsNothing(t *testing.T) {
	forEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
		p := fixedPool(t, 1, queue)
		release := holdWorkers(t, p, 1)
		for range 4 {
			goCall(func() error { return p.Execute(func() {}) })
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
			giveUp: func(_ *executor.Future[struct{}], cancel context.CancelCauseFunc) { cancel(errTask) },
			reason: []error{context.Canceled, errTask},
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
			forEachQueue(t, 1, func(t *testing.T, queue executor.Option) {
				p := fixedPool(t, 1, queue)
				holdWorkers(t, p, 1)
				ctx, stop := context.WithTimeout(t.Context(), time.Hour)
				defer stop()
				ctx, cancel := context.WithCancelCause(ctx)
				defer cancel(nil)
				f, err := p.Submit(ctx, forbidden(t), c.opts...)
				require.NoError(t, err)
				next := goCall(func() error { return p.Execute(func() {}) })
				require.Empty(t, next)

				c.giveUp(f, cancel)
				synctest.Wait()
				for _, reason := range c.reason {
					assertDropped(t, f, reason)
				}
				assert.NoError(t, <-next)
				assert.EqualValues(t, 1, p.Stats().Canceled)
			})
		})
	}
}

func TestCancellingMostOfALongQueueKeepsTheRestInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(testSeed(t), 0))
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1, executor.WithQueueCap(executor.Unbounded))
		release := holdWorkers(t, p, 1)
		var ran recorder[int]
		var want []int
		var doomed []*executor.Future[struct{}]
		for i := range 2000 {
			if random.IntN(10) > 0 {
				doomed = append(doomed, accepted(t, p, forbidden(t)))
				continue
			}
			want = append(want, i)
			require.NoError(t, p.Execute(func() { ran.add(i) }))
		}
		for _, i := range random.Perm(len(doomed)) {
			require.True(t, doomed[i].Cancel())
		}
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, want, ran.all())
	})
}

// faultyOrder is a sliceOrder with one method replaced.
type faultyOrder struct {
	sliceOrder
	push, remove func(executor.Task)
	pop          func(*sliceOrder) executor.Task
}

func (o *faultyOrder) Push(task executor.Task) {
	if o.push != nil {
		o.push(task)
	}
	o.sliceOrder.Push(task)
}

func (o *faultyOrder) Remove(task executor.Task) {
	if o.remove != nil {
		o.remove(task)
	}
	o.sliceOrder.Remove(task)
}

func (o *faultyOrder) Pop() executor.Task {
	if o.pop != nil {
		return o.pop(&o.sliceOrder)
	}
	return o.sliceOrder.Pop()
}

func TestAFaultyOrderIsReportedOnceAndLosesNoTask(t *testing.T) {
	other := new(sliceOrder)
	otherPool := fixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(1, other)))
	holdWorkers(t, otherPool, 1)
	accepted(t, otherPool, noop)

	boom := func(executor.Task) { panic(errTask) }
	for name, c := range map[string]struct {
		order *faultyOrder
		want  error
	}{
		"Push panics":                   {&faultyOrder{push: boom}, errTask},
		"Remove panics":                 {&faultyOrder{remove: boom}, errTask},
		"Pop panics":                    {&faultyOrder{pop: func(*sliceOrder) executor.Task { panic(errTask) }}, errTask},
		"Pop gives the zero Task":       {&faultyOrder{pop: func(*sliceOrder) executor.Task { return executor.Task{} }}, executor.ErrInvalid},
		"Pop gives one task twice":      {&faultyOrder{pop: func(o *sliceOrder) executor.Task { return o.tasks[0] }}, executor.ErrInvalid},
		"Pop gives another pool's task": {&faultyOrder{pop: func(*sliceOrder) executor.Task { return other.tasks[0] }}, executor.ErrInvalid},
	} {
		inBubble(t, name, func(t *testing.T) {
			var handler handlerLog
			p := fixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(8, c.order)), handler.option())
			release := holdWorkers(t, p, 1)
			var ran recorder[int]
			for i := range 3 {
				require.NoError(t, p.Execute(func() { ran.add(i) }))
				require.True(t, accepted(t, p, forbidden(t)).Cancel())
			}
			release()
			require.NoError(t, p.Close())
			assert.Equal(t, []int{0, 1, 2}, ran.all())
			require.Len(t, handler.errs.all(), 1)
			assert.ErrorIs(t, handler.errs.all()[0], c.want)
			assert.Zero(t, handler.tasks.all()[0])
		})
	}
}

func TestTasksOfExecuteAreDistinctToAnOrder(t *testing.T) {
	seen := map[executor.Task]bool{}
	order := &faultyOrder{push: func(task executor.Task) { seen[task] = true }}
	p := fixedPool(t, 1, executor.WithQueue(executor.NewCustomQueue(1, order)))
	p.Prestart()
	for range 200 {
		require.NoError(t, p.Execute(func() {}))
	}
	require.NoError(t, p.Close())
	assert.Len(t, seen, 200)
	assert.Empty(t, order.tasks)
}
