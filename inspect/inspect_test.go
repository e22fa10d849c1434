package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

func TestRunningListsTheTasksOfEveryPoolOldestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		images := newFixture(t, in, "images", 2)
		time.Sleep(time.Hour)
		mail := newFixture(t, in, "mail", 1)
		users, err := executor.NewKeyed[int](mail.Pool, executor.Limits{Running: 1, Waiting: 1})
		require.NoError(t, err)

		images.start(images, "resize", images.hold)
		time.Sleep(time.Second)
		mail.start(users.For(7), "send", mail.hold)
		mail.start(users.For(7), "in line", mail.hold)
		time.Sleep(time.Second)
		require.NoError(t, images.Execute(func() { <-images.released }))
		images.start(images, "queued", images.hold)
		time.Sleep(time.Second)

		assert.Equal(t, []inspect.Task{
			{Pool: "images", Name: "resize", Attempt: 1, Age: 3 * time.Second},
			{Pool: "mail", Name: "send", Key: 7, Attempt: 1, Age: 2 * time.Second},
			{Pool: "images", Attempt: 1, Age: time.Second},
		}, in.Running())

		images.release()
		synctest.Wait()
		assert.Equal(t, []string{"send"}, names(in.Running()))
	})
}

func TestATaskLeavesTheListHoweverItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 2)
		f.start(f, "stays", f.hold)
		f.start(f, "fails", func(context.Context) error { return errors.New("no") })
		f.start(f, "panics", func(context.Context) error { panic("no") })
		f.start(f, "exits", func(context.Context) error { runtime.Goexit(); return nil })
		assert.Equal(t, []string{"stays"}, names(in.Running()))
	})
}

func TestATaskLeavesTheListThoughALaterHookReplacesItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 2, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(context.Context, executor.Task) context.Context { return context.Background() },
		}))
		f.start(f, "stays", f.hold)
		f.start(f, "ends", func(context.Context) error { return nil })
		assert.Equal(t, []string{"stays"}, names(in.Running()))
	})
}

func TestATaskLeavesTheListThoughALaterHookGivesItTheContextOfAnEndedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		var first context.Context
		f := newFixture(t, in, "p", 2, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context {
				if first == nil {
					first = ctx
				}
				return first
			},
		}))
		f.start(f, "first", func(context.Context) error { return nil })
		f.start(f, "stays", f.hold)
		f.start(f, "ends", func(context.Context) error { return nil })
		assert.Equal(t, []string{"stays"}, names(in.Running()))
	})
}

func TestATaskThatAnEarlierHookFailsDoesNotUnlistItsSubmitter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		var probe inspect.Probe
		pool, err := executor.NewFixed(1, executor.WithErrorHandler(func(executor.Task, error) {}), executor.WithHooks(executor.Hooks{
			BeforeExecute: func(ctx context.Context, t executor.Task) context.Context {
				if t.Name() == "child" {
					panic("no")
				}
				return ctx
			},
		}), probe.Option())
		require.NoError(t, err)
		defer pool.Close()
		require.NoError(t, probe.Register(in, pool))

		require.NoError(t, pool.ExecuteContext(t.Context(), func(ctx context.Context) error {
			assert.Error(t, submitAndWait(ctx, pool, "child", func(context.Context) error { return nil }))
			assert.Equal(t, []string{"parent"}, names(in.Running()))
			return nil
		}, executor.Named("parent")))
		synctest.Wait()
		assert.Empty(t, in.Running())
	})
}

func TestTwoInspectorsMayWatchOnePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := new(inspect.Inspector), new(inspect.Inspector)
		var probe inspect.Probe
		f := newFixture(t, first, "p", 2, probe.Option())
		require.NoError(t, probe.Register(second, f.Pool))
		f.start(f, "stays", f.hold)
		f.start(f, "ends", func(context.Context) error { return nil })
		for _, in := range []*inspect.Inspector{first, second} {
			assert.Equal(t, []string{"stays"}, names(in.Running()))
			assert.Contains(t, stackOf(t, in, "stays").text(), ".hold\n")
		}
	})
}

func TestEachRunOfASeriesIsListedWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		var probe inspect.Probe
		pool, err := executor.NewScheduled(1, executor.WithName("cron"), probe.Option())
		require.NoError(t, err)
		defer pool.Close()
		require.NoError(t, probe.Register(in, pool))
		_, err = pool.ScheduleAtFixedRate(t.Context(), 0, time.Minute, func(context.Context) error {
			time.Sleep(10 * time.Second)
			return nil
		}, executor.Named("sweep"))
		require.NoError(t, err)

		time.Sleep(30 * time.Second)
		assert.Empty(t, in.Running())
		time.Sleep(33 * time.Second)
		assert.Equal(t, []inspect.Task{{Pool: "cron", Name: "sweep", Attempt: 1, Age: 3 * time.Second}}, in.Running())
	})
}

func TestATaskThatStartedBeforeRegisterIsNotListedAndEndsQuietly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		var probe inspect.Probe
		pool, err := executor.New(probe.Option(), executor.WithErrorHandler(func(_ executor.Task, err error) { t.Error(err) }))
		require.NoError(t, err)
		defer pool.Close()
		require.NoError(t, pool.Execute(func() { time.Sleep(time.Second) }))
		synctest.Wait()
		require.NoError(t, probe.Register(in, pool))
		assert.Empty(t, in.Running())
	})
}

func TestATasksContextKeepsItsValuesAndItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		f := newFixture(t, new(inspect.Inspector), "p", 1)
		future, err := executor.Submit(context.WithValue(t.Context(), key{}, "value"), f.Pool, func(ctx context.Context) (string, error) {
			<-ctx.Done()
			return fmt.Sprint(ctx.Value(key{}), " in the ", ctx), nil
		}, executor.Timeout(time.Second))
		require.NoError(t, err)
		got, err := future.Get(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "value in the inspected executor task context", got)
	})
}

func TestBadArgumentsAreInvalidAndChangeNothing(t *testing.T) {
	in := new(inspect.Inspector)
	used := newFixture(t, in, "used", 1)
	var probe inspect.Probe
	pool, err := executor.New(executor.WithName("new"), probe.Option())
	require.NoError(t, err)
	defer pool.Close()
	keys, err := executor.NewKeyed[int](pool, executor.Limits{Running: 1})
	require.NoError(t, err)

	for want, err := range map[string]error{
		"the inspector is nil":       probe.Register(nil, pool),
		"StuckAfter is -1s":          probe.Register(&inspect.Inspector{StuckAfter: -time.Second}, pool),
		"OnStuck would never":        probe.Register(&inspect.Inspector{OnStuck: func(inspect.Task, string) {}}, pool),
		"the pool is nil":            probe.Register(in, nil),
		"the pool is nil;":           probe.Register(in, (*executor.Pool)(nil)),
		"the pool is nil; check":     probe.Register(in, (*executor.ScheduledPool)(nil)),
		`"new" was built without`:    new(inspect.Probe).Register(in, pool),
		`the Probe of pool "used"`:   used.probe.Register(in, pool),
		`probe for the keys "users"`: inspect.AddKeyed(nil, "users", keys),
		`the Keyed "users" is nil`:   inspect.AddKeyed[int](&probe, "users", nil),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	assert.Len(t, getOverview(t, in).Pools, 1)
	assert.NoError(t, probe.Register(in, pool))
}

func TestTerminatedPoolsAreCollectedAndOnlyTheLatestAreShown(t *testing.T) {
	in := &inspect.Inspector{StuckAfter: time.Hour}
	var pools []weak.Pointer[executor.Pool]
	for i := range 8 {
		var probe inspect.Probe
		pool, err := executor.New(executor.WithName(fmt.Sprint(i)), probe.Option())
		require.NoError(t, err)
		keys, err := executor.NewKeyed[int](pool, executor.Limits{Running: 1})
		require.NoError(t, err)
		attach := func() { require.NoError(t, errors.Join(probe.Register(in, pool), inspect.AddKeyed(&probe, "", keys))) }
		work := func() { require.NoError(t, errors.Join(pool.Execute(func() {}), pool.Close())) }
		if i%2 == 0 {
			attach, work = work, attach
		}
		attach()
		work()
		pools = append(pools, weak.Make(pool))
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		runtime.GC()
		for _, pool := range pools {
			assert.True(c, pool.Value() == nil)
		}
	}, time.Minute, time.Millisecond)

	shown := getOverview(t, in).Pools
	require.Len(t, shown, 5)
	for i, pool := range shown {
		assert.Equal(t, fmt.Sprint(3+i), pool.Name)
		assert.Equal(t, "terminated", pool.State)
		assert.Equal(t, 1, pool.Succeeded)
	}
}

