package nested_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestAWaitWithAnOuterContextDoesNotBorrowTheSlotOfATaskThatIsNotWaitingForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 3)
		key, watch := BulkheadOn(t, p, 1, 1), NewStopwatch()
		slow := Accepted(t, p, func(context.Context) error { time.Sleep(time.Second); return nil })
		outerCtx := make(chan context.Context)
		beside := Accepted(t, p, func(context.Context) error {
			ctx := <-outerCtx
			time.Sleep(time.Millisecond)
			return Refusal(Accepted(t, key, watch.Task()).Get(ctx))
		})
		outer := Accepted(t, p, func(ctx context.Context) error {
			outerCtx <- ctx
			holder := Accepted(t, key, func(ctx context.Context) error { return Refusal(slow.Get(ctx)) })
			if _, err := holder.Get(ctx); err != nil {
				return err
			}
			return Refusal(beside.Get(ctx))
		})
		require.NoError(t, AwaitErr(outer))
		assert.Equal(t, Times(time.Second, 1), watch.All(), "the key's second task starts when its first has ended")
	})
}

func TestAWaitInAWideLineKeepsTheOrderOfTheSerialLineAroundIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		serial := BulkheadOn(t, p, 1, executor.Unbounded)
		wide, err := executor.NewLimitedIn(serial, executor.Limits{Running: 2, Waiting: executor.Unbounded})
		require.NoError(t, err)
		var started Recorder[string]
		submit := func(e executor.Executor, name string) *executor.Future[struct{}] {
			return Accepted(t, e, func(context.Context) error { started.Add(name); return nil })
		}
		require.NoError(t, AwaitErr(Accepted(t, p, func(ctx context.Context) error {
			submit(wide, "first")
			submit(serial, "second")
			submit(wide, "third")
			return Refusal(submit(wide, "awaited").Get(ctx))
		})))
		require.NoError(t, p.Close())
		assert.Equal(t, []string{"first", "second"}, started.All()[:2])
	})
}
