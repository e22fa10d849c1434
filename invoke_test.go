package executor_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

type intTasks = []func(context.Context) (int, error)

// answering is a task that returns v and err after d, unless its context ends first.
func answering(d time.Duration, v int, err error) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		if err := taking(d)(ctx); err != nil {
			return 0, err
		}
		return v, err
	}
}

func TestInvokeAllReturnsEachResultInItsPlaceThoughTheMiddleTaskFails(t *testing.T) {
	for name, workers := range map[string]int{"one worker": 1, "three workers": 3} {
		t.Run(name, func(t *testing.T) {
			onTinyExecutors(t, workers, func(t *testing.T, e executor.Executor, _ owner) {
				results, err := executor.InvokeAll(t.Context(), e, intTasks{answering(3, 1, nil), answering(1, 2, errFirst), answering(2, 3, nil)})
				require.Equal(t, []executor.Result[int]{{Value: 1}, {Value: 2, Err: errFirst}, {Value: 3}}, results)
				require.ErrorIs(t, err, errFirst)
			})
		})
	}
}

func TestInvokeAllPacesItselfAndJoinsEveryError(t *testing.T) {
	onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p owner) {
		fns := slices.Repeat(intTasks{answering(time.Second, 1, nil)}, 20)
		fns[0], fns[19] = answering(1, 0, errFirst), func(context.Context) (int, error) { panic(errSecond) }
		results, err := executor.InvokeAll(t.Context(), e, fns)
		require.ErrorIs(t, err, errFirst)
		require.ErrorIs(t, err, errSecond)
		require.ErrorAs(t, results[19].Err, new(*executor.PanicError))
		require.EqualValues(t, 18, requireAllEnded(t, p).Succeeded)
	}, new(handlerLog).option())
}

func TestInvokeAllKeepsToMaxInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(crowd)
		fns := slices.Repeat(intTasks{func(ctx context.Context) (int, error) { return 0, c.visit(ctx) }}, 10)
		require.NoError(t, refusal(executor.InvokeAll(t.Context(), fixedPool(t, 8), fns, executor.MaxInFlight(2))))
		require.Equal(t, 2, c.peak())
	})
}

func TestInvokeAllAccountsForEveryFunctionWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := fixedPool(t, 1, executor.WithQueueCap(1))
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		results, err := executor.InvokeAll(ctx, p, slices.Repeat(intTasks{answering(time.Minute, 1, nil)}, 5))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Len(t, results, 5)
		require.Equal(t, executor.Result[int]{Value: 1}, results[0])
		requireNeverRan(t, results[2].Err, context.DeadlineExceeded)
		for _, r := range results[1:] {
			require.ErrorIs(t, r.Err, context.DeadlineExceeded)
		}
		requireAllEnded(t, p)
	})
}

func TestInvokeAnyReturnsTheFirstSuccessAndCancelsAndOutlastsTheRest(t *testing.T) {
	onTinyExecutors(t, 3, func(t *testing.T, e executor.Executor, p owner) {
		w := newStopwatch()
		v, err := executor.InvokeAny(t.Context(), e, intTasks{
			answering(time.Second, 1, errFirst),
			func(ctx context.Context) (int, error) { <-ctx.Done(); time.Sleep(time.Minute); return 2, nil },
			answering(2*time.Second, 3, nil),
		})
		require.NoError(t, err)
		require.Equal(t, 3, v)
		require.Equal(t, 62*time.Second, w.elapsed())
		requireAllEnded(t, p)
	})
}

func TestInvokeAnyStartsNothingAfterASuccess(t *testing.T) {
	onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p owner) {
		v, err := executor.InvokeAny(t.Context(), e, slices.Repeat(intTasks{answering(time.Second, 1, nil)}, 100))
		require.NoError(t, err)
		require.Equal(t, 1, v)
		stats := requireAllEnded(t, p)
		require.EqualValues(t, 1, stats.Succeeded+stats.Failed)
		require.LessOrEqual(t, stats.Accepted+stats.Rejected, uint64(4))
	})
}

func TestInvokeAnyJoinsTheErrorsIfNoneSucceeds(t *testing.T) {
	onTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, _ owner) {
		v, err := executor.InvokeAny(t.Context(), e, intTasks{answering(1, 1, errFirst), answering(1, 2, errSecond)})
		require.Zero(t, v)
		require.ErrorIs(t, err, errFirst)
		require.ErrorIs(t, err, errSecond)
	})
}

func TestTheInvokeFunctionsReportAShutDownPool(t *testing.T) {
	p, fns := fixedPool(t, 1), intTasks{answering(0, 1, nil)}
	p.Shutdown()
	results, err := executor.InvokeAll(t.Context(), p, fns)
	require.ErrorIs(t, err, executor.ErrShutdown)
	require.Equal(t, []executor.Result[int]{{Err: executor.ErrShutdown}}, results)
	require.ErrorIs(t, refusal(executor.InvokeAny(t.Context(), p, fns)), executor.ErrShutdown)
}

func TestTheInvokeFunctionsRunNothingOnBadInput(t *testing.T) {
	p, ctx, good := fixedPool(t, 1), t.Context(), answering(0, 1, nil)
	for names, err := range map[string]error{
		"function 1 is nil": refusal(executor.InvokeAll(ctx, p, intTasks{good, nil})),
		"function 2 is nil": refusal(executor.InvokeAny(ctx, p, intTasks{good, good, nil})),
		"no functions":      refusal(executor.InvokeAny(ctx, p, intTasks{})),
		"executor is nil":   refusal(executor.InvokeAll(ctx, nil, intTasks{good})),
		"MaxInFlight is -1": refusal(executor.InvokeAny(ctx, p, intTasks{good}, executor.MaxInFlight(-1))),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, names)
	}
	results, err := executor.InvokeAll(ctx, p, intTasks{})
	require.NoError(t, err, "no functions is no fault of InvokeAll")
	require.Empty(t, results)
	require.Zero(t, p.Stats().Accepted)
}
