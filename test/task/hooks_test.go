package task_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// hookedPool returns a pool of one worker and one slot, in which every kind of
// callback calls at with its own name, and a function that brings each about.
// The calls that cause callbacks have goroutines of their own, so at may block or call Goexit.
func hookedPool(t *testing.T, at func(callback string), opts ...executor.Option) (p *executor.Pool, drive func() (ran, dropped *executor.Future[struct{}])) {
	t.Helper()
	p = FixedPool(t, 1, append(opts,
		executor.WithQueueCap(1),
		executor.WithRejectHandler(func(executor.Task) executor.RejectPolicy { at("reject handler"); return executor.Abort }),
		executor.WithHooks(executor.Hooks{
			WorkerStart:   func() { at("WorkerStart") },
			WorkerExit:    func() { at("WorkerExit") },
			BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context { at("BeforeExecute"); return ctx },
			AfterExecute:  func(context.Context, executor.Task, executor.Outcome) { at("AfterExecute") },
			Dropped:       func(executor.Task, error) { at("Dropped") },
			Terminated:    func() { at("Terminated") },
		}))...)
	return p, func() (ran, dropped *executor.Future[struct{}]) {
		gate := make(chan struct{})
		ran = Accepted(t, p, func(context.Context) error { <-gate; at("task"); return nil },
			executor.OnDone(func(error) { at("OnDone after a run") }))
		synctest.Wait()
		dropped = Accepted(t, p, Noop, executor.OnDone(func(error) { at("OnDone after a drop") }))
		GoCall(func() error { return p.Execute(func() {}) })
		GoCall(func() error { dropped.Cancel(); return nil })
		close(gate)
		synctest.Wait()
		GoCall(func() error { p.Shutdown(); return nil })
		return ran, dropped
	}
}

var callbacksInOrder = []string{
	"WorkerStart", "BeforeExecute", "reject handler", "Dropped", "OnDone after a drop",
	"task", "AfterExecute", "OnDone after a run", "WorkerExit", "Terminated",
}

func TestEachCallbackRunsOnceInItsTurnAndMayCallThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls Recorder[string]
		var p *executor.Pool
		p, drive := hookedPool(t, func(callback string) {
			calls.Add(callback)
			p.Stats()
			assert.NoError(t, p.Resize(1, 1))
		})
		drive()
		assert.Equal(t, callbacksInOrder, calls.All())
	})
}

func TestTerminationWaitsForEveryCallback(t *testing.T) {
	for _, slow := range callbacksInOrder {
		InBubble(t, slow, func(t *testing.T) {
			p, drive := hookedPool(t, func(callback string) {
				if callback == slow {
					time.Sleep(time.Hour)
				}
			})
			start := time.Now()
			ran, dropped := drive()
			require.NoError(t, p.AwaitTermination(t.Context()))
			assert.Equal(t, time.Hour, time.Since(start))
			assert.Equal(t, executor.TaskDone, ran.State())
			assert.Equal(t, executor.TaskDropped, dropped.State())
		})
	}
}

func TestAFutureResolvesOnlyAfterItsCallbacks(t *testing.T) {
	for _, slow := range []string{"AfterExecute", "OnDone after a run", "Dropped", "OnDone after a drop"} {
		InBubble(t, slow, func(t *testing.T) {
			_, drive := hookedPool(t, func(callback string) {
				if callback == slow {
					time.Sleep(time.Hour)
				}
			})
			start := time.Now()
			ran, dropped := drive()
			<-ran.Done()
			<-dropped.Done()
			assert.Equal(t, time.Hour, time.Since(start))
		})
	}
}

