package pooltest

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// InBubble runs test as a subtest in a synctest bubble of its own.
func InBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// CloseAtCleanup cancels whatever p still has when the test ends, and waits for termination.
func CloseAtCleanup(t testing.TB, p interface {
	ShutdownNow() []executor.Task
	Close() error
}) {
	t.Cleanup(func() {
		p.ShutdownNow()
		require.NoError(t, p.Close())
	})
}

// BuildPool returns construct(opts...), closed at cleanup.
func BuildPool(t testing.TB, construct func(...executor.Option) (*executor.Pool, error), opts ...executor.Option) *executor.Pool {
	t.Helper()
	p, err := construct(opts...)
	require.NoError(t, err)
	CloseAtCleanup(t, p)
	return p
}

// FixedPool returns a pool of n workers, closed at cleanup.
func FixedPool(t testing.TB, n int, opts ...executor.Option) *executor.Pool {
	t.Helper()
	p, err := executor.NewFixed(n, opts...)
	require.NoError(t, err)
	CloseAtCleanup(t, p)
	return p
}

// TimerPool returns a ScheduledPool of n workers, closed at cleanup.
func TimerPool(t testing.TB, n int, opts ...executor.Option) *executor.ScheduledPool {
	t.Helper()
	s, err := executor.NewScheduled(n, opts...)
	require.NoError(t, err)
	CloseAtCleanup(t, s)
	return s
}

// BulkheadOn returns a bulkhead in p.
func BulkheadOn(t testing.TB, p *executor.Pool, running, waiting int) *executor.Limited {
	t.Helper()
	l, err := executor.NewLimited(p, executor.Limits{Running: running, Waiting: waiting})
	require.NoError(t, err)
	return l
}

// KeysOn returns a bulkhead for each key in p.
func KeysOn[K comparable](t testing.TB, p *executor.Pool, running, waiting int) *executor.Keyed[K] {
	t.Helper()
	k, err := executor.NewKeyed[K](p, executor.Limits{Running: running, Waiting: waiting})
	require.NoError(t, err)
	return k
}

// SaturatedPool returns a pool whose one worker is held and whose one slot holds queued.
func SaturatedPool(t *testing.T, opts ...executor.Option) (p *executor.Pool, queued *executor.Future[struct{}], release func()) {
	t.Helper()
	p = FixedPool(t, 1, append(opts, executor.WithQueueCap(1))...)
	release = HoldWorkers(t, p, 1)
	return p, Accepted(t, p, Noop), release
}

// HoldWorkers gives e n tasks, one at a time, and returns once all are running.
// They ignore ShutdownNow, and return at release or when the test ends.
func HoldWorkers(t testing.TB, e executor.Executor, n int) (release func()) {
	t.Helper()
	started, gate := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	for range n {
		require.NoError(t, e.Execute(func() {
			started <- struct{}{}
			<-gate
		}))
		<-started
	}
	return release
}

// Owner is the pool, of either type, whose workers serve an executor.
type Owner interface {
	Stats() executor.Stats
	Pause()
	Resume()
	Shutdown()
	ShutdownNow() []executor.Task
	Close() error
}

// OnTinyExecutors runs test in a bubble on a pool, a bulkhead and a key over each of TinyQueues,
// and on a ScheduledPool. Each runs that many tasks at once, has room for few more, and aborts the rest.
func OnTinyExecutors(t *testing.T, workers int, test func(*testing.T, executor.Executor, Owner), opts ...executor.Option) {
	aborting := append(slices.Clip(opts), executor.WithRejectPolicy(executor.Abort))
	for name, wrap := range map[string]func(*testing.T, *executor.Pool) executor.Executor{
		"pool":     func(_ *testing.T, p *executor.Pool) executor.Executor { return p },
		"bulkhead": func(t *testing.T, p *executor.Pool) executor.Executor { return BulkheadOn(t, p, workers, 0) },
		"key":      func(t *testing.T, p *executor.Pool) executor.Executor { return KeysOn[int](t, p, workers, 2).For(7) },
	} {
		t.Run(name, func(t *testing.T) {
			OnTinyQueues(t, workers, func(t *testing.T, p *executor.Pool) { test(t, wrap(t, p), p) }, aborting...)
		})
	}
	InBubble(t, "scheduled", func(t *testing.T) {
		s := TimerPool(t, workers, append(opts, executor.WithQueueCap(2))...)
		test(t, s, s)
	})
}

// OnTinyQueues runs test in a bubble on a pool with each of TinyQueues.
func OnTinyQueues(t *testing.T, workers int, test func(*testing.T, *executor.Pool), opts ...executor.Option) {
	for _, q := range TinyQueues {
		InBubble(t, q.Name, func(t *testing.T) {
			test(t, FixedPool(t, workers, append(opts, executor.WithQueue(q.Make()))...))
		})
	}
}

// OnEachExecutor runs test in a bubble on a pool, a bulkhead, a key and a ScheduledPool.
// Each runs that many tasks at once, and has room for any number more.
func OnEachExecutor(t *testing.T, workers int, test func(*testing.T, executor.Executor, Owner), opts ...executor.Option) {
	opts = append([]executor.Option{executor.WithQueueCap(executor.Unbounded)}, opts...)
	InBubble(t, "pool", func(t *testing.T) {
		p := FixedPool(t, workers, opts...)
		test(t, p, p)
	})
	InBubble(t, "bulkhead", func(t *testing.T) {
		p := FixedPool(t, workers, opts...)
		test(t, BulkheadOn(t, p, workers, executor.Unbounded), p)
	})
	InBubble(t, "key", func(t *testing.T) {
		p := FixedPool(t, workers, opts...)
		test(t, KeysOn[string](t, p, workers, executor.Unbounded).For("key"), p)
	})
	InBubble(t, "scheduled", func(t *testing.T) {
		s := TimerPool(t, workers, opts...)
		test(t, s, s)
	})
}

// BulkheadIn returns a bulkhead inside e.
func BulkheadIn(t testing.TB, e executor.Executor, running, waiting int) *executor.Limited {
	t.Helper()
	l, err := executor.NewLimitedIn(e, executor.Limits{Running: running, Waiting: waiting})
	require.NoError(t, err)
	return l
}

// KeysIn returns a bulkhead for each key inside e.
func KeysIn[K comparable](t testing.TB, e executor.Executor, running, waiting int) *executor.Keyed[K] {
	t.Helper()
	k, err := executor.NewKeyedIn[K](e, executor.Limits{Running: running, Waiting: waiting})
	require.NoError(t, err)
	return k
}
