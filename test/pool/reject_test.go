package pool_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

var everyPolicy = []executor.RejectPolicy{executor.Block, executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest}

func TestBlockedSubmittersAreServedInOrderAndNoNewcomerPassesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _, release := SaturatedPool(t)
		var ran Recorder[int]
		step := make(chan struct{})
		for i := range 5 {
			assert.Empty(t, GoCall(func() error { return p.Execute(func() { ran.Add(i); <-step }) }))
		}
		assert.Equal(t, 5, p.Stats().Blocked)
		release()
		for range 3 {
			step <- struct{}{}
			assert.ErrorIs(t, p.TryExecute(func() {}), executor.ErrFull)
		}
		close(step)
		synctest.Wait()
		assert.Equal(t, []int{0, 1, 2, 3, 4}, ran.All())
	})
}

func TestABlockedSubmitEndsWithItsContextOrItsMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _, _ := SaturatedPool(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		onDone := executor.OnDone(func(error) { t.Error("OnDone was called for a refused task") })

		err := p.ExecuteContext(ctx, Forbidden(t), executor.MaxWait(time.Second), onDone)
		assert.ErrorIs(t, err, executor.ErrFull)
		assert.NotErrorIs(t, err, executor.ErrNotRun)
		assert.Equal(t, time.Second, time.Since(start))

		f, err := p.Submit(ctx, Forbidden(t), executor.Detached(), onDone)
		assert.Nil(t, f)
		assert.Equal(t, context.DeadlineExceeded, err)
		assert.Equal(t, time.Minute, time.Since(start))
		assert.EqualValues(t, 2, p.Stats().Rejected)
		assert.Zero(t, p.Stats().Blocked)
	})
}

func TestRoomThatASubmitterGivesUpGoesToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 200 {
			p, queued, release := SaturatedPool(t)
			ctx, cancel := context.WithCancel(t.Context())
			first := GoCall(func() error { _, err := p.Submit(ctx, Forbidden(t)); return err })
			second := GoCall(func() error { return p.Execute(func() {}) })
			go cancel()
			queued.Cancel()
			require.NoError(t, <-second)
			if err := <-first; err != nil { // or it was accepted, and is dropped
				require.Equal(t, context.Canceled, err)
			}
			release()
			require.NoError(t, p.Close())
		}
	})
}

func TestAProducerNeverStaysBlockedWhileThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // where a lost wake-up is a deadlock
		p := FixedPool(t, 100, executor.WithQueueCap(5))
		for range 20_000 {
			require.NoError(t, p.Execute(func() {}))
		}
		require.NoError(t, p.Close())
		assert.EqualValues(t, 20_000, p.Stats().Succeeded)
	})
}

func TestAbortAcceptsExactlyTheWorkersPlusTheSlots(t *testing.T) {
	ForEachQueue(t, 10, func(t *testing.T, queue executor.Option) {
		p := FixedPool(t, 2, queue, executor.WithRejectPolicy(executor.Abort))
		gate := make(chan struct{})
		var ran, refused atomic.Int32
		for range 100 {
			go func() {
				if errors.Is(p.Execute(func() { <-gate; ran.Add(1) }), executor.ErrFull) {
					refused.Add(1)
				}
			}()
		}
		synctest.Wait()
		assert.Equal(t, executor.Stats{
			Core: 2, Max: 2, Workers: 2, Active: 2, Largest: 2, Queued: 10, QueueCap: 10, Accepted: 12, Rejected: 88,
		}, p.Stats())
		close(gate)
		require.NoError(t, p.Close())
		assert.EqualValues(t, 12, ran.Load())
		assert.EqualValues(t, 88, refused.Load())
	})
}

