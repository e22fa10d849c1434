package task_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestAContextThatHasEndedIsRefusedWithItsError(t *testing.T) {
	p := FixedPool(t, 1)
	ctx, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	for range 2 { // with no worker, then with one
		assert.Equal(t, context.DeadlineExceeded, p.ExecuteContext(ctx, Forbidden(t)))
		assert.Equal(t, context.DeadlineExceeded, p.ExecuteContext(ctx, Forbidden(t), executor.Detached()))
		p.Prestart()
	}
	p.Shutdown()
	err := p.ExecuteContext(ctx, Forbidden(t))
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorIs(t, err, executor.ErrShutdown)
	assert.EqualValues(t, 5, p.Stats().Rejected)
}

func TestATasksContextCarriesTheSubmittersValuesAndDeadline(t *testing.T) {
	want := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(context.WithValue(t.Context(), ValueKey{}, "v"), want)
	defer cancel()
	f, err := FixedPool(t, 1).Submit(ctx, func(ctx context.Context) error {
		for range 2 { // before and after Done is asked for
			deadline, _ := ctx.Deadline()
			assert.Equal(t, want, deadline)
			assert.Equal(t, "v", ctx.Value(ValueKey{}))
			assert.NoError(t, context.Cause(ctx))
			assert.NotNil(t, ctx.Done())
		}
		assert.Contains(t, fmt.Sprint(ctx), "executor")
		return ctx.Err()
	})
	require.NoError(t, err)
	assert.NoError(t, AwaitErr(f))
}

// A task's context is made real only when someone looks at it, so each pair of
// endings is tried with a look before them and with none.
func TestATasksContextKeepsTheFirstReasonForWhichItEnded(t *testing.T) {
	type scene struct {
		pool   *executor.Pool
		future *executor.Future[struct{}]
		cancel context.CancelCauseFunc
		finish func()
	}
	endings := map[string]struct {
		end        func(scene)
		err, cause error
	}{
		"submitter":   {func(s scene) { s.cancel(ErrTask) }, context.Canceled, ErrTask},
		"Cancel":      {func(s scene) { s.future.Cancel() }, context.Canceled, context.Canceled},
		"Timeout":     {func(scene) { time.Sleep(time.Second) }, context.DeadlineExceeded, context.DeadlineExceeded},
		"ShutdownNow": {func(s scene) { s.pool.ShutdownNow() }, context.Canceled, executor.ErrShutdown},
		"return":      {func(s scene) { s.finish() }, context.Canceled, nil},
	}
	for firstName, first := range endings {
		for secondName, second := range endings {
			for _, look := range []bool{true, false} {
				InBubble(t, fmt.Sprint(firstName, " then ", secondName, " look=", look), func(t *testing.T) {
					parent, cancel := context.WithCancelCause(t.Context())
					defer cancel(nil)
					contexts, gate := make(chan context.Context), make(chan struct{})
					s := scene{pool: FixedPool(t, 1), cancel: cancel, finish: sync.OnceFunc(func() { close(gate) })}
					defer s.finish()
					var opts []executor.TaskOption
					if firstName == "Timeout" || secondName == "Timeout" {
						opts = append(opts, executor.Timeout(time.Second))
					}
					var err error
					s.future, err = s.pool.Submit(parent, func(ctx context.Context) error {
						contexts <- ctx
						<-gate
						return nil
					}, opts...)
					require.NoError(t, err)
					ctx := <-contexts
					views := []context.Context{ctx}
					if look {
						child, stop := context.WithCancel(ctx)
						defer stop()
						views = append(views, child)
					}
					first.end(s)
					synctest.Wait()
					second.end(s)
					synctest.Wait()
					for _, view := range views {
						if first.cause != nil {
							assert.Equal(t, first.cause, context.Cause(view))
						} else {
							assert.ErrorContains(t, context.Cause(view), "Detached")
						}
						assert.Equal(t, first.err, view.Err())
						<-view.Done()
					}
				})
			}
		}
	}
}

func TestChildrenOfATasksContextCostNoGoroutine(t *testing.T) {
	f := Accepted(t, FixedPool(t, 1), func(ctx context.Context) error {
		before := goleak.IgnoreCurrent()
		for _, parent := range []context.Context{context.WithValue(ctx, ValueKey{}, 1), ctx} {
			_, cancel := context.WithCancel(parent)
			defer cancel()
		}
		return goleak.Find(before)
	})
	assert.NoError(t, AwaitErr(f))
}

func TestQueuedTasksCostNoGoroutine(t *testing.T) {
	p := FixedPool(t, 1)
	HoldWorkers(t, p, 1)
	before := goleak.IgnoreCurrent()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	_, err := p.Submit(ctx, Noop, executor.MaxWait(time.Hour))
	require.NoError(t, err)
	goleak.VerifyNone(t, before)
}

func TestManyGoroutinesMayFirstLookAtATasksContextAsItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		for range 300 {
			var lookers sync.WaitGroup
			var channels [4]<-chan struct{}
			<-Accepted(t, p, func(ctx context.Context) error {
				for i := range channels {
					lookers.Go(func() {
						channels[i] = ctx.Done()
						<-channels[i]
						assert.Equal(t, context.Canceled, ctx.Err())
					})
				}
				return nil
			}).Done()
			lookers.Wait()
			require.Len(t, slices.Compact(channels[:]), 1)
		}
	})
}

