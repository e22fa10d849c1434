package task_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// A pool need not watch the context of a task that a free worker is about to take.
// These tests queue tasks at such a moment, and then take the worker away.

// callingContext is a context of a foreign type, each of whose methods calls the pool.
type callingContext struct {
	context.Context
	pool Owner
}

func (c callingContext) Deadline() (time.Time, bool) { c.pool.Stats(); return c.Context.Deadline() }
func (c callingContext) Done() <-chan struct{}       { c.pool.Stats(); return c.Context.Done() }
func (c callingContext) Err() error                  { c.pool.Stats(); return c.Context.Err() }
func (c callingContext) Value(any) any               { c.pool.Stats(); return nil }

func (c callingContext) AfterFunc(fn func()) (stop func() bool) {
	c.pool.Stats()
	inner := context.AfterFunc(c.Context, fn)
	return func() bool { c.pool.Stats(); return inner() }
}

// backlog is a set of tasks that keep their workers until their contexts end.
type backlog struct {
	t       *testing.T
	pool    Owner
	via     func() executor.Executor
	calling bool // the contexts' methods call the pool
	futures []*executor.Future[struct{}]
	cancels []context.CancelFunc
}

// add submits n tasks, each with a context of its own.
func (b *backlog) add(n int) {
	for range n {
		ctx, cancel := context.WithCancel(b.t.Context())
		if b.calling {
			ctx = callingContext{ctx, b.pool}
		}
		b.futures = append(b.futures, Granted(b.via().Submit(ctx, CauseOfEnd)))
		b.cancels = append(b.cancels, cancel)
	}
}

// occupy submits n tasks that keep their workers until the test ends, and pass the backlog if the order lets them.
func (b *backlog) occupy(e executor.Executor, n int) {
	for range n {
		Accepted(b.t, e, CauseOfEnd, executor.Priority(1))
	}
}

// giveUp ends the context of each task that has not started, checks that it resolves, and counts those tasks.
func (b *backlog) giveUp() (dropped int) {
	synctest.Wait()
	for i, f := range b.futures {
		if f.State() == executor.TaskQueued {
			queued := b.pool.Stats().Queued
			b.cancels[i]()
			RequireNeverRan(b.t, ErrorNow(b.t, f), context.Canceled)
			require.Equal(b.t, queued-1, b.pool.Stats().Queued)
			dropped++
		}
	}
	return dropped
}

// onEachBacklog runs strand on pools of two workers, with each kind of queue, executor and context.
// On one processor no worker runs until strand has returned; on several, the workers race it.
func onEachBacklog(t *testing.T, strand func(*testing.T, *executor.Pool, *backlog), hooks ...executor.Hooks) {
	routes := map[string]func(*testing.T, *executor.Pool) func() executor.Executor{
		"pool": func(_ *testing.T, p *executor.Pool) func() executor.Executor {
			return func() executor.Executor { return p }
		},
		"bulkhead": func(t *testing.T, p *executor.Pool) func() executor.Executor {
			l := BulkheadOn(t, p, 2, executor.Unbounded)
			return func() executor.Executor { return l }
		},
		"idle keys": func(t *testing.T, p *executor.Pool) func() executor.Executor {
			k, key := KeysOn[int](t, p, 1, 0), 0
			return func() executor.Executor { key++; return k.For(key) }
		},
	}
	dropped := 0
	defer func() { require.Positive(t, dropped, "no task was ever left waiting") }()
	for queue, newQueue := range QueueMakers {
		for name, route := range routes {
			t.Run(queue+"/"+name, func(t *testing.T) {
				dropped += repeatBacklog(t, func(t *testing.T, b *backlog) {
					opts := []executor.Option{executor.WithQueue(newQueue(1000))}
					for _, h := range hooks {
						opts = append(opts, executor.WithHooks(h))
					}
					p := FixedPool(t, 2, opts...)
					b.pool, b.via = p, route(t, p)
					strand(t, p, b)
				})
			})
		}
	}
}

// repeatBacklog calls strand several times, each in a bubble, and then gives up the tasks that it left waiting.
// There may be none, since a pool is free to hand a task straight to an idle worker.
func repeatBacklog(t *testing.T, strand func(*testing.T, *backlog)) (dropped int) {
	for _, procs := range []int{1, 4} {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(procs))
		for round := range 4 {
			synctest.Test(t, func(t *testing.T) {
				b := &backlog{t: t, calling: round%2 == 1}
				strand(t, b)
				dropped += b.giveUp()
			})
		}
	}
	return dropped
}

