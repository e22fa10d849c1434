package keyed_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func priorityPool(t *testing.T, workers int) *executor.Pool {
	return FixedPool(t, workers, executor.WithQueue(executor.NewPriorityQueue(100)))
}

func TestAnUrgentTaskPassesAWideLineOnAPriorityQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, w := BulkheadOn(t, priorityPool(t, 8), 4, executor.Unbounded), NewStopwatch()
		for range 1000 {
			Accepted(t, l, Taking(time.Second))
		}
		require.NoError(t, AwaitErr(Accepted(t, l, w.Task(), executor.Priority(1))))
		require.Equal(t, Times(time.Second, 1), w.All())
	})
}

func TestALineIsServedByPriorityOnlyIfItIsWideAndOnAPriorityQueue(t *testing.T) {
	priorities := []int{0, 2, -1, 2, 5, 0}
	for queue, newQueue := range QueueMakers {
		for _, running := range []int{1, 2} {
			for _, ending := range []string{"run", "handed back"} {
				InBubble(t, fmt.Sprint(queue, "/", running, "/", ending), func(t *testing.T) {
					p := FixedPool(t, 4, executor.WithQueue(newQueue(10)))
					key := KeysOn[int](t, p, running, 10).For(1)
					HoldWorkers(t, key, running-1)
					release := HoldWorkers(t, key, 1)
					var order Recorder[int]
					for i, priority := range priorities {
						Accepted(t, key, Adding(&order, i), executor.Priority(priority))
					}
					if ending == "handed back" {
						for _, task := range p.ShutdownNow() {
							require.NoError(t, task.Run(t.Context()))
						}
					}
					release()
					synctest.Wait()
					want := []int{0, 1, 2, 3, 4, 5}
					if queue == "priority" && running > 1 {
						want = []int{4, 1, 3, 0, 5, 2}
					}
					require.Equal(t, want, order.All())
				})
			}
		}
	}
}

func TestTheOrderOfALineFollowsAChangeOfItsWidth(t *testing.T) {
	for name, c := range map[string]struct {
		from, to int
		want     []int
	}{
		"narrowed": {2, 1, []int{0, 1, 2, 3}},
		"widened":  {1, 2, []int{3, 2, 1, 0}},
	} {
		InBubble(t, name, func(t *testing.T) {
			l := BulkheadOn(t, priorityPool(t, 4), c.from, 10)
			release := HoldWorkers(t, l, c.from)
			var order Recorder[int]
			for i := range 4 {
				Accepted(t, l, Adding(&order, i), executor.Priority(i))
			}
			require.NoError(t, l.SetLimits(executor.Limits{Running: c.to, Waiting: 10}))
			synctest.Wait()
			release()
			synctest.Wait()
			require.Equal(t, c.want, order.All())
		})
	}
}

func TestDiscardOldestInALineThatIsServedByPriorityDropsTheOldestOfTheLowest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := BulkheadOn(t, priorityPool(t, 2), 2, 3)
		HoldWorkers(t, l, 2)
		add := func(priority int) *executor.Future[struct{}] {
			return Accepted(t, l, Noop, executor.Priority(priority), executor.OnFull(executor.DiscardOldest))
		}
		urgent, older, newer := add(9), add(1), add(1)
		add(5)
		AssertDropped(t, older, executor.ErrDiscarded)
		AssertDropped(t, add(0), executor.ErrDiscarded)
		require.Equal(t, executor.TaskQueued, urgent.State())
		require.Equal(t, executor.TaskQueued, newer.State())
	})
}
