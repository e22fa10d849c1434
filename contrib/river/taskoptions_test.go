package executorriver_test

// These tests give jobs the task options that make a task wait outside the queue.

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
)

var retryOnce = executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return time.Minute, attempt == 1 })

func fail(context.Context) error { return assert.AnError }

func TestShutdownNowSnoozesAJobThatWaitsForARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		result := pull(t.Context(), executorriver.Middleware(p, retryOnce), row, fail)
		require.Empty(t, result)
		p.ShutdownNow()
		requireSnoozed(t, <-result)
	})
}

func TestOnlyTheLastRunOfARetriedJobCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		work := func(ctx context.Context) error {
			if executor.Attempt(ctx) == 1 {
				return river.JobCancel(nil)
			}
			panic("boom")
		}
		p := newPool(t)
		assert.PanicsWithValue(t, "boom", func() { _ = executorriver.Middleware(p, retryOnce).Work(t.Context(), row, work) })

		d, s := newDispatcher(t, p, work, retryOnce)
		dispatch(t, d, mail{})
		require.NoError(t, p.Close())
		s.requireCounts(t, 1, 0)
	})
}

func TestShutdownNowTreatsLocalJobsThatWaitForARetryAsQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, p := captureLog(t), newPool(t)
		d, s := newDispatcher(t, p, fail, retryOnce)
		s.before = func(context.Context) error { s.before = untilCancelled; return nil }
		for range 50 {
			dispatch(t, d, mail{})
		}
		synctest.Wait()
		began := time.Now()
		p.ShutdownNow()
		require.NoError(t, p.Close())
		assert.Equal(t, 10*time.Second, time.Since(began))
		s.requireCounts(t, 1, 49)
		assert.Empty(t, *log)
	})
}

func TestADependencysErrorNeitherCancelsNorDelaysAJob(t *testing.T) {
	for _, err := range []error{river.JobCancel(nil), river.JobSnooze(time.Hour), &executor.PanicError{Value: "boom"}} {
		p, failed := newPool(t), executor.DependsOn(executor.Resolved(0, err))
		requireSnoozed(t, executorriver.Middleware(p, failed).Work(t.Context(), row, mustNotRun(t)))

		d, s := newDispatcher(t, p, mustNotRun(t), failed)
		dispatch(t, d, mail{})
		require.NoError(t, p.Close())
		s.requireCounts(t, 1, 0)
		assert.Nil(t, (<-s.inserted).opts)
	}
}