func TestATaskQueuedForAFreeWorkerResolvesWithoutOneWhenItsContextEnds(t *testing.T) {
	for name, strand := range map[string]func(*testing.T, *executor.Pool, *backlog){
		"earlier tasks take the workers": func(_ *testing.T, p *executor.Pool, b *backlog) {
			b.occupy(p, 2)
			b.add(1)
			b.occupy(p, 2)
		},
		"a burst outnumbers the workers": func(_ *testing.T, _ *executor.Pool, b *backlog) { b.add(3) },
		"a long burst does":              func(_ *testing.T, _ *executor.Pool, b *backlog) { b.add(70) },
		"later tasks pass it": func(_ *testing.T, p *executor.Pool, b *backlog) {
			b.add(1)
			b.occupy(p, 2)
			b.add(1)
		},
		"bare functions take the workers": func(t *testing.T, p *executor.Pool, b *backlog) {
			hold := func() { <-t.Context().Done() }
			require.NoError(t, p.Execute(hold))
			require.NoError(t, p.Execute(hold))
			b.add(1)
			require.NoError(t, p.Execute(hold))
			require.NoError(t, p.Execute(hold))
		},
		"the pool is paused": func(_ *testing.T, p *executor.Pool, b *backlog) {
			b.add(2)
			p.Pause()
		},
		"the pool is resumed and paused again": func(_ *testing.T, p *executor.Pool, b *backlog) {
			p.Pause()
			b.add(1)
			p.Resume()
			b.add(1)
			p.Pause()
		},
		"max is lowered": func(t *testing.T, p *executor.Pool, b *backlog) {
			b.add(2)
			require.NoError(t, p.Resize(1, 1))
		},
		"max is lowered to the workers that are busy": func(t *testing.T, p *executor.Pool, b *backlog) {
			HoldWorkers(t, p, 1)
			synctest.Wait()
			b.add(1)
			require.NoError(t, p.Resize(1, 1))
		},
		"the pool shuts down": func(_ *testing.T, p *executor.Pool, b *backlog) {
			b.add(3)
			p.Shutdown()
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBacklog(t, func(t *testing.T, p *executor.Pool, b *backlog) {
				p.Prestart()
				synctest.Wait()
				strand(t, p, b)
			})
		})
	}
}

func TestATaskResolvesWhenItsContextEndsWhileTheFreeWorkersAreInAHook(t *testing.T) {
	// The hook returns when the test ends.
	var current atomic.Pointer[testing.T]
	stall := func() { <-current.Load().Context().Done() }
	for name, c := range map[string]struct {
		hooks  executor.Hooks
		before func(*testing.T, *executor.Pool)
	}{
		"WorkerStart, after Prestart": {executor.Hooks{WorkerStart: stall}, func(_ *testing.T, p *executor.Pool) { p.Prestart() }},
		"WorkerStart, for the task":   {executor.Hooks{WorkerStart: stall}, func(*testing.T, *executor.Pool) {}},
		"AfterExecute": {
			executor.Hooks{AfterExecute: func(context.Context, executor.Task, executor.Outcome) { stall() }},
			func(t *testing.T, p *executor.Pool) { Accepted(t, p, Noop); Accepted(t, p, Noop); synctest.Wait() },
		},
		"OnDone": {executor.Hooks{}, func(t *testing.T, p *executor.Pool) {
			for range 2 {
				Accepted(t, p, Noop, executor.OnDone(func(error) { stall() }))
			}
			synctest.Wait()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachBacklog(t, func(t *testing.T, p *executor.Pool, b *backlog) {
				current.Store(t)
				c.before(t, p)
				b.add(3)
			}, c.hooks)
		})
	}
}

func TestATaskHandedOffToAFreeWorkerResolvesWithoutOneWhenItsContextEnds(t *testing.T) {
	for name, strand := range map[string]func(*executor.Pool){
		"the pool is paused": (*executor.Pool).Pause,
		"max is lowered":     func(p *executor.Pool) { require.NoError(t, p.Resize(1, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			repeatBacklog(t, func(t *testing.T, b *backlog) {
				p := FixedPool(t, 2, executor.WithQueue(executor.NewHandoffQueue()))
				b.pool, b.via = p, func() executor.Executor { return p }
				p.Prestart()
				synctest.Wait()
				b.add(2)
				strand(p)
			})
		})
	}
}

func TestADueTimerQueuedForAFreeWorkerResolvesWithoutOneWhenItsContextEnds(t *testing.T) {
	for name, strand := range map[string]func(*executor.ScheduledPool, *backlog){
		"a burst outnumbers the workers": func(_ *executor.ScheduledPool, b *backlog) { b.add(1) },
		"the pool is paused":             func(s *executor.ScheduledPool, _ *backlog) { s.Pause() },
		"it shrinks":                     func(s *executor.ScheduledPool, b *backlog) { require.NoError(b.t, s.Resize(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			repeatBacklog(t, func(t *testing.T, b *backlog) {
				s := TimerPool(t, 2)
				b.pool, b.via = s, func() executor.Executor { return s }
				s.Prestart()
				synctest.Wait()
				b.add(2)
				strand(s, b)
			})
		})
	}
}

func TestATaskQueuedAsAWorkersLastFutureResolvesIsWatchedOnceThatWorkerIsBusy(t *testing.T) {
	onEachBacklog(t, func(t *testing.T, p *executor.Pool, b *backlog) {
		HoldWorkers(t, p, 1)
		require.NoError(t, AwaitErr(Accepted(t, p, Noop)))
		b.add(2)
	})
}
