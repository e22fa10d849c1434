package executorriver_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
)

// countingContext counts the calls of its methods.
type countingContext struct {
	context.Context
	calls atomic.Int32
}

func (c *countingContext) Deadline() (time.Time, bool) { c.calls.Add(1); return c.Context.Deadline() }
func (c *countingContext) Done() <-chan struct{}       { c.calls.Add(1); return c.Context.Done() }
func (c *countingContext) Err() error                  { c.calls.Add(1); return c.Context.Err() }
func (c *countingContext) Value(key any) any           { c.calls.Add(1); return c.Context.Value(key) }

// eachWayToFinish runs test with functions that give a job to p under a context, and return when it has finished.
func eachWayToFinish(t *testing.T, test func(t *testing.T, p *executor.Pool, finish func(context.Context))) {
	for name, result := range map[string]error{"succeeds": nil, "fails": assert.AnError} {
		work := func(context.Context) error { return result }
		bubble(t, "a pulled job "+name, func(t *testing.T) {
			p := newPool(t)
			m := executorriver.Middleware(p)
			test(t, p, func(ctx context.Context) { assert.Equal(t, result, m.Work(ctx, row, work)) })
			runtime.KeepAlive(m)
		})
		bubble(t, "a local job "+name, func(t *testing.T) {
			p := newPool(t)
			d, _ := newDispatcher(t, p, work)
			test(t, p, func(ctx context.Context) {
				require.NoError(t, d.Dispatch(ctx, mail{}))
				require.NoError(t, p.AwaitIdle(t.Context()))
			})
			runtime.KeepAlive(d)
		})
	}
}

func TestAFinishedJobsContextIsNotCalled(t *testing.T) {
	eachWayToFinish(t, func(t *testing.T, p *executor.Pool, finish func(context.Context)) {
		parent, cancel := context.WithCancel(t.Context())
		ctx := &countingContext{Context: parent}
		finish(ctx)
		calls := ctx.calls.Load()
		finish(parent)
		cancel()
		p.ShutdownNow()
		synctest.Wait()
		assert.Equal(t, calls, ctx.calls.Load())
	})
}

func TestAFinishedJobsContextIsNotKept(t *testing.T) {
	eachWayToFinish(t, func(t *testing.T, _ *executor.Pool, finish func(context.Context)) {
		ctx := &countingContext{Context: t.Context()}
		kept := weak.Make(ctx)
		finish(ctx)
		time.Sleep(time.Minute) // the runtime may keep the insert's stopped timer until it is due
		runtime.GC()
		assert.Nil(t, kept.Value())
	})
}

func TestAChainOfJobsThatEachDispatchTheNextForgetsItsOldContexts(t *testing.T) {
	const length = 2000
	type key struct{}
	var (
		p      = newPool(t)
		d      *executorriver.Dispatcher[mail]
		values []weak.Pointer[mail]
		kept   int
	)
	d, _ = newDispatcher(t, p, func(ctx context.Context) error {
		if len(values) < length {
			value := new(mail)
			values = append(values, weak.Make(value))
			return d.Dispatch(context.WithValue(ctx, key{}, value), mail{})
		}
		runtime.GC()
		for _, value := range values {
			if value.Value() != nil {
				kept++
			}
		}
		runtime.KeepAlive(ctx)
		return nil
	})
	dispatch(t, d, mail{})
	require.NoError(t, p.Close())
	require.Len(t, values, length)
	assert.Less(t, kept, length/4)
}
