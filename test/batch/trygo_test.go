package batch_test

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

func TestAGroupsContextEndsAtTheFirstFailureOrWhenWaitReturns(t *testing.T) {
	OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, _ Owner) {
		parent := context.WithValue(t.Context(), ValueKey{}, "kept")
		failed := executor.NewGroup(parent, e)
		require.Equal(t, "kept", failed.Context().Value(ValueKey{}))
		require.NoError(t, failed.Go(parent, Sleeping(time.Minute)))
		synctest.Wait()
		require.NoError(t, failed.Context().Err())
		require.NoError(t, failed.Go(parent, Failing(ErrTask)))
		synctest.Wait()
		require.ErrorIs(t, context.Cause(failed.Context()), ErrTask)
		require.Same(t, ErrTask, failed.Wait())

		patient := executor.NewGroup(parent, e, executor.ContinueOnError())
		require.NoError(t, patient.Go(parent, Failing(ErrTask)))
		synctest.Wait()
		require.NoError(t, patient.Context().Err())
		require.ErrorIs(t, patient.Wait(), ErrTask)
		require.Error(t, patient.Context().Err())
	})
}

func TestTheContextOfAGroupWithBadArgumentsHasEnded(t *testing.T) {
	require.Error(t, executor.NewGroup(t.Context(), nil).Context().Err())
}

func TestTryGoGivesErrFullAtOnceAndThatIsNotTheGroupsError(t *testing.T) {
	for name, build := range map[string]func(*testing.T) *executor.Group{
		"MaxInFlight": func(t *testing.T) *executor.Group {
			return executor.NewGroup(t.Context(), FixedPool(t, 4), executor.MaxInFlight(2))
		},
		"the queue": func(t *testing.T) *executor.Group {
			return executor.NewGroup(t.Context(), FixedPool(t, 1, executor.WithQueueCap(1), executor.WithRejectPolicy(executor.CallerRuns)))
		},
		"a line": func(t *testing.T) *executor.Group {
			return executor.NewGroup(t.Context(), BulkheadOn(t, FixedPool(t, 4), 1, 1), executor.MaxInFlight(3), executor.ContinueOnError())
		},
	} {
		InBubble(t, name, func(t *testing.T) {
			g, w := build(t), NewStopwatch()
			for range 2 {
				require.NoError(t, g.TryGo(t.Context(), Taking(time.Second)))
				require.NoError(t, g.TryGo(t.Context(), Taking(time.Second)))
				for range 3 {
					require.ErrorIs(t, g.TryGo(t.Context(), Forbidden(t)), executor.ErrFull)
				}
				require.NoError(t, g.Context().Err())
				Elapse(time.Minute)
			}
			require.NoError(t, g.Wait())
			require.Equal(t, 2*time.Minute, w.Elapsed())
		})
	}
}

func TestTryGoFromATaskOfTheGroupIsRefusedTooWhenThereIsNoRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := executor.NewGroup(t.Context(), FixedPool(t, 1, executor.WithQueueCap(0)))
		require.NoError(t, g.Go(t.Context(), func(ctx context.Context) error {
			assert.ErrorIs(t, g.TryGo(ctx, Forbidden(t)), executor.ErrFull)
			return nil
		}))
		require.NoError(t, g.Wait())
	})
}

func TestInAllElseTryGoIsGo(t *testing.T) {
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		ctx := t.Context()
		var done Recorder[error]
		g := executor.NewGroup(ctx, e, executor.EachTask(executor.OnDone(done.Add)))
		require.NoError(t, g.TryGo(ctx, Failing(executor.ErrFull), executor.OnDone(done.Add)))
		synctest.Wait()
		require.Len(t, done.All(), 2)
		require.Error(t, g.TryGo(ctx, Forbidden(t)))
		require.ErrorIs(t, g.Wait(), executor.ErrFull, "a task's own ErrFull is a failure")

		g = executor.NewGroup(ctx, e)
		require.ErrorIs(t, g.TryGo(ctx, nil), executor.ErrInvalid)
		require.ErrorIs(t, g.Wait(), executor.ErrInvalid)

		g = executor.NewGroup(ctx, e)
		require.NoError(t, g.Wait())
		require.ErrorIs(t, g.TryGo(ctx, Forbidden(t)), executor.ErrInvalid)

		p.Shutdown()
		g = executor.NewGroup(ctx, e)
		require.ErrorIs(t, g.TryGo(ctx, Forbidden(t)), executor.ErrShutdown)
		require.ErrorIs(t, g.Wait(), executor.ErrShutdown)
	})
}
