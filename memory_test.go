package executor_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// payload is large enough never to share an allocation.
type payload [1 << 10]byte

// payloads makes values, and tells how many of them are still reachable.
type payloads []weak.Pointer[payload]

func (ps *payloads) next() *payload {
	v := new(payload)
	*ps = append(*ps, weak.Make(v))
	return v
}

func (ps *payloads) reachable() (n int) {
	time.Sleep(time.Second) // the bubble comes to rest, and the runtime sweeps out stopped timers
	runtime.GC()
	for _, v := range *ps {
		if v.Value() != nil {
			n++
		}
	}
	return n
}

// heapInUse returns the live heap. It takes two collections to empty a sync.Pool.
func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestFinishedWorkIsCollectedWhileThePoolAndTheFuturesLive(t *testing.T) {
	forEachQueue(t, 64, func(t *testing.T, queue executor.Option) {
		p := fixedPool(t, 2, queue)
		release := holdWorkers(t, p, 2)
		var held payloads
		var futures []*executor.Future[struct{}]
		for i := range 10 {
			bare, body, callback := held.next(), held.next(), held.next()
			require.NoError(t, p.Execute(func() { bare[0]++ }))
			f, err := p.Submit(context.WithValue(t.Context(), valueKey{}, held.next()),
				func(context.Context) error { body[0]++; return nil },
				executor.OnDone(func(error) { callback[0]++ }), executor.Tag(held.next()), executor.MaxWait(time.Hour))
			require.NoError(t, err)
			if futures = append(futures, f); i%2 == 1 {
				f.Cancel()
			}
		}
		require.GreaterOrEqual(t, held.reachable(), 30, "what queued tasks hold")
		release()
		if strings.HasSuffix(t.Name(), "custom") {
			clear(futures) // the order has seen each Task, whose Context and Tag last as long as its future
		}
		assert.Zero(t, held.reachable())
		runtime.KeepAlive(futures)
	})
}

func TestResultsAndTheTasksOfBlockedSubmittersAreCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _, release := saturatedPool(t)
		var held payloads
		for range 5 {
			v := held.next()
			goCall(func() error {
				_, err := executor.Submit(t.Context(), p, func(context.Context) (*payload, error) { return v, nil })
				return err
			})
		}
		require.Equal(t, 5, held.reachable())
		release()
		assert.Zero(t, held.reachable())
	})
}

func TestALongLivedContextDoesNotKeepAClosedPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held payloads
		func() {
			v := held.next()
			p, err := executor.NewFixed(1, executor.WithErrorHandler(func(executor.Task, error) { v[0]++ }))
			require.NoError(t, err)
			for range 10 {
				require.NoError(t, p.ExecuteContext(t.Context(), func(ctx context.Context) error { ctx.Done(); return nil }))
			}
			require.NoError(t, p.Close())
		}()
		held.reachable() // the runtime lists a sync.Pool for one more cycle
		assert.Zero(t, held.reachable())
	})
}

const memorySlack = 128 << 10

func TestMemoryFollowsTheQueuesLengthNotItsCapacityOrItsPeak(t *testing.T) {
	forEachQueue(t, 1<<30, func(t *testing.T, queue executor.Option) {
		before := heapInUse()
		p := fixedPool(t, 1, queue)
		release := holdWorkers(t, p, 1)
		for i := range 10_000 {
			require.NoError(t, p.ExecuteContext(neverEnding(), noop, executor.Priority(i)))
		}
		require.Greater(t, heapInUse()-before, int64(10*memorySlack))
		release()
		synctest.Wait()
		assert.Less(t, heapInUse()-before, int64(memorySlack))
	})
}

func TestCancelledTasksBehindOneThatStaysTakeNoMemory(t *testing.T) {
	forEachQueue(t, 2, func(t *testing.T, queue executor.Option) {
		p := fixedPool(t, 1, queue)
		holdWorkers(t, p, 1)
		accepted(t, p, noop)
		before := heapInUse()
		for range 20_000 {
			f, err := p.Submit(context.Background(), noop)
			if err != nil || !f.Cancel() {
				t.Fatal("the task was not queued: ", err)
			}
		}
		assert.Less(t, heapInUse()-before, int64(memorySlack))
	})
}

func TestTasksThatRanOnTheirCallerTakeNoMemory(t *testing.T) {
	p, _, _ := saturatedPool(t, executor.WithRejectPolicy(executor.CallerRuns))
	before := heapInUse()
	for range 5000 {
		require.NoError(t, p.ExecuteContext(t.Context(), noop))
	}
	assert.Less(t, heapInUse()-before, int64(memorySlack))
}
