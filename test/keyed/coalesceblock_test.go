package keyed_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

var retryHourly = executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return time.Hour, attempt < 3 })

func failAfterASecond(context.Context) error {
	time.Sleep(time.Second)
	return errors.New("stale")
}

func TestABlockedCoalesceSubmitterTakesThePlaceOfATaskThatFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, watch := BulkheadOn(t, FixedPool(t, 1), 1, 0), NewStopwatch()
		Accepted(t, l, failAfterASecond, executor.Coalesce(), retryHourly)
		synctest.Wait()
		require.NoError(t, AwaitErr(Accepted(t, l, watch.Task(), executor.Coalesce())))
		assert.Equal(t, Times(time.Second, 1), watch.All())
	})
}

func TestACoalesceTaskIsNotRetriedWhileAnyLaterOneWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := BulkheadOn(t, FixedPool(t, 1), 1, executor.Unbounded)
		stale := Accepted(t, l, failAfterASecond, executor.Coalesce(), retryHourly)
		synctest.Wait()
		Accepted(t, l, Noop, executor.Coalesce())
		Accepted(t, l, Noop)
		require.True(t, Accepted(t, l, Noop, executor.Coalesce()).Cancel())
		assert.ErrorIs(t, AwaitErr(stale), executor.ErrDiscarded)
	})
}

func TestATaskThatReplacesOneOnALentSlotDoesNotPassTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := BulkheadOn(t, FixedPool(t, 2), 1, executor.Unbounded)
		var order Recorder[int]
		Accepted(t, l, func(ctx context.Context) error {
			time.Sleep(time.Second)
			_ = SubmitAndWait(ctx, l, failAfterASecond, executor.Coalesce(), retryHourly)
			return nil
		})
		Accepted(t, l, Adding(&order, 1))
		time.Sleep(time.Minute)
		Accepted(t, l, Adding(&order, 2), executor.Coalesce())
		synctest.Wait()
		assert.Equal(t, []int{1, 2}, order.All())
	})
}
