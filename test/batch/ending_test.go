package batch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

func TestMapEndsWithItsContextsErrorIfThatStoppedItsInput(t *testing.T) {
	for name, mapper := range map[string]IntMapper{"Map": executor.Map[int, int], "MapUnordered": executor.MapUnordered[int, int]} {
		for _, items := range []int{0, 3} {
			for mode, opts := range map[string][]executor.BatchOption{"": nil, "ContinueOnError": {executor.ContinueOnError()}} {
				InBubble(t, fmt.Sprint(name, "/", items, mode), func(t *testing.T) {
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					defer cancel()
					input := func(yield func(int) bool) {
						Below(items)(yield)
						<-ctx.Done()
					}
					values, errs := Gather(mapper(ctx, FixedPool(t, 2), input, echo, opts...))
					require.Len(t, values, items)
					require.Len(t, errs, 1)
					require.ErrorIs(t, errs[0], context.DeadlineExceeded)
				})
			}
		}
	}
}

// requireSaidOnce checks that err gives the reason on one line, with the count.
func requireSaidOnce(t *testing.T, err, reason error, count int) {
	t.Helper()
	require.ErrorIs(t, err, reason)
	require.LessOrEqual(t, strings.Count(err.Error(), "\n"), 5)
	require.Equal(t, 1, strings.Count(err.Error(), reason.Error()), err)
	require.Regexp(t, fmt.Sprintf(`\b%d\b`, count), err.Error())
}

func TestAGroupWhoseDeadlinePassesGivesItOnceWithACount(t *testing.T) {
	OnEachExecutor(t, 2, func(t *testing.T, e executor.Executor, p Owner) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		p.Pause()
		g := executor.NewGroup(ctx, e, executor.ContinueOnError())
		for range 10_000 {
			require.NoError(t, g.Go(ctx, Forbidden(t)))
		}
		err := g.Wait()
		requireSaidOnce(t, err, context.DeadlineExceeded, 10_000)
		require.ErrorIs(t, err, executor.ErrNotRun)
	})
}

func TestAJoinedErrorStaysShortWhenOneReasonBothDropsAndRefusesTasks(t *testing.T) {
	fns := slices.Repeat(IntTasks{Valued(Sleeping(time.Minute))}, 10_000)
	for name, batch := range map[string]func(context.Context, executor.Executor) error{
		"Group": func(ctx context.Context, e executor.Executor) error {
			g := executor.NewGroup(ctx, e, executor.ContinueOnError())
			for range fns {
				_ = g.Go(ctx, Sleeping(time.Minute)) // Wait returns it
			}
			return g.Wait()
		},
		"InvokeAll": func(ctx context.Context, e executor.Executor) error { return Refusal(executor.InvokeAll(ctx, e, fns)) },
		"InvokeAny": func(ctx context.Context, e executor.Executor) error { return Refusal(executor.InvokeAny(ctx, e, fns)) },
	} {
		for _, reason := range []error{context.DeadlineExceeded, executor.ErrShutdown} {
			InBubble(t, name+"/"+reason.Error(), func(t *testing.T) {
				p := FixedPool(t, 2)
				p.Pause()
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				if errors.Is(reason, executor.ErrShutdown) {
					time.AfterFunc(time.Second, func() { p.ShutdownNow() })
				}
				err := batch(ctx, p)
				require.ErrorIs(t, err, reason)
				require.LessOrEqual(t, strings.Count(err.Error(), reason.Error()), 2, "once for the drops and once for the refusals, at most")
				require.Less(t, len(err.Error()), 500)
			})
		}
	}
}

func TestAJoinedErrorCountsEachReasonForDropsAndKeepsEveryFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := FixedPool(t, 1)
		g := executor.NewGroup(t.Context(), p, executor.ContinueOnError())
		require.NoError(t, g.Go(t.Context(), Failing(ErrFirst)))
		require.NoError(t, g.Go(t.Context(), Failing(ErrSecond)))
		synctest.Wait()
		p.Pause()
		for range 70 {
			require.NoError(t, g.Go(t.Context(), Forbidden(t), executor.MaxWait(time.Second)))
		}
		for range 90 {
			require.NoError(t, g.Go(t.Context(), Forbidden(t)))
		}
		Elapse(time.Second)
		p.ShutdownNow()
		err := g.Wait()
		requireSaidOnce(t, err, executor.ErrFull, 70)
		requireSaidOnce(t, err, executor.ErrShutdown, 90)
		require.ErrorIs(t, err, ErrFirst)
		require.ErrorIs(t, err, ErrSecond)
	})
}
