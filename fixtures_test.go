package executor_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// The fixtures of the tests of scheduling and composition.

var errFirst, errSecond = errors.New("first failure"), errors.New("second failure")

// timerPool returns a ScheduledPool of n workers, closed at cleanup.
func timerPool(t testing.TB, n int, opts ...executor.Option) *executor.ScheduledPool {
	t.Helper()
	s, err := executor.NewScheduled(n, opts...)
	require.NoError(t, err)
	closeAtCleanup(t, s)
	return s
}

func bulkheadOn(t testing.TB, p *executor.Pool, running, waiting int) *executor.Limited {
	t.Helper()
	l, err := executor.NewLimited(p, executor.Limits{Running: running, Waiting: waiting})
	require.NoError(t, err)
	return l
}

func keysOn[K comparable](t testing.TB, p *executor.Pool, running, waiting int) *executor.Keyed[K] {
	t.Helper()
	k, err := executor.NewKeyed[K](p, executor.Limits{Running: running, Waiting: waiting})
	require.NoError(t, err)
	return k
}

// granted is the future of a submit that must be accepted.
func granted[F any](f F, err error) F {
	if err != nil {
		panic(err)
	}
	return f
}

// refusal is the error of a submit.
func refusal[F any](_ F, err error) error { return err }

// elapse lets d pass, and all that is due by then happen.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// inBackground calls fn on a new goroutine, and returns once that has returned or is blocked.
func inBackground(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	synctest.Wait()
	return result
}

// errorNow returns the error of a future that must resolve with no time passing.
func errorNow[T any](t *testing.T, f interface {
	Done() <-chan struct{}
	Get(context.Context) (T, error)
}) error {
	t.Helper()
	synctest.Wait()
	select {
	case <-f.Done():
	default:
		t.Fatal("the future has not resolved")
	}
	return refusal(f.Get(t.Context()))
}

func requireNeverRan(t *testing.T, err, reason error) {
	t.Helper()
	require.ErrorIs(t, err, executor.ErrNotRun)
	require.ErrorIs(t, err, reason)
}

// taking is a task that takes d, unless its context ends first.
func taking(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func failing(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// noting is a task that adds v to r.
func noting[T any](r *recorder[T], v T) func(context.Context) error {
	return func(context.Context) error { r.add(v); return nil }
}

// stopwatch notes when runs start, counted from its making.
type stopwatch struct {
	recorder[time.Duration]
	zero time.Time
}

func newStopwatch() *stopwatch { return &stopwatch{zero: time.Now()} }

func (w *stopwatch) elapsed() time.Duration { return time.Since(w.zero) }

// task notes each start. Its first runs take the given times, and the rest none.
func (w *stopwatch) task(lengths ...time.Duration) func(context.Context) error {
	return func(context.Context) error {
		w.add(w.elapsed())
		if run := len(w.all()) - 1; run < len(lengths) {
			time.Sleep(lengths[run])
		}
		return nil
	}
}

// times returns multiples of unit.
func times(unit time.Duration, counts ...time.Duration) []time.Duration {
	for i := range counts {
		counts[i] *= unit
	}
	return counts
}

// crowd measures how many tasks are inside it at once.
type crowd struct {
	mu        sync.Mutex
	now, most int
}

func (c *crowd) change(by int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now += by
	c.most = max(c.most, c.now)
}

func (c *crowd) peak() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.most
}

// visit is a task that stays for a second.
func (c *crowd) visit(context.Context) error {
	c.change(1)
	defer c.change(-1)
	time.Sleep(time.Second)
	return nil
}

// middleFirst is an order that is neither FIFO nor LIFO.
type middleFirst []executor.Task

func (o *middleFirst) Push(t executor.Task) { *o = append(*o, t) }

func (o *middleFirst) Pop() executor.Task {
	t := (*o)[len(*o)/2]
	o.Remove(t)
	return t
}

func (o *middleFirst) Remove(t executor.Task) {
	*o = slices.DeleteFunc(*o, func(held executor.Task) bool { return held == t })
}

// tinyQueues makes a queue of each kind, with room for two tasks at most.
var tinyQueues = []struct {
	name string
	make func() *executor.Queue
}{
	{"FIFO", func() *executor.Queue { return executor.NewFIFOQueue(2) }},
	{"LIFO", func() *executor.Queue { return executor.NewLIFOQueue(2) }},
	{"priority", func() *executor.Queue { return executor.NewPriorityQueue(2) }},
	{"custom", func() *executor.Queue { return executor.NewCustomQueue(2, new(middleFirst)) }},
	{"hand-off", executor.NewHandoffQueue},
}

// onTinyQueues runs test in a bubble on a pool with each of tinyQueues.
func onTinyQueues(t *testing.T, workers int, test func(*testing.T, *executor.Pool), opts ...executor.Option) {
	for _, q := range tinyQueues {
		inBubble(t, q.name, func(t *testing.T) {
			test(t, fixedPool(t, workers, append(opts, executor.WithQueue(q.make()))...))
		})
	}
}

// owner is the pool, of either type, whose workers serve an executor.
type owner interface {
	Stats() executor.Stats
	Pause()
	Resume()
	Shutdown()
	ShutdownNow() []executor.Task
	Close() error
}

// onTinyExecutors runs test in a bubble on a pool, a bulkhead and a key over each of tinyQueues,
// and on a ScheduledPool. Each runs that many tasks at once, has room for few more, and aborts the rest.
func onTinyExecutors(t *testing.T, workers int, test func(*testing.T, executor.Executor, owner), opts ...executor.Option) {
	aborting := append(slices.Clip(opts), executor.WithRejectPolicy(executor.Abort))
	for name, wrap := range map[string]func(*testing.T, *executor.Pool) executor.Executor{
		"pool":     func(_ *testing.T, p *executor.Pool) executor.Executor { return p },
		"bulkhead": func(t *testing.T, p *executor.Pool) executor.Executor { return bulkheadOn(t, p, workers, 0) },
		"key":      func(t *testing.T, p *executor.Pool) executor.Executor { return keysOn[int](t, p, workers, 2).For(7) },
	} {
		t.Run(name, func(t *testing.T) {
			onTinyQueues(t, workers, func(t *testing.T, p *executor.Pool) { test(t, wrap(t, p), p) }, aborting...)
		})
	}
	inBubble(t, "scheduled", func(t *testing.T) {
		s := timerPool(t, workers, append(opts, executor.WithQueueCap(2))...)
		test(t, s, s)
	})
}

// requireAllEnded checks that every task that p accepted has exactly one outcome.
func requireAllEnded(t *testing.T, p owner) executor.Stats {
	t.Helper()
	s := p.Stats()
	require.Equal(t, s.Accepted, s.Succeeded+s.Failed+s.Panicked+s.Discarded+s.Canceled, "%+v", s)
	require.Zero(t, s.Active)
	require.Zero(t, s.Blocked)
	return s
}