func TestCallerRunsHasTheSameHooksCountersAndPanicHandling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		var outcomes Recorder[error]
		p, _, _ := SaturatedPool(t, executor.WithRejectPolicy(executor.CallerRuns), handler.Option(), executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, _ executor.Task, o executor.Outcome) { outcomes.Add(o.Err) },
		}))
		f := Accepted(t, p, func(context.Context) error {
			assert.Contains(t, string(debug.Stack()), "pooltest.Accepted(")
			assert.Equal(t, 2, p.Stats().Active)
			return ErrTask
		})
		assert.Equal(t, executor.TaskDone, f.State())
		assert.Equal(t, ErrTask, AwaitErr(f))

		require.NoError(t, p.Execute(func() { panic("boom") }))
		assert.Empty(t, GoCall(func() error { return p.Execute(runtime.Goexit) }), "Goexit ends the caller too")

		errs := handler.Errs.All()
		require.Len(t, errs, 2)
		AssertPanicked(t, errs[0], "boom")
		assert.ErrorIs(t, errs[1], executor.ErrGoexit)
		assert.Equal(t, append([]error{ErrTask}, errs...), outcomes.All())
		s := p.Stats()
		assert.Equal(t, [3]uint64{5, 1, 2}, [3]uint64{s.Accepted, s.Failed, s.Panicked})
		assert.Equal(t, 1, s.Active)
	})
}

func TestTerminationWaitsForATaskOnItsCallerAndShutdownNowCancelsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _, release := SaturatedPool(t, executor.WithRejectPolicy(executor.CallerRuns))
		caller := GoCall(func() error { return AwaitErr(Accepted(t, p, CauseOfEnd)) })
		release()
		closing := GoCall(p.Close)
		assert.Empty(t, closing)
		assert.Zero(t, p.Stats().Workers)
		p.ShutdownNow()
		assert.ErrorIs(t, <-caller, executor.ErrShutdown)
		assert.NoError(t, <-closing)
	})
}

func TestDiscardDropsTheNewTaskAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		p, queued, _ := SaturatedPool(t, executor.WithRejectPolicy(executor.Discard), handler.Option())
		AssertDropped(t, Accepted(t, p, Forbidden(t)), executor.ErrDiscarded)
		assert.Empty(t, handler.Errs.All())
		require.NoError(t, p.Execute(func() { t.Error("a discarded task ran") }))
		require.Len(t, handler.Errs.All(), 1)
		assert.ErrorIs(t, handler.Errs.All()[0], executor.ErrDiscarded)
		assert.Equal(t, executor.TaskQueued, queued.State())
		assert.EqualValues(t, 2, p.Stats().Discarded)
	})
}

func TestDiscardOldestPicksItsVictimByTheQueuesRule(t *testing.T) {
	newest := &FaultyOrder{OnPop: func(o *SliceOrder) executor.Task {
		task := o.Tasks[len(o.Tasks)-1]
		o.Remove(task)
		return task
	}}
	for name, c := range map[string]struct {
		queue      *executor.Queue
		priorities []int // the last finds no room
		victim     int
	}{
		"FIFO":                     {executor.NewFIFOQueue(3), []int{9, 0, 0, 0}, 0},
		"LIFO":                     {executor.NewLIFOQueue(3), []int{9, 0, 0, 0}, 0},
		"custom: the one it pops":  {executor.NewCustomQueue(3, newest), []int{0, 0, 0, 0}, 2},
		"priority: lowest, oldest": {executor.NewPriorityQueue(3), []int{5, 1, 1, 3}, 1},
		"priority: a tie":          {executor.NewPriorityQueue(3), []int{5, 1, 2, 1}, 1},
		"priority: the new task":   {executor.NewPriorityQueue(3), []int{5, 1, 1, 0}, 3},
		"nothing queued":           {executor.NewHandoffQueue(), []int{0}, 0},
	} {
		InBubble(t, name, func(t *testing.T) {
			p := FixedPool(t, 1, executor.WithQueue(c.queue), executor.WithRejectPolicy(executor.DiscardOldest))
			release := HoldWorkers(t, p, 1)
			var futures []*executor.Future[struct{}]
			for _, priority := range c.priorities {
				futures = append(futures, Accepted(t, p, Noop, executor.Priority(priority)))
			}
			AssertDropped(t, futures[c.victim], executor.ErrDiscarded)
			release()
			for _, f := range slices.Delete(futures, c.victim, c.victim+1) {
				assert.NoError(t, AwaitErr(f))
			}
			assert.EqualValues(t, 1, p.Stats().Discarded)
		})
	}
}

