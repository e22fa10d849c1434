package task_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// abruptExits are the ways in which user code can end without returning, with the error that each gives.
var abruptExits = map[string]struct {
	do  func()
	err error
}{
	"panic":  {func() { panic(ErrTask) }, ErrTask},
	"Goexit": {runtime.Goexit, executor.ErrGoexit},
}

func TestAPanicOrGoexitInATaskIsReportedAndCostsNoWorker(t *testing.T) {
	for name, exit := range abruptExits {
		t.Run(name, func(t *testing.T) {
			ForEachQueue(t, 32, func(t *testing.T, queue executor.Option) {
				var handler HandlerLog
				p := FixedPool(t, 2, queue, handler.Option())
				for range 5 {
					require.NoError(t, p.Execute(exit.do))
					assert.ErrorIs(t, AwaitErr(Accepted(t, p, func(context.Context) error { exit.do(); return nil })), exit.err)
				}
				synctest.Wait()
				assert.Equal(t, executor.Stats{Core: 2, Max: 2, Workers: 2, Largest: 2, QueueCap: 32, Accepted: 10, Panicked: 10}, p.Stats())

				release := HoldWorkers(t, p, 2)
				for range 5 {
					require.NoError(t, p.Execute(exit.do))
				}
				p.Shutdown() // the queue drains though each task ends its goroutine
				release()
				require.NoError(t, p.Close())
				assert.Len(t, handler.Errs.All(), 15)
				for _, err := range handler.Errs.All() {
					assert.ErrorIs(t, err, exit.err)
				}
			})
		})
	}
}

func TestWorkerHooksComeInPairsAcrossGoexit(t *testing.T) {
	var calls Recorder[string]
	p := FixedPool(t, 1, new(HandlerLog).Option(), executor.WithHooks(executor.Hooks{
		WorkerStart: func() { calls.Add("start") },
		WorkerExit:  func() { calls.Add("exit") },
	}))
	require.NoError(t, p.Execute(runtime.Goexit))
	require.NoError(t, p.Close())
	assert.Equal(t, []string{"start", "exit", "start", "exit"}, calls.All())
}

func explode(context.Context) error { panic("boom") }

func TestAPanicErrorHasTheValueAndTheStackOfThePanic(t *testing.T) {
	err := AwaitErr(Accepted(t, FixedPool(t, 1, new(HandlerLog).Option()), explode))
	var pe *executor.PanicError
	require.ErrorAs(t, err, &pe)
	assert.Equal(t, "boom", pe.Value)
	assert.Contains(t, string(pe.Stack), "task_test.explode(")
	assert.EqualError(t, err, "executor: panic: boom")
	assert.NoError(t, errors.Unwrap(err))
	assert.NotErrorIs(t, err, executor.ErrNotRun)
}

func TestPanicNilIsAPanicUnderEitherSetting(t *testing.T) {
	for _, setting := range []string{"panicnil=0", "panicnil=1"} {
		t.Setenv("GODEBUG", setting)
		err := AwaitErr(Accepted(t, FixedPool(t, 1, new(HandlerLog).Option()), func(context.Context) error { panic(nil) }))
		var pe *executor.PanicError
		require.ErrorAs(t, err, &pe)
		assert.Equal(t, setting == "panicnil=1", pe.Value == nil)
	}
}

func TestTheErrorHandlerGetsEveryPanicAndWhatNobodyElseHears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		var done Recorder[error]
		p := FixedPool(t, 1, handler.Option())
		release := HoldWorkers(t, p, 1)
		ending, cancel := context.WithCancel(t.Context())
		for _, c := range []struct {
			name string
			ctx  context.Context
			fn   func(context.Context) error
		}{
			{"drop", ending, Noop},
			{"success", t.Context(), Noop},
			{"failure", t.Context(), func(context.Context) error { return ErrTask }},
			{"panic", t.Context(), explode},
		} {
			require.NoError(t, p.ExecuteContext(c.ctx, c.fn, executor.Named(c.name)))
			require.NoError(t, p.ExecuteContext(c.ctx, c.fn, executor.Named(c.name+" with OnDone"), executor.OnDone(done.Add)))
			_, err := p.Submit(c.ctx, c.fn, executor.Named(c.name+" with a future"))
			require.NoError(t, err)
		}
		cancel()
		synctest.Wait()
		release()
		require.NoError(t, p.Close())

		var names []string
		for _, task := range handler.Tasks.All() {
			names = append(names, task.Name())
		}
		require.Equal(t, []string{"drop", "failure", "panic", "panic with OnDone", "panic with a future"}, names)
		errs := handler.Errs.All()
		assert.ErrorIs(t, errs[0], executor.ErrNotRun)
		assert.Equal(t, ErrTask, errs[1])
		assert.Equal(t, []error{errs[0], nil, ErrTask, errs[3]}, done.All())
	})
}

