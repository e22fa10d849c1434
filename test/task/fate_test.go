package task_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// droppedChild returns the error of a task that was cancelled before it started.
func droppedChild(t *testing.T) error {
	p := FixedPool(t, 1)
	p.Pause()
	f := Accepted(t, p, Forbidden(t))
	f.Cancel()
	return AwaitErr(f)
}

// pathError is an error that errors.As can find.
type pathError struct{ error }

func (e pathError) Unwrap() error { return e.error }

func TestTheErrorOfATaskThatRanNeverMatchesErrNotRun(t *testing.T) {
	for name, wrap := range map[string]func(error) error{
		"as it is": func(err error) error { return err },
		"wrapped":  func(err error) error { return fmt.Errorf("charging: %w", pathError{err}) },
		"joined":   func(err error) error { return errors.Join(ErrTask, pathError{err}) },
	} {
		t.Run(name, func(t *testing.T) {
			var heard Recorder[error]
			OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, _ Owner) {
				before, returned := len(heard.All()), wrap(droppedChild(t))
				require.NoError(t, e.ExecuteContext(t.Context(), Failing(returned)))
				heard.Add(ErrorNow(t, Accepted(t, e, Failing(returned), executor.OnDone(heard.Add))))
				require.Len(t, heard.All()[before:], 5, "the handler, the hook twice, OnDone and the future")
				for _, err := range heard.All()[before:] {
					RequireRanAndFailed(t, err, context.Canceled)
					require.EqualError(t, err, returned.Error())
					require.Equal(t, errors.Is(returned, ErrTask), errors.Is(err, ErrTask))
					require.Equal(t, errors.As(returned, new(pathError)), errors.As(err, new(pathError)))
				}
			}, executor.WithErrorHandler(func(_ executor.Task, err error) { heard.Add(err) }),
				executor.WithHooks(executor.Hooks{AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { heard.Add(o.Err) }}))
		})
	}
}

func TestNoWayOfRunningATaskLetsItsErrorMatchErrNotRun(t *testing.T) {
	type task = func(context.Context) error
	for name, run := range map[string]func(*testing.T, task) error{
		"on its caller": func(t *testing.T, fn task) error {
			p, _, _ := SaturatedPool(t, executor.WithRejectPolicy(executor.CallerRuns))
			return SubmitAndWait(t.Context(), p, fn)
		},
		"on a loan": func(t *testing.T, fn task) (err error) {
			p := FixedPool(t, 1)
			RequireSucceeded(t, Accepted(t, p, func(ctx context.Context) error { err = SubmitAndWait(ctx, p, fn); return nil }))
			return err
		},
		"as a panic": func(t *testing.T, fn task) error {
			return SubmitAndWait(t.Context(), FixedPool(t, 1, new(HandlerLog).Option()), func(ctx context.Context) error { panic(fn(ctx)) })
		},
		"in a group": func(t *testing.T, fn task) error {
			g := executor.NewGroup(t.Context(), FixedPool(t, 1))
			require.NoError(t, g.Go(t.Context(), fn))
			return g.Wait()
		},
		"in InvokeAll": func(t *testing.T, fn task) error {
			results, err := executor.InvokeAll(t.Context(), FixedPool(t, 1), IntTasks{Valued(fn)})
			RequireRanAndFailed(t, results[0].Err)
			return err
		},
		"in InvokeAny": func(t *testing.T, fn task) error {
			return Refusal(executor.InvokeAny(t.Context(), FixedPool(t, 1), IntTasks{Valued(fn)}))
		},
		"in Map": func(t *testing.T, fn task) error {
			_, errs := Gather(executor.Map(t.Context(), FixedPool(t, 1), Below(1), func(ctx context.Context, _ int) (int, error) { return 0, fn(ctx) }))
			return errors.Join(errs...)
		},
		"in a series": func(t *testing.T, fn task) error {
			s := TimerPool(t, 1, new(HandlerLog).Option())
			return ErrorNow(t, Granted(s.ScheduleAtFixedRate(t.Context(), 0, time.Second, fn, executor.StopOnError())))
		},
	} {
		InBubble(t, name, func(t *testing.T) {
			RequireRanAndFailed(t, run(t, Failing(droppedChild(t))), context.Canceled)
		})
	}
}

func TestATaskOrSeriesThatRanDoesNotMatchErrNotRunThroughItsContextsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := TimerPool(t, 2)
		ctx, cancel := context.WithCancelCause(t.Context())
		task := Granted(s.Submit(ctx, CauseOfEnd))
		series := Granted(s.ScheduleAtFixedRate(ctx, 0, time.Hour, Noop))
		synctest.Wait()
		cancel(droppedChild(t))
		RequireRanAndFailed(t, ErrorNow(t, task), context.Canceled)
		RequireEndedAfterRunning(t, series, context.Canceled)
	})
}

func TestATaskThatReturnsAnotherTasksFateIsCountedAsFailed(t *testing.T) {
	fates := []error{executor.ErrNotRun, executor.ErrDiscarded, executor.ErrGoexit, executor.ErrShutdown, executor.ErrFull, &executor.PanicError{Value: "a child's"}}
	var log HandlerLog
	OnEachExecutor(t, 1, func(t *testing.T, e executor.Executor, p Owner) {
		for _, fate := range fates {
			f := Accepted(t, e, Failing(fate))
			RequireRanAndFailed(t, ErrorNow(t, f))
			require.Equal(t, executor.TaskDone, f.State())
		}
		require.EqualValues(t, len(fates), RequireAllEnded(t, p).Failed)
		require.Empty(t, log.Errs.All(), "none of them panicked")
	}, log.Option())
}
