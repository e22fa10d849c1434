package batch_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// answering is a task that returns v and err after d, unless its context ends first.
func answering(d time.Duration, v int, err error) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		if err := Taking(d)(ctx); err != nil {
			return 0, err
		}
		return v, err
	}
}

func TestInvokeAllReturnsEachResultInItsPlaceThoughTheMiddleTaskFails(t *testing.T) {
	for name, workers := range map[string]int{"one worker": 1, "three workers": 3} {
		t.Run(name, func(t *testing.T) {
			OnTinyExecutors(t, workers, func(t *testing.T, e executor.Executor, _ Owner) {
				results, err := executor.InvokeAll(t.Context(), e, IntTasks{answering(3, 1, nil), answering(1, 2, ErrFirst), answering(2, 3, nil)})
				require.Equal(t, []executor.Result[int]{{Value: 1}, {Value: 2, Err: ErrFirst}, {Value: 3}}, results)
				require.ErrorIs(t, err, ErrFirst)
			})
		})
	}
}

func TestInvokeAllPacesItselfAndJoinsEveryError(t *testing.T) {
	OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		fns := slices.Repeat(IntTasks{answering(time.Second, 1, nil)}, 20)
		fns[0], fns[19] = answering(1, 0, ErrFirst), func(context.Context) (int, error) { panic(ErrSecond) }
		results, err := executor.InvokeAll(t.Context(), e, fns)
		require.ErrorIs(t, err, ErrFirst)
		require.ErrorIs(t, err, ErrSecond)
		require.ErrorAs(t, results[19].Err, new(*executor.PanicError))
		require.EqualValues(t, 18, RequireAllEnded(t, p).Succeeded)
	}, new(HandlerLog).Option())
}

func TestInvokeAllKeepsToMaxInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(Crowd)
		fns := slices.Repeat(IntTasks{func(ctx context.Context) (int, error) { return 0, c.Visit(ctx) }}, 10)
		require.NoError(t, Refusal(executor.InvokeAll(t.Context(), FixedPool(t, 8), fns, executor.MaxInFlight(2))))
		require.Equal(t, 2, c.Peak())
	})
}

func TestInvokeAllAccountsForEveryFunctionWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1, executor.WithQueueCap(1))
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		results, err := executor.InvokeAll(ctx, p, slices.Repeat(IntTasks{answering(time.Minute, 1, nil)}, 5))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Len(t, results, 5)
		require.Equal(t, executor.Result[int]{Value: 1}, results[0])
		RequireNeverRan(t, results[2].Err, context.DeadlineExceeded)
		for _, r := range results[1:] {
			require.ErrorIs(t, r.Err, context.DeadlineExceeded)
		}
		RequireAllEnded(t, p)
	})
}

func TestInvokeAnyReturnsTheFirstSuccessAndCancelsAndOutlastsTheRest(t *testing.T) {
	OnTinyExecutors(t, 3, func(t *testing.T, e executor.Executor, p Owner) {
		w := NewStopwatch()
		v, err := executor.InvokeAny(t.Context(), e, IntTasks{
			answering(time.Second, 1, ErrFirst),
			func(ctx context.Context) (int, error) { <-ctx.Done(); time.Sleep(time.Minute); return 2, nil },
			answering(2*time.Second, 3, nil),
		})
		require.NoError(t, err)
		require.Equal(t, 3, v)
		require.Equal(t, 62*time.Second, w.Elapsed())
		RequireAllEnded(t, p)
	})
}

func TestInvokeAnyStartsNothingAfterASuccess(t *testing.T) {
	OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		v, err := executor.InvokeAny(t.Context(), e, slices.Repeat(IntTasks{answering(time.Second, 1, nil)}, 100))
		require.NoError(t, err)
		require.Equal(t, 1, v)
		stats := RequireAllEnded(t, p)
		require.EqualValues(t, 1, stats.Succeeded+stats.Failed)
		require.LessOrEqual(t, stats.Accepted+stats.Rejected, uint64(4))
	})
}

func TestInvokeAnyJoinsTheErrorsIfNoneSucceeds(t *testing.T) {
	OnTinyExecutors(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
		v, err := executor.InvokeAny(t.Context(), e, IntTasks{answering(1, 1, ErrFirst), answering(1, 2, ErrSecond)})
		require.Zero(t, v)
		require.ErrorIs(t, err, ErrFirst)
		require.ErrorIs(t, err, ErrSecond)
	})
}

func TestTheInvokeFunctionsReportAShutDownPool(t *testing.T) {
	p, fns := FixedPool(t, 1), IntTasks{answering(0, 1, nil)}
	p.Shutdown()
	results, err := executor.InvokeAll(t.Context(), p, fns)
	require.ErrorIs(t, err, executor.ErrShutdown)
	require.Equal(t, []executor.Result[int]{{Err: executor.ErrShutdown}}, results)
	require.ErrorIs(t, Refusal(executor.InvokeAny(t.Context(), p, fns)), executor.ErrShutdown)
}

func TestTheInvokeFunctionsRunNothingOnBadInput(t *testing.T) {
	p, ctx, good := FixedPool(t, 1), t.Context(), answering(0, 1, nil)
	for names, err := range map[string]error{
		"function 1 is nil": Refusal(executor.InvokeAll(ctx, p, IntTasks{good, nil})),
		"function 2 is nil": Refusal(executor.InvokeAny(ctx, p, IntTasks{good, good, nil})),
		"no functions":      Refusal(executor.InvokeAny(ctx, p, IntTasks{})),
		"executor is nil":   Refusal(executor.InvokeAll(ctx, nil, IntTasks{good})),
		"MaxInFlight is -1": Refusal(executor.InvokeAny(ctx, p, IntTasks{good}, executor.MaxInFlight(-1))),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid)
		assert.ErrorContains(t, err, names)
	}
	results, err := executor.InvokeAll(ctx, p, IntTasks{})
	require.NoError(t, err, "no functions is no fault of InvokeAll")
	require.Empty(t, results)
	require.Zero(t, p.Stats().Accepted)
}