func TestDiscardOldestReportsAVictimFromExecute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var handler HandlerLog
		p := FixedPool(t, 1, executor.WithQueueCap(2), executor.WithRejectPolicy(executor.DiscardOldest), handler.Option())
		release := HoldWorkers(t, p, 1)
		var ran Recorder[int]
		for i := range 5 {
			require.NoError(t, p.Execute(func() { ran.Add(i) }))
		}
		assert.Len(t, handler.Errs.All(), 3)
		release()
		require.NoError(t, p.Close())
		assert.Equal(t, []int{3, 4}, ran.All())
	})
}

func TestTryExecuteAndSubmitsAfterShutdownConsultNoPolicy(t *testing.T) {
	options := map[string]executor.Option{"handler": executor.WithRejectHandler(func(executor.Task) executor.RejectPolicy {
		t.Error("the reject handler was called")
		return executor.Abort
	})}
	for _, policy := range everyPolicy {
		options[policy.String()] = executor.WithRejectPolicy(policy)
	}
	for name, option := range options {
		InBubble(t, name, func(t *testing.T) {
			p, queued, release := SaturatedPool(t, option)
			refused := func() { t.Error("a refused task ran") }
			assert.ErrorIs(t, p.TryExecute(refused), executor.ErrFull)
			for _, advance := range []func(){p.Shutdown, func() { release(); _ = p.Close() }} {
				advance()
				assert.ErrorIs(t, p.Execute(refused), executor.ErrShutdown)
				assert.ErrorIs(t, p.TryExecute(refused), executor.ErrShutdown)
				assert.ErrorIs(t, p.ExecuteContext(t.Context(), Forbidden(t)), executor.ErrShutdown)
				f, err := p.Submit(context.Background(), Forbidden(t))
				assert.ErrorIs(t, err, executor.ErrShutdown)
				assert.Nil(t, f)
			}
			assert.NoError(t, AwaitErr(queued))
			assert.EqualValues(t, 9, p.Stats().Rejected)
		})
	}
}

// policyMet submits a task to a saturated pool, and tells from what happens which policy it met.
func policyMet(t *testing.T, p *executor.Pool, queued *executor.Future[struct{}], opts ...executor.TaskOption) executor.RejectPolicy {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	f, err := p.Submit(ctx, Noop, opts...)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return executor.Block
	case errors.Is(err, executor.ErrFull):
		return executor.Abort
	}
	require.NoError(t, err)
	switch f.State() {
	case executor.TaskDone:
		return executor.CallerRuns
	case executor.TaskDropped:
		return executor.Discard
	}
	AssertDropped(t, queued, executor.ErrDiscarded)
	return executor.DiscardOldest
}