func TestAnEndlessChainOfDetachedTasksDoesNotKeepEveryLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, new(inspect.Inspector), "p", 1)
		var middle weak.Pointer[[64]byte]
		var link func(n int) func(context.Context) error
		link = func(n int) func(context.Context) error {
			return func(ctx context.Context) error {
				if n == 1000 {
					return f.hold(ctx)
				}
				tag := new([64]byte)
				if n == 500 {
					middle = weak.Make(tag)
				}
				return f.ExecuteContext(ctx, link(n+1), executor.Detached(), executor.Tag(tag))
			}
		}
		f.start(f, "first", link(0))
		require.Equal(t, 1, f.Stats().Active)
		runtime.GC()
		assert.True(t, middle.Value() == nil)
	})
}

func TestAProbeKeepsNothingOfAnEndedTask(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, new(inspect.Inspector), "p", 1)
		tag := new([64]byte)
		kept := weak.Make(tag)
		f.start(f, "task", func(context.Context) error { return nil }, executor.Tag(tag))
		runtime.GC()
		assert.True(t, kept.Value() == nil)
	})
}

func TestAProbeAddsOneAllocationToATask(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, sync.Pool drops items on purpose")
	}
	allocs := func(pool *executor.Pool) float64 {
		defer pool.Close()
		return testing.AllocsPerRun(1000, func() {
			assert.NoError(t, submitAndWait(context.Background(), pool, "task", func(context.Context) error { return nil }))
		})
	}
	hooked, err := executor.NewFixed(1, executor.WithHooks(executor.Hooks{AfterExecute: func(context.Context, executor.Task, executor.Outcome) {}}))
	require.NoError(t, err)
	assert.Equal(t, allocs(hooked)+1, allocs(newFixture(t, &inspect.Inspector{StuckAfter: time.Hour}, "p", 1).Pool))
}

func TestImportingThePackageRegistersNoHandler(t *testing.T) {
	for _, path := range []string{"/", "/debug/executor/", "/debug/pprof/", "/debug/vars"} {
		_, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, path, nil))
		assert.Empty(t, pattern)
	}
}

func TestReadersAndReportsRaceWithTasksAndTermination(t *testing.T) {
	in := &inspect.Inspector{StuckAfter: time.Microsecond, OnStuck: func(inspect.Task, string) {}}
	f := newFixture(t, in, "p", 4, executor.WithQueueCap(2), executor.WithRejectPolicy(executor.CallerRuns))
	keys, err := executor.NewKeyed[int](f.Pool, executor.Limits{Running: 2, Waiting: 2})
	require.NoError(t, err)
	require.NoError(t, inspect.AddKeyed(&f.probe, "keys", keys))

	var submitters, all sync.WaitGroup
	for i := range 4 {
		submitters.Go(func() {
			for range 500 {
				assert.NoError(t, keys.For(i).ExecuteContext(t.Context(), func(ctx context.Context) error {
					return submitAndWait(ctx, f, "child", func(context.Context) error { runtime.Gosched(); return errors.New("no") })
				}))
			}
		})
	}
	all.Go(func() { submitters.Wait(); f.Close() })
	for f.State() != executor.StateTerminated {
		for _, task := range in.Running() {
			require.GreaterOrEqual(t, task.Age, time.Duration(0))
		}
		if tasks := getOverview(t, in).Tasks; len(tasks) > 0 {
			assert.Contains(t, []int{http.StatusOK, http.StatusNotFound}, serve(in, http.MethodGet, "/?stack="+tasks[0].ID).Code)
		}
	}
	all.Wait()
	assert.Zero(t, getOverview(t, in).Running)
}
