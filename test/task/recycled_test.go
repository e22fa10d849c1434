package task_test

import (
	"context"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// requestContext is a context that a web framework takes back once its request is over.
type requestContext struct {
	parent   context.Context
	t        *testing.T
	recycled atomic.Bool
}

func (c *requestContext) use() context.Context {
	if c.recycled.Load() {
		c.t.Errorf("a recycled context was called:\n%s", debug.Stack())
	}
	return c.parent
}

func (c *requestContext) Deadline() (time.Time, bool) { return c.use().Deadline() }
func (c *requestContext) Done() <-chan struct{}       { return c.use().Done() }
func (c *requestContext) Err() error                  { return c.use().Err() }
func (c *requestContext) Value(key any) any           { return c.use().Value(key) }

// onEachParent runs test with requests that share the Done channel of a standard context, and of a foreign one.
func onEachParent(t *testing.T, test func(t *testing.T, e executor.Executor, newRequest func() *requestContext, endAll func())) {
	for _, kind := range []string{"standard", "foreign"} {
		t.Run(kind, func(t *testing.T) {
			OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
				shared, cancel := context.WithCancel(t.Context())
				defer cancel()
				if kind == "foreign" {
					shared = ForeignContext{Context: shared}
				}
				test(t, e, func() *requestContext { return &requestContext{parent: shared, t: t} }, cancel)
				cancel()
				Elapse(time.Hour)
				require.NoError(t, p.Close())
			})
		})
	}
}

func TestAContextIsNotCalledOnceItsTasksFutureHasResolved(t *testing.T) {
	for name, c := range map[string]struct {
		task func(context.Context) error
		opts []executor.TaskOption
		end  func(first *executor.Future[struct{}], endAll func())
	}{
		"all run":                  {task: Sleeping(time.Second)},
		"they call Done":           {task: Taking(time.Second)},
		"they have a Timeout":      {task: CauseOfEnd, opts: []executor.TaskOption{executor.Timeout(time.Second)}},
		"they are Detached":        {task: Taking(time.Second), opts: []executor.TaskOption{executor.Detached()}},
		"most pass their MaxWait":  {task: Taking(time.Second), opts: []executor.TaskOption{executor.MaxWait(3 * time.Second)}},
		"the first is cancelled":   {task: Taking(time.Second), end: func(first *executor.Future[struct{}], _ func()) { first.Cancel() }},
		"the channel closes early": {task: Taking(time.Second), end: func(_ *executor.Future[struct{}], endAll func()) { time.AfterFunc(4500*time.Millisecond, endAll) }},
	} {
		t.Run(name, func(t *testing.T) {
			onEachParent(t, func(t *testing.T, e executor.Executor, newRequest func() *requestContext, endAll func()) {
				Accepted(t, e, Sleeping(time.Second))
				var requests sync.WaitGroup
				var futures []*executor.Future[struct{}]
				for range 10 {
					ctx := newRequest()
					f := Granted(e.Submit(ctx, c.task, c.opts...))
					futures = append(futures, f)
					requests.Go(func() {
						<-f.Done()
						ctx.recycled.Store(true)
					})
				}
				if synctest.Wait(); c.end != nil {
					c.end(futures[0], endAll)
				}
				requests.Wait()
			})
		})
	}
}

func TestAContextIsNotCalledOnceItsBatchHasReturned(t *testing.T) {
	onEachParent(t, func(t *testing.T, e executor.Executor, newRequest func() *requestContext, _ func()) {
		var requests sync.WaitGroup
		for range 10 {
			requests.Go(func() {
				ctx := newRequest()
				defer ctx.recycled.Store(true)
				assert.NoError(t, Refusal(executor.InvokeAll(ctx, e, slices.Repeat(IntTasks{Valued(Taking(time.Second))}, 3))))
			})
		}
		requests.Wait()
	})
}

func TestAContextIsNotCalledOnceItsSeriesHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 1)
		shared, cancel := context.WithCancel(t.Context())
		defer cancel()
		var contexts []*requestContext
		var series []SeriesFuture
		for i := range 10 {
			contexts = append(contexts, &requestContext{parent: shared, t: t})
			series = append(series, Granted(s.ScheduleAtFixedRate(contexts[i], time.Second, time.Second, Taking(time.Millisecond))))
		}
		for i, f := range series[:9] {
			Elapse(1500 * time.Millisecond)
			f.Cancel()
			<-f.Done()
			contexts[i].recycled.Store(true)
		}
		cancel()
		RequireEndedAfterRunning(t, series[9], context.Canceled)
	})
}

func TestAFinishedTasksContextIsCollectedWhileOthersWithItsDoneChannelWait(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		p.Pause()
		var payloads Payloads
		first := Granted(e.Submit(context.WithValue(t.Context(), ValueKey{}, payloads.Next()), Noop))
		for range 3 {
			Granted(e.Submit(t.Context(), Noop))
		}
		require.True(t, first.Cancel())
		require.Zero(t, payloads.Reachable())
	})
}