func TestEachWayToChooseAPolicyGivesThatPolicy(t *testing.T) {
	byTag := executor.WithRejectHandler(func(task executor.Task) executor.RejectPolicy { return task.Tag().(executor.RejectPolicy) })
	for i, policy := range everyPolicy {
		InBubble(t, policy.String(), func(t *testing.T) {
			another := everyPolicy[(i+1)%len(everyPolicy)]
			wanted, unwanted := executor.WithRejectPolicy(policy), executor.WithRejectPolicy(another)

			p, queued, _ := SaturatedPool(t, byTag, wanted)
			assert.Equal(t, policy, policyMet(t, p, queued, executor.Tag(another)), "a policy after a handler")
			p, queued, _ = SaturatedPool(t, unwanted, byTag)
			assert.Equal(t, policy, policyMet(t, p, queued, executor.Tag(policy)), "a handler after a policy")
			p, queued, _ = SaturatedPool(t, unwanted)
			assert.Equal(t, policy, policyMet(t, p, queued, executor.OnFull(policy)), "OnFull over a policy")
			p, queued, _ = SaturatedPool(t, byTag)
			assert.Equal(t, policy, policyMet(t, p, queued, executor.Tag(another), executor.OnFull(policy)), "OnFull over a handler")
			p, queued, _ = SaturatedPool(t, byTag)
			require.NoError(t, p.Reconfigure(wanted))
			assert.Equal(t, policy, policyMet(t, p, queued, executor.Tag(another)), "a live policy")
			p, queued, _ = SaturatedPool(t, unwanted)
			require.NoError(t, p.Reconfigure(byTag))
			assert.Equal(t, policy, policyMet(t, p, queued, executor.Tag(policy)), "a live handler")
		})
	}
}

func TestARejectHandlerMayMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p *executor.Pool
		calls := 0
		p, _, _ = SaturatedPool(t, executor.WithRejectHandler(func(executor.Task) executor.RejectPolicy {
			calls++
			assert.NoError(t, p.Reconfigure(executor.WithQueueCap(2)))
			return executor.Block
		}))
		assert.NoError(t, p.Execute(func() {}))
		assert.Equal(t, 1, calls)
	})
}

func TestAFaultyRejectHandlerIsReportedAndCountsAsAbort(t *testing.T) {
	for name, c := range map[string]struct {
		pick func(executor.Task) executor.RejectPolicy
		want error
	}{
		"panic":                   {func(executor.Task) executor.RejectPolicy { panic(ErrTask) }, ErrTask},
		"Goexit":                  {func(executor.Task) executor.RejectPolicy { runtime.Goexit(); return 0 }, executor.ErrGoexit},
		"no such policy":          {func(executor.Task) executor.RejectPolicy { return 99 }, executor.ErrInvalid},
		"CallerRuns on NewSingle": {func(executor.Task) executor.RejectPolicy { return executor.CallerRuns }, executor.ErrInvalid},
	} {
		InBubble(t, name, func(t *testing.T) {
			var handler HandlerLog
			p := BuildPool(t, executor.NewSingle, executor.WithQueueCap(0), executor.WithRejectHandler(c.pick), handler.Option())
			HoldWorkers(t, p, 1)
			submit := GoCall(func() error { return p.ExecuteContext(t.Context(), Forbidden(t), executor.Named("late")) })
			if name != "Goexit" {
				assert.ErrorIs(t, <-submit, executor.ErrFull)
			}
			require.Len(t, handler.Errs.All(), 1)
			assert.ErrorIs(t, handler.Errs.All()[0], c.want)
			assert.Equal(t, "late", handler.Tasks.All()[0].Name())
			assert.EqualValues(t, 1, p.Stats().Rejected)
		})
	}
}

func TestParseRejectPolicyReadsEachNameInTheUsualSpellings(t *testing.T) {
	for _, policy := range []executor.RejectPolicy{executor.Block, executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest} {
		require.Equal(t, policy, Granted(executor.ParseRejectPolicy(policy.String())))
		require.Equal(t, policy, Granted(executor.ParseRejectPolicy(strings.ToUpper(policy.String()))))
	}
	for _, name := range []string{"DiscardOldest", "discard-oldest", " DISCARD_OLDEST ", "discardoldest\n"} {
		require.Equal(t, executor.DiscardOldest, Granted(executor.ParseRejectPolicy(name)))
	}
	for _, name := range []string{"", "drop", "discard-old", "1", executor.RejectPolicy(9).String()} {
		err := Refusal(executor.ParseRejectPolicy(name))
		AssertInvalid(t, err, name)
		require.Regexp(t, "(?i)caller.?runs", err.Error(), "it lists the names")
	}
}