func TestAPanicOrGoexitInACallbackIsReportedAndChangesNothing(t *testing.T) {
	for _, faulty := range callbacksInOrder {
		if faulty == "task" || faulty == "BeforeExecute" {
			continue // these fail the task
		}
		for name, exit := range abruptExits {
			InBubble(t, name+" in "+faulty, func(t *testing.T) {
				var handler HandlerLog
				var calls Recorder[string]
				failed := false
				p, drive := hookedPool(t, func(callback string) {
					if calls.Add(callback); callback == faulty && !failed {
						failed = true
						exit.do()
					}
				}, handler.Option())
				ran, dropped := drive()
				require.NoError(t, p.AwaitTermination(t.Context()))

				assert.NoError(t, AwaitErr(ran))
				AssertDropped(t, dropped, context.Canceled)
				assert.Subset(t, calls.All(), callbacksInOrder)
				require.Len(t, handler.Errs.All(), 1)
				assert.ErrorIs(t, handler.Errs.All()[0], exit.err)
				noTask := strings.HasPrefix(faulty, "Worker") || faulty == "Terminated"
				assert.Equal(t, noTask, handler.Tasks.All()[0] == executor.Task{})
				assert.Equal(t, executor.Stats{
					State: executor.StateTerminated, Core: 1, Max: 1, Largest: 1, QueueCap: 1,
					Accepted: 2, Rejected: 1, Succeeded: 1, Canceled: 1,
				}, p.Stats())
			})
		}
	}
}

func TestAPanicOrGoexitInBeforeExecuteFailsTheTask(t *testing.T) {
	for name, exit := range abruptExits {
		InBubble(t, name, func(t *testing.T) {
			var handler HandlerLog
			var after Recorder[error]
			p := FixedPool(t, 1, handler.Option(), executor.WithHooks(executor.Hooks{
				BeforeExecute: func(context.Context, executor.Task) context.Context { exit.do(); return nil },
				AfterExecute:  func(_ context.Context, _ executor.Task, o executor.Outcome) { after.Add(o.Err) },
			}))
			err := AwaitErr(Accepted(t, p, Forbidden(t)))
			assert.ErrorIs(t, err, exit.err)
			assert.Equal(t, []error{err}, handler.Errs.All())
			assert.Equal(t, []error{err}, after.All())
			assert.EqualValues(t, 1, p.Stats().Panicked)
		})
	}
}

func TestEverySetOfHooksAndEveryOnDoneRunsInOrderThoughEachFails(t *testing.T) {
	for name, exit := range abruptExits {
		InBubble(t, name, func(t *testing.T) {
			var handler HandlerLog
			var calls Recorder[string]
			fail := func(callback string) { calls.Add(callback); exit.do() }
			hooks := func(n string) executor.Option {
				return executor.WithHooks(executor.Hooks{
					WorkerStart:  func() { fail("start" + n) },
					AfterExecute: func(context.Context, executor.Task, executor.Outcome) { fail("after" + n) },
					Terminated:   func() { fail("end" + n) },
				})
			}
			p := FixedPool(t, 1, handler.Option(), hooks("1"), executor.WithHooks(executor.Hooks{}), hooks("2"))
			f := Accepted(t, p, Noop, executor.OnDone(func(error) { fail("done1") }), executor.OnDone(func(error) { fail("done2") }))
			assert.NoError(t, AwaitErr(f))
			require.NoError(t, p.Close())
			got := calls.All()
			assert.Equal(t, []string{"start1", "start2", "after1", "after2", "done1", "done2"}, got[:6])
			assert.Equal(t, []string{"end1", "end2"}, got[len(got)-2:])
			assert.Len(t, handler.Errs.All(), len(got))
		})
	}
}

