package executorriver_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// eachKindOfStep runs test with both of River's functions that run a step.
func eachKindOfStep(t *testing.T, test func(t *testing.T, step func(context.Context, string, func(context.Context) error))) {
	t.Run("ResumableStep", func(t *testing.T) {
		test(t, func(ctx context.Context, name string, body func(context.Context) error) {
			river.ResumableStep(ctx, name, nil, body)
		})
	})
	t.Run("ResumableStepCursor", func(t *testing.T) {
		test(t, func(ctx context.Context, name string, body func(context.Context) error) {
			river.ResumableStepCursor(ctx, name, nil, func(ctx context.Context, _ int) error { return body(ctx) })
		})
	})
}

func TestAFailedStepFailsTheTaskWithItsError(t *testing.T) {
	eachKindOfStep(t, func(t *testing.T, step func(context.Context, string, func(context.Context) error)) {
		outcomes := make(chan error, 1)
		p := newPool(t, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { outcomes <- o.Err },
		}))
		m := newDatabase(t).start(t, p, func(ctx context.Context, _ mail) error {
			step(ctx, "only", func(context.Context) error { return assert.AnError })
			return nil
		})
		m.insert(t)
		assert.Equal(t, assert.AnError.Error(), m.next(t, river.EventKindJobFailed).Errors[0].Error)
		assert.Equal(t, assert.AnError, <-outcomes)
		assert.EqualValues(t, 1, p.Stats().Failed)
	})
}

func TestShutdownNowInMidStepSpendsNoAttemptAndTheJobResumesAtThatStep(t *testing.T) {
	eachKindOfStep(t, func(t *testing.T, step func(context.Context, string, func(context.Context) error)) {
		var firstRuns, secondRuns atomic.Int32
		midStep := make(chan struct{})
		work := func(ctx context.Context, _ mail) error {
			step(ctx, "first", func(context.Context) error { firstRuns.Add(1); return nil })
			step(ctx, "second", func(ctx context.Context) error {
				if secondRuns.Add(1) > 1 {
					return nil
				}
				close(midStep)
				return untilCancelled(ctx)
			})
			return nil
		}
		db, stopped, other := newDatabase(t), newPool(t), newPool(t)
		m := db.start(t, stopped, work)
		m.insert(t)
		<-midStep
		stopped.ShutdownNow()
		assert.Zero(t, m.next(t, river.EventKindJobSnoozed).Attempt)
		require.NoError(t, m.Stop(t.Context()))

		assert.Empty(t, db.start(t, other, work).next(t, river.EventKindJobCompleted).Errors)
		assert.EqualValues(t, 1, firstRuns.Load())
		assert.EqualValues(t, 2, secondRuns.Load())
		assert.EqualValues(t, 1, other.Stats().Succeeded)
	})
}

func TestAStepThatCancelsItsJobIsObeyedDuringShutdownNow(t *testing.T) {
	p := newPool(t)
	m := newDatabase(t).start(t, p, func(ctx context.Context, _ mail) error {
		river.ResumableStep(ctx, "only", nil, func(context.Context) error {
			p.ShutdownNow()
			return river.JobCancel(assert.AnError)
		})
		return nil
	})
	m.insert(t)
	assert.Equal(t, rivertype.JobStateCancelled, m.next(t, river.EventKindJobCancelled).State)
}