func TestTheDefaultHandlerLogsAllButDiscards(t *testing.T) {
	const name = "a \"pool\"\n%d"
	p := FixedPool(t, 1, executor.WithName(name), executor.WithQueueCap(2), executor.WithRejectPolicy(executor.Discard))
	logged := CaptureSlog(t) // the logger is looked up at each failure, not when the pool is built
	release := HoldWorkers(t, p, 1)
	require.NoError(t, p.ExecuteContext(t.Context(), func(context.Context) error { return ErrTask }, executor.Named("fails")))
	require.NoError(t, p.ExecuteContext(t.Context(), explode, executor.Named("panics")))
	require.NoError(t, p.ExecuteContext(t.Context(), Noop, executor.Named("discarded")))
	release()
	require.NoError(t, p.Close())

	records := logged()
	require.Len(t, records, 2)
	assert.Equal(t, LogRecord{Level: "ERROR", Pool: name, Task: "fails", Error: ErrTask.Error()}, records[0])
	assert.Equal(t, "executor: panic: boom", records[1].Error)
	assert.Contains(t, records[1].Stack, "task_test.explode(")
}

func TestTheDefaultHandlerLogsAFailureThatWrapsAnotherTasksDiscard(t *testing.T) {
	logged := CaptureSlog(t)
	p := FixedPool(t, 1)
	require.NoError(t, p.ExecuteContext(t.Context(), func(context.Context) error { return fmt.Errorf("saving: %w", executor.ErrDiscarded) }))
	require.NoError(t, p.Close())
	assert.Len(t, logged(), 1)
}

func TestAFailingErrorHandlerHasBothErrorsLogged(t *testing.T) {
	for name, exit := range abruptExits {
		InBubble(t, name, func(t *testing.T) {
			logged := CaptureSlog(t)
			p := FixedPool(t, 1, executor.WithErrorHandler(func(executor.Task, error) { exit.do() }))
			require.NoError(t, p.Execute(func() { panic("boom") }))
			AssertPanicked(t, AwaitErr(Accepted(t, p, explode)), "boom")
			require.NoError(t, AwaitErr(Accepted(t, p, Noop)))
			require.NoError(t, p.Close())

			records := logged()
			require.Len(t, records, 4)
			for pair := range slices.Chunk(records, 2) {
				assert.Contains(t, pair[0].Error, "boom")
				assert.Contains(t, pair[1].Error, exit.err.Error())
			}
		})
	}
}

func TestWithoutPanicRecoveryAPanicInATaskCrashesTheProcess(t *testing.T) {
	const variable = "EXECUTOR_TEST_CRASH"
	ways := map[string]func(*executor.Pool){
		"Execute": func(p *executor.Pool) {
			_ = p.Execute(func() { _ = explode(t.Context()) })
			_ = p.Close()
		},
		"Submit": func(p *executor.Pool) { _ = AwaitErr(Accepted(t, p, explode)) },
		"CallerRuns": func(p *executor.Pool) {
			HoldWorkers(t, p, 1)
			defer func() { _ = recover() }() // as net/http would
			Accepted(t, p, explode, executor.OnFull(executor.CallerRuns))
		},
	}
	if way := ways[os.Getenv(variable)]; way != nil {
		way(FixedPool(t, 1, executor.WithoutPanicRecovery(), executor.WithQueueCap(0)))
		return
	}
	for name := range ways {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
		child.Env = append(os.Environ(), variable+"="+name, "GOTRACEBACK=single")
		out, err := child.CombinedOutput()
		assert.EqualError(t, err, "exit status 2", name)
		assert.Contains(t, string(out), "panic: boom", name)
		assert.Contains(t, string(out), "task_test.explode(", name)
	}
}

func TestWithoutPanicRecoveryGoexitAndPanicsInHooksAreStillReported(t *testing.T) {
	var handler HandlerLog
	p := FixedPool(t, 1, executor.WithoutPanicRecovery(), handler.Option(), executor.WithHooks(executor.Hooks{
		Terminated: func() { panic("boom") },
	}))
	require.NoError(t, p.Execute(runtime.Goexit))
	require.NoError(t, p.Close())
	errs := handler.Errs.All()
	require.Len(t, errs, 2)
	assert.ErrorIs(t, errs[0], executor.ErrGoexit)
	AssertPanicked(t, errs[1], "boom")
}