func TestTheTaskRunsWithWhatBeforeExecuteReturns(t *testing.T) {
	appending := func(s string) executor.Option {
		return executor.WithHooks(executor.Hooks{BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context {
			return context.WithValue(ctx, ValueKey{}, ctx.Value(ValueKey{}).(string)+s)
		}})
	}
	var seen Recorder[any]
	p := FixedPool(t, 1, appending("b"), appending("c"), executor.WithHooks(executor.Hooks{
		BeforeExecute: func(context.Context, executor.Task) context.Context { return nil }, // changes nothing
		AfterExecute: func(ctx context.Context, _ executor.Task, _ executor.Outcome) {
			seen.Add(ctx.Value(ValueKey{}))
			seen.Add(ctx.Err())
		},
	}))
	require.NoError(t, p.ExecuteContext(context.WithValue(t.Context(), ValueKey{}, "a"), func(ctx context.Context) error {
		seen.Add(ctx.Value(ValueKey{}))
		return nil
	}))
	require.NoError(t, p.Close())
	assert.Equal(t, []any{"abc", "abc", context.Canceled}, seen.All())
}

func TestOutcomeTellsTheErrorTheWaitAndTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var outcomes Recorder[executor.Outcome]
		p := FixedPool(t, 1, executor.WithQueueCap(1), executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { outcomes.Add(o) },
		}))
		time.Sleep(time.Hour)
		require.NoError(t, p.Execute(func() { time.Sleep(3 * time.Second) }))
		require.NoError(t, p.Execute(func() { time.Sleep(2 * time.Second) }))
		Accepted(t, p, func(context.Context) error { time.Sleep(time.Second); return ErrTask }) // waits for room first
		require.NoError(t, p.Close())
		assert.Equal(t, []executor.Outcome{
			{Ran: 3 * time.Second},
			{Waited: 3 * time.Second, Ran: 2 * time.Second},
			{Waited: 5 * time.Second, Ran: time.Second, Err: ErrTask},
		}, outcomes.All())
	})
}

func TestADropsCallbacksRunOnceOnTheGoroutineThatCausedIt(t *testing.T) {
	type future = *executor.Future[struct{}]
	for name, c := range map[string]struct {
		drop   func(*executor.Pool, future)
		reason error
	}{
		"Cancel":      {func(_ *executor.Pool, f future) { f.Cancel() }, context.Canceled},
		"ShutdownNow": {func(p *executor.Pool, _ future) { p.ShutdownNow() }, executor.ErrShutdown},
		"DiscardOldest": {func(p *executor.Pool, _ future) {
			_, _ = p.Submit(context.Background(), Noop, executor.OnFull(executor.DiscardOldest))
		}, executor.ErrDiscarded},
	} {
		InBubble(t, name, func(t *testing.T) {
			var errs Recorder[error]
			note := func(err error) {
				assert.Contains(t, string(debug.Stack()), "pooltest.GoCall")
				errs.Add(err)
			}
			p := FixedPool(t, 1, executor.WithQueueCap(1), executor.WithHooks(executor.Hooks{Dropped: func(_ executor.Task, err error) { note(err) }}))
			release := HoldWorkers(t, p, 1)
			f := Accepted(t, p, Forbidden(t), executor.OnDone(note))
			GoCall(func() error { c.drop(p, f); return nil })
			AssertDropped(t, f, c.reason)
			release()
			require.NoError(t, p.Close())
			assert.Equal(t, []error{AwaitErr(f), AwaitErr(f)}, errs.All())
		})
	}
}

func TestGoexitInOneDropsCallbackStrandsNoOtherTask(t *testing.T) {
	for _, byContext := range []bool{false, true} {
		InBubble(t, fmt.Sprint("byContext=", byContext), func(t *testing.T) {
			var handler HandlerLog
			p := FixedPool(t, 1, handler.Option())
			HoldWorkers(t, p, 1)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			for range 5 {
				require.NoError(t, p.ExecuteContext(ctx, Forbidden(t), executor.OnDone(func(error) { runtime.Goexit() })))
			}
			if byContext {
				cancel()
			} else {
				go p.ShutdownNow()
			}
			synctest.Wait()
			assert.EqualValues(t, 5, p.Stats().Canceled)
			assert.Len(t, handler.Errs.All(), 5)
		})
	}
}