func TestAContextOfAForeignTypeGovernsItsTasksAndLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		running, err := p.Submit(ForeignContext{Context: ctx}, CauseOfEnd)
		require.NoError(t, err)
		queued, err := p.Submit(ForeignContext{Context: ctx}, Forbidden(t))
		require.NoError(t, err)
		synctest.Wait()
		cancel()
		assert.Equal(t, context.Canceled, AwaitErr(running))
		<-queued.Done()
		AssertDropped(t, queued, context.Canceled)

		// The bubble fails if a goroutine is left waiting for this one.
		require.NoError(t, p.ExecuteContext(ForeignContext{Context: NeverEnding()}, func(ctx context.Context) error {
			assert.NotNil(t, ctx.Done())
			return nil
		}))
		require.NoError(t, p.Close())
	})
}

func TestTheEndOfAContextDropsItsOwnTasksOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		release := HoldWorkers(t, p, 1)
		ending, cancel := context.WithCancel(t.Context())
		var dropped, kept []*executor.Future[struct{}]
		for i := range 10 {
			f, err := p.Submit(context.WithValue(ending, ValueKey{}, i), Forbidden(t))
			require.NoError(t, err)
			g, err := p.Submit(t.Context(), Noop)
			require.NoError(t, err)
			dropped, kept = append(dropped, f), append(kept, g)
		}
		cancel()
		release() // a worker may now reach a task before the pool has heard of the end
		for i := range dropped {
			assert.NoError(t, AwaitErr(kept[i]))
			<-dropped[i].Done()
			AssertDropped(t, dropped[i], context.Canceled)
		}
	})
}

func TestAnotherTasksFateAsACauseDoesNotPassForThisOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		HoldWorkers(t, p, 1)
		ctx, cancel := context.WithCancelCause(t.Context())
		f, err := p.Submit(ctx, Forbidden(t))
		require.NoError(t, err)
		cancel(executor.ErrDiscarded)
		synctest.Wait()
		AssertDropped(t, f, context.Canceled)
		assert.NotErrorIs(t, AwaitErr(f), executor.ErrDiscarded)
		assert.ErrorContains(t, AwaitErr(f), executor.ErrDiscarded.Error())
	})
}

func TestADetachedTaskOutlivesItsSubmitterAndKeepsItsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		release := HoldWorkers(t, p, 1)
		ctx, cancel := context.WithTimeout(context.WithValue(t.Context(), ValueKey{}, "v"), time.Second)
		defer cancel()
		f, err := p.Submit(ctx, func(ctx context.Context) error {
			_, limited := ctx.Deadline()
			assert.False(t, limited)
			assert.Equal(t, "v", ctx.Value(ValueKey{}))
			assert.NoError(t, context.Cause(ctx))
			return CauseOfEnd(ctx)
		}, executor.Detached())
		require.NoError(t, err)
		time.Sleep(time.Minute)
		release()
		synctest.Wait()
		assert.Equal(t, executor.TaskRunning, f.State())
		p.ShutdownNow()
		assert.Equal(t, executor.ErrShutdown, AwaitErr(f))
	})
}

func TestWorkLeftBehindByATaskIsDroppedWithACauseThatNamesDetached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		var child *executor.Future[struct{}]
		require.NoError(t, AwaitErr(Accepted(t, p, func(ctx context.Context) (err error) {
			child, err = p.Submit(ctx, Forbidden(t))
			return err
		})))
		assert.ErrorContains(t, AwaitErr(child), "Detached")
		AssertDropped(t, child, context.Canceled)
	})
}

func TestTimeoutCountsFromTheStartAndMaxWaitEndsThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		start := time.Now()
		require.NoError(t, p.Execute(func() { time.Sleep(time.Minute) }))
		f := Accepted(t, p, CauseOfEnd, executor.Timeout(30*time.Second), executor.MaxWait(time.Minute+1))
		assert.Equal(t, context.DeadlineExceeded, AwaitErr(f))
		assert.Equal(t, 90*time.Second, time.Since(start))
	})
}

func TestMaxWaitCountsTheWaitForRoomAndTheTimeInTheQueueTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, queued, _ := SaturatedPool(t)
		time.Sleep(time.Hour)
		start := time.Now()
		time.AfterFunc(4*time.Second, func() { queued.Cancel() })
		f := Accepted(t, p, Forbidden(t), executor.MaxWait(10*time.Second))
		<-f.Done()
		AssertDropped(t, f, executor.ErrFull)
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func TestTheLargestTimeoutAndMaxWaitNeverRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		time.Sleep(time.Hour)
		require.NoError(t, p.Execute(func() { time.Sleep(time.Hour) }))
		f := Accepted(t, p, context.Context.Err, executor.Timeout(math.MaxInt64), executor.MaxWait(math.MaxInt64))
		assert.NoError(t, AwaitErr(f))
	})
}
