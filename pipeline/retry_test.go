package pipeline_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/pipeline"
)

// threeAttempts tries a task three times, a minute apart.
var threeAttempts = executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return time.Minute, attempt < 3 })

// succeedAtAttempt fails until attempt n.
func succeedAtAttempt(ctx context.Context, n int) (int, error) {
	if executor.Attempt(ctx) < n {
		return 0, errBad
	}
	return n, nil
}

// outsideAndInside runs test with a pool of one worker, once from outside the pool and once in its task.
func outsideAndInside(t *testing.T, test func(*testing.T, context.Context, *executor.Pool)) {
	InBubble(t, "outside", func(t *testing.T) { test(t, t.Context(), FixedPool(t, 1)) })
	InBubble(t, "inside", func(t *testing.T) {
		p := FixedPool(t, 1)
		inTask(t, p, func(ctx context.Context) { test(t, ctx, p) })
	})
}

func TestARetriedItemKeepsItsPlaceAndOnlyItsLastAttemptIsYielded(t *testing.T) {
	outsideAndInside(t, func(t *testing.T, ctx context.Context, p *executor.Pool) {
		got := timeline(ctx, pipeline.Map(script(2, 1, 9, 3, hour), p, 4, succeedAtAttempt, threeAttempts))
		assert.Equal(t, []string{"2 at 1m0s", "1 at 1m0s", "bad at 2m0s", "3 at 2m0s"}, got)
	})
}

func TestAnItemBetweenAttemptsHoldsUpNoOtherInAnUnorderedStage(t *testing.T) {
	outsideAndInside(t, func(t *testing.T, ctx context.Context, p *executor.Pool) {
		got := timeline(ctx, pipeline.MapUnordered(script(3, 2, 1, second, 1, hour), p, 4, succeedAtAttempt, threeAttempts))
		assert.Equal(t, []string{"1 at 0s", "1 at 1s", "2 at 1m0s", "3 at 2m0s"}, got)
	})
}

func TestABreakEndsTheItemsBetweenAttemptsAtOnce(t *testing.T) {
	outsideAndInside(t, func(t *testing.T, ctx context.Context, p *executor.Pool) {
		start := time.Now()
		for _, err := range pipeline.MapUnordered(values(3, 3, 1), p, 4, succeedAtAttempt, threeAttempts)(ctx) {
			assert.NoError(t, err)
			break
		}
		assert.Zero(t, time.Since(start))
		assert.Zero(t, p.Stats().Queued)
	})
}

func TestABulkheadsRatePacesAStageWithItsRetries(t *testing.T) {
	outsideAndInside(t, func(t *testing.T, ctx context.Context, p *executor.Pool) {
		bulkhead := BulkheadOn(t, p, 2, 4)
		require.NoError(t, bulkhead.SetRate(executor.Rate{PerSecond: 1}))
		got := timeline(ctx, pipeline.MapUnordered(values(1, 2, 1), bulkhead, 4, succeedAtAttempt, threeAttempts))
		assert.Equal(t, []string{"1 at 0s", "1 at 2s", "2 at 1m1s"}, got)
	})
}

func TestAnItemThatIsCoalescedAwayIsYieldedAsDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		latest := BulkheadOn(t, FixedPool(t, 1), 1, 1)
		got, errs := collect(t.Context(), pipeline.Map(script(5, second, 6, 7), latest, 4, sleepSeconds, executor.Coalesce()))
		assert.Equal(t, []int{5, 7}, got)
		require.Len(t, errs, 1)
		assert.ErrorIs(t, errs[0], executor.ErrDiscarded)
	})
}
