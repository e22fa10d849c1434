package executor_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/internal/seeded"
)

// testSeed returns the -seed flag or a new seed, and logs it.
func testSeed(t testing.TB) uint64 {
	t.Helper()
	return seeded.Seed(t)
}

// inBubble runs test as a subtest in a synctest bubble of its own.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// closeAtCleanup cancels whatever p still has when the test ends, and waits for termination.
func closeAtCleanup(t testing.TB, p interface {
	ShutdownNow() []executor.Task
	Close() error
}) {
	t.Cleanup(func() {
		p.ShutdownNow()
		require.NoError(t, p.Close())
	})
}

// buildPool returns construct(opts...), closed at cleanup.
func buildPool(t testing.TB, construct func(...executor.Option) (*executor.Pool, error), opts ...executor.Option) *executor.Pool {
	t.Helper()
	p, err := construct(opts...)
	require.NoError(t, err)
	closeAtCleanup(t, p)
	return p
}

// fixedPool returns a pool of n workers, closed at cleanup.
func fixedPool(t testing.TB, n int, opts ...executor.Option) *executor.Pool {
	t.Helper()
	p, err := executor.NewFixed(n, opts...)
	require.NoError(t, err)
	closeAtCleanup(t, p)
	return p
}

// holdWorkers gives e n tasks, one at a time, and returns once all are running.
// They ignore ShutdownNow, and return at release or when the test ends.
func holdWorkers(t testing.TB, e executor.Executor, n int) (release func()) {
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

// noop is a task that succeeds.
func noop(context.Context) error { return nil }

// recorder is a list that several goroutines may add to. Its zero value is ready.
type recorder[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *recorder[T]) add(v T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, v)
}

// all returns what has been added so far, in order.
func (r *recorder[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

// handlerLog collects the calls of an error handler. Its zero value is ready.
type handlerLog struct {
	tasks recorder[executor.Task]
	errs  recorder[error]
	mu    sync.Mutex // keeps the two lists in step
}

// option makes l a pool's error handler.
func (l *handlerLog) option() executor.Option {
	return executor.WithErrorHandler(func(task executor.Task, err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.tasks.add(task)
		l.errs.add(err)
	})
}

// accepted submits fn under Background, and requires that e accepts it.
func accepted(t testing.TB, e executor.Executor, fn func(context.Context) error, opts ...executor.TaskOption) *executor.Future[struct{}] {
	t.Helper()
	f, err := e.Submit(context.Background(), fn, opts...)
	require.NoError(t, err)
	return f
}

// awaitErr waits for f and returns its error.
func awaitErr(f *executor.Future[struct{}]) error {
	_, err := f.Get(context.Background())
	return err
}

// assertDropped checks that f has already resolved, unstarted, for the given reason.
func assertDropped(t testing.TB, f *executor.Future[struct{}], reason error) {
	t.Helper()
	require.Equal(t, executor.TaskDropped, f.State())
	assert.ErrorIs(t, awaitErr(f), executor.ErrNotRun)
	assert.ErrorIs(t, awaitErr(f), reason)
}

// forbidden returns a task that fails the test if it runs.
func forbidden(t testing.TB) func(context.Context) error {
	return func(context.Context) error {
		t.Error("a task ran that must not")
		return nil
	}
}

// causeOfEnd is a task that waits for its context to end, and returns the cause.
func causeOfEnd(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

// adding returns a task that adds v to r.
func adding[T any](r *recorder[T], v T) func(context.Context) error {
	return func(context.Context) error {
		r.add(v)
		return nil
	}
}

// goCall calls fn on a new goroutine of the bubble, and waits until that has
// returned or blocked. The channel is empty for as long as fn has not returned.
func goCall(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	synctest.Wait()
	return result
}
