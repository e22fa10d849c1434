package held_test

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

func TestABadOptionForAHeldTaskIsErrInvalidAndChangesNothing(t *testing.T) {
	done := executor.Resolved(0, nil)
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		before := p.Stats()
		for name, opts := range map[string][]executor.TaskOption{
			"Retry of nil":           {executor.Retry(nil)},
			"a nil dependency":       {executor.DependsOn(done, nil)},
			"a nil future":           {executor.DependsOn((*executor.Future[int])(nil))},
			"a nil scheduled future": {executor.DependsOn(SeriesFuture(nil))},
			"a zero future":          {executor.DependsOn(new(executor.Future[int]))},
			"a zero scheduled one":   {executor.DependsOn(new(executor.ScheduledFuture[int]))},
			"Coalesce, DependsOn":    {executor.Coalesce(), executor.DependsOn(done)},
			"DependsOn, Coalesce":    {executor.DependsOn(done), executor.Coalesce()},
		} {
			AssertInvalid(t, Refusal(e.Submit(t.Context(), Forbidden(t), opts...)), "")
			assert.ErrorIs(t, e.ExecuteContext(t.Context(), Forbidden(t), opts...), executor.ErrInvalid, name)
			assert.ErrorIs(t, Refusal(executor.InvokeAll(t.Context(), e, IntTasks{Valued(Forbidden(t))}, executor.EachTask(opts...))), executor.ErrInvalid, name)
		}
		var noContext context.Context
		for _, err := range []error{
			Refusal(executor.Then(noContext, e, done, increment)),
			Refusal(executor.Then(t.Context(), nil, done, increment)),
			Refusal(executor.Then(t.Context(), e, nil, increment)),
			Refusal(executor.Then(t.Context(), e, new(executor.Future[int]), increment)),
			Refusal(executor.Then[int, int](t.Context(), e, done, nil)),
			Refusal(executor.Then(t.Context(), e, done, increment, executor.Coalesce())),
		} {
			AssertInvalid(t, err, "")
		}
		require.Equal(t, before, p.Stats())
	})
}

func TestAnOptionWhereItDoesNotApplyIsErrInvalidAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, s, ctx := FixedPool(t, 1), TimerPool(t, 1), t.Context()
		AssertInvalid(t, Refusal(p.Submit(ctx, Forbidden(t), executor.Coalesce())), "Coalesce")
		AssertInvalid(t, Refusal(s.Submit(ctx, Forbidden(t), executor.Coalesce())), "Coalesce")
		AssertInvalid(t, executor.NewGroup(ctx, p).Go(ctx, Forbidden(t), executor.Coalesce()), "Coalesce")
		AssertInvalid(t, Refusal(s.ScheduleAtFixedRate(ctx, 0, time.Second, Forbidden(t), RetryEvery(0))), "Retry")
		AssertInvalid(t, Refusal(s.ScheduleWithFixedDelay(ctx, 0, time.Second, Forbidden(t), RetryEvery(0))), "Retry")
		AssertInvalid(t, Refusal(s.ScheduleOn(ctx, OnMultiplesOf(time.Hour), Forbidden(t), RetryEvery(0))), "Retry")
		AssertInvalid(t, Refusal(executor.New(executor.WithMaxQueued(-7))), "-7")
		AssertInvalid(t, p.Reconfigure(executor.WithWorkers(3, 3), executor.WithMaxQueued(-7)), "-7")
		require.Equal(t, 1, p.Stats().Max)
		require.Zero(t, p.Stats().Accepted+p.Stats().Rejected+s.Stats().Accepted+s.Stats().Rejected)
	})
}

func TestDependsOnKeepsItsOwnCopyOfTheList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		dep, resolve := pending(t)
		deps := []executor.Awaitable{dep}
		f := Accepted(t, p, Noop, executor.DependsOn(deps...))
		deps[0] = executor.Resolved(0, ErrTask)
		resolve(nil)
		RequireSucceeded(t, f)
	})
}
