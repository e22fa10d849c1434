package task_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// lateCounter is a context that the context package does not know, and that counts the calls after it is recycled.
type lateCounter struct {
	mu       sync.Mutex
	done     chan struct{}
	err      error
	recycled bool
	late     int
}

func newLateCounter() *lateCounter { return &lateCounter{done: make(chan struct{})} }

func (c *lateCounter) read() (chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recycled {
		c.late++
	}
	return c.done, c.err
}

func (c *lateCounter) Deadline() (d time.Time, ok bool) { return }
func (c *lateCounter) Done() <-chan struct{}            { done, _ := c.read(); return done }
func (c *lateCounter) Err() error                       { _, err := c.read(); return err }
func (c *lateCounter) Value(any) any                    { _, _ = c.read(); return nil }

func (c *lateCounter) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = context.Canceled
	close(c.done)
}

func (c *lateCounter) recycle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.done, c.err, c.recycled = make(chan struct{}), nil, true
}

func (c *lateCounter) lateCalls() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.late
}

func TestABatchCallsNoMethodOfItsContextOnceItHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := executor.NewFixed(1)
		defer p.Close()
		late := 0
		for range 500 {
			ctx := newLateCounter()
			g := executor.NewGroup(ctx, p)
			require.NoError(t, g.Go(ctx, Noop))
			require.NoError(t, g.Wait())
			ctx.recycle()
			synctest.Wait()
			late += ctx.lateCalls()
		}
		require.Zero(t, late)
	})
}

// notifying has an AfterFunc method. The test calls what was registered.
type notifying struct {
	*lateCounter
	onRegister func()
	registered atomic.Pointer[func()]
}

func (c *notifying) AfterFunc(fn func()) func() bool {
	c.registered.Store(&fn)
	if c.onRegister != nil {
		c.onRegister()
	}
	return func() bool { return c.Err() == nil }
}

func TestAnAfterFuncThatComesLateCallsNoMethodOfTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := executor.NewFixed(1)
		defer p.Close()
		p.Pause()
		ctx := &notifying{lateCounter: newLateCounter()}
		f, err := p.Submit(ctx, Noop)
		require.NoError(t, err)
		ctx.end() // the goroutine for the registered function has yet to run
		p.Resume()
		<-f.Done()
		ctx.recycle()
		defer func() { require.Nil(t, recover()) }()
		(*ctx.registered.Load())()
		synctest.Wait()
		require.Zero(t, ctx.lateCalls())
	})
}

func TestATaskContextStaysEndedWhenItsParentIsRecycled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := executor.NewFixed(1)
		defer p.Close()
		parent := newLateCounter()
		var kept context.Context
		f, err := p.Submit(parent, func(ctx context.Context) error { kept = ctx; parent.end(); return nil })
		require.NoError(t, err)
		<-f.Done()
		parent.recycle()
		defer parent.end()
		answer := make(chan error, 1)
		go func() { answer <- kept.Err() }()
		synctest.Wait()
		require.Len(t, answer, 1, "Err blocks")
		require.ErrorIs(t, <-answer, context.Canceled)
	})
}

type valuePanics struct{ context.Context }

func (valuePanics) Value(any) any { panic("no values") }

func TestAContextWhoseValuePanicsDoesNotLockThePoolUnderCallerRuns(t *testing.T) {
	p, _ := executor.NewFixed(1, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.CallerRuns),
		executor.WithErrorHandler(func(executor.Task, error) {}))
	release := make(chan struct{})
	require.NoError(t, p.Execute(func() { <-release }))
	require.NotPanics(t, func() { _ = p.ExecuteContext(valuePanics{context.Background()}, Noop) })
	close(release)
	require.NoError(t, p.Close())
}

func TestASubmitIsRefusedWithAnErrorWhenDoneClosesBeforeErrIsSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := executor.NewFixed(1, executor.WithQueueCap(0))
		defer p.Close()
		require.NoError(t, p.Execute(func() { time.Sleep(time.Hour) }))
		ctx := newLateCounter()
		time.AfterFunc(time.Second, func() { close(ctx.done) })
		_, err := p.Submit(ctx, Noop)
		require.Error(t, err, "%+v", p.Stats())
	})
}

func TestAWorkerRunsNoCallbackWhileItCountsAsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := executor.NewFixed(2)
		defer p.Close()
		p.Prestart()
		synctest.Wait()
		ctx := &notifying{lateCounter: newLateCounter()}
		ctx.onRegister = func() { ctx.end(); runtime.Gosched() }
		require.NoError(t, p.ExecuteContext(ctx, func(context.Context) error { return errors.New("again") },
			executor.Retry(executor.Backoff{}.Next), executor.OnDone(func(error) { time.Sleep(time.Hour) })))
		synctest.Wait()
		f, err := p.Submit(context.Background(), Noop)
		require.NoError(t, err)
		synctest.Wait()
		require.Equal(t, executor.TaskDone, f.State(), "the other worker is idle")
	})
}
