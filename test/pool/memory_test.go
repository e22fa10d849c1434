package pool_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestFinishedWorkIsCollectedWhileThePoolAndTheFuturesLive(t *testing.T) {
	ForEachQueue(t, 64, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 2, queue)
		release := HoldWorkers(t, p, 2)
		var held Payloads
		var futures []*executor.Future[struct{}]
		for i := range 10 {
			bare, body, callback := held.Next(), held.Next(), held.Next()
			require.NoError(t, p.Execute(func() { bare[0]++ }))
			f, err := p.Submit(context.WithValue(t.Context(), ValueKey{}, held.Next()),
				func(context.Context) error { body[0]++; return nil },
				executor.OnDone(func(error) { callback[0]++ }), executor.Tag(held.Next()), executor.MaxWait(time.Hour))
			require.NoError(t, err)
			if futures = append(futures, f); i%2 == 1 {
				f.Cancel()
			}
		}
		require.GreaterOrEqual(t, held.Reachable(), 30, "what queued tasks hold")
		release()
		if strings.HasSuffix(t.Name(), "custom") {
			clear(futures) // the order has seen each Task, whose Context and Tag last as long as its future
		}
		assert.Zero(t, held.Reachable())
		runtime.KeepAlive(futures)
	})
}

func TestResultsAndTheTasksOfBlockedSubmittersAreCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _, release := SaturatedPool(t)
		var held Payloads
		for range 5 {
			v := held.Next()
			GoCall(func() error {
				_, err := executor.Submit(t.Context(), p, func(context.Context) (*Payload, error) { return v, nil })
				return err
			})
		}
		require.Equal(t, 5, held.Reachable())
		release()
		assert.Zero(t, held.Reachable())
	})
}

func TestALongLivedContextDoesNotKeepAClosedPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held Payloads
		func() {
			v := held.Next()
			p, err := executor.NewFixed(1, executor.WithErrorHandler(func(executor.Task, error) { v[0]++ }))
			require.NoError(t, err)
			for range 10 {
				require.NoError(t, p.ExecuteContext(t.Context(), func(ctx context.Context) error { ctx.Done(); return nil }))
			}
			require.NoError(t, p.Close())
		}()
		held.Reachable() // the runtime lists a sync.Pool for one more cycle
		assert.Zero(t, held.Reachable())
	})
}

const memorySlack = 128 << 10

func TestMemoryFollowsTheQueuesLengthNotItsCapacityOrItsPeak(t *testing.T) {
	ForEachQueue(t, 1<<30, func(t *testing.T, queue executor.Option) {
		before := HeapInUse()
		p := FixedPool(t, 1, queue)
		release := HoldWorkers(t, p, 1)
		for i := range 10_000 {
			require.NoError(t, p.ExecuteContext(NeverEnding(), Noop, executor.Priority(i)))
		}
		require.Greater(t, HeapInUse()-before, int64(10*memorySlack))
		release()
		synctest.Wait()
		assert.Less(t, HeapInUse()-before, int64(memorySlack))
	})
}

func TestCancelledTasksBehindOneThatStaysTakeNoMemory(t *testing.T) {
	ForEachQueue(t, 2, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 1, queue)
		HoldWorkers(t, p, 1)
		Accepted(t, p, Noop)
		before := HeapInUse()
		for range 20_000 {
			f, err := p.Submit(context.Background(), Noop)
			if err != nil || !f.Cancel() {
				t.Fatal("the task was not queued: ", err)
			}
		}
		assert.Less(t, HeapInUse()-before, int64(memorySlack))
	})
}

func TestTasksThatRanOnTheirCallerTakeNoMemory(t *testing.T) {
	p, _, _ := SaturatedPool(t, executor.WithRejectPolicy(executor.CallerRuns))
	before := HeapInUse()
	for range 5000 {
		require.NoError(t, p.ExecuteContext(t.Context(), Noop))
	}
	assert.Less(t, HeapInUse()-before, int64(memorySlack))
}
