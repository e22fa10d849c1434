package inspect_test

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

type stackAnswer struct {
	Note   string
	Stacks [][]struct {
		Function, Location string
		Library            bool
	}
}

// text has a line for each function.
func (a stackAnswer) text() string {
	var b strings.Builder
	for _, stack := range a.Stacks {
		for _, f := range stack {
			fmt.Fprintln(&b, f.Function)
		}
	}
	return b.String()
}

func stackOf(t *testing.T, in *inspect.Inspector, name string) stackAnswer {
	t.Helper()
	for _, task := range getOverview(t, in).Tasks {
		if task.Name == name {
			return getJSON[stackAnswer](t, in, "stack="+task.ID)
		}
	}
	require.FailNow(t, "no such task is running", name)
	return stackAnswer{}
}

// assertIn checks that the task has one stack, for certain, and that the function is in it.
func assertIn(t *testing.T, in *inspect.Inspector, name, function string) {
	t.Helper()
	answer := stackOf(t, in, name)
	assert.Empty(t, answer.Note, name)
	assert.Len(t, answer.Stacks, 1, name)
	assert.Contains(t, answer.text(), "."+function+"\n", name)
}

func submitAndWait(ctx context.Context, e executor.Executor, name string, fn func(context.Context) error) error {
	future, err := e.Submit(ctx, fn, executor.Named(name))
	if err == nil {
		_, err = future.Get(ctx)
	}
	return err
}

// nesting returns a task that waits for a child, which is fn.
func nesting(e executor.Executor, child string, fn func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return submitAndWait(ctx, e, child, fn) }
}

func TestEachTaskHasItsOwnStackWhoseFirstFrameOutsideTheLibrariesIsItsLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 3)
		f.start(f, "one", f.hold)
		f.start(f, "other", f.holdOther)
		var line string
		f.start(f, "waits", func(ctx context.Context) error {
			r, w := io.Pipe()
			go func() { _ = w.CloseWithError(f.holdThird(ctx)) }()
			line = nextLine()
			_, err := io.ReadAll(r)
			return err
		})

		assertIn(t, in, "one", "hold")
		assertIn(t, in, "other", "holdOther")
		answer := stackOf(t, in, "waits")
		require.Len(t, answer.Stacks, 1, "the goroutine that it started is not the task's")
		var own []string
		for _, frame := range answer.Stacks[0] {
			if !frame.Library {
				own = append(own, frame.Location)
			}
		}
		assert.Equal(t, []string{line}, own)
	})
}

func TestTasksOnALentWorkerShareItsStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f, g := newFixture(t, in, "f", 1), newFixture(t, in, "g", 1)
		f.start(f, "f outer", nesting(f, "f middle", nesting(f, "f inner", f.hold)))
		g.start(g, "g outer", nesting(g, "g inner", g.holdOther))
		for _, name := range []string{"f outer", "f middle", "f inner"} {
			assertIn(t, in, name, "hold")
		}
		assertIn(t, in, "g outer", "holdOther")
	})
}

func TestATaskThatWaitsForAnotherWorkerHasItsOwnStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f, g := newFixture(t, in, "f", 1), newFixture(t, in, "g", 1)
		f.start(f, "parent", nesting(g, "child", g.hold))
		assertIn(t, in, "parent", "submitAndWait")
		assertIn(t, in, "child", "hold")
	})
}

func TestATaskHasItsStackAgainAfterALoan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 2)
		f.start(f, "bystander", f.holdOther)
		f.start(f, "lender", func(ctx context.Context) error {
			assert.NoError(t, submitAndWait(ctx, f, "child", func(context.Context) error { return nil }))
			return f.hold(ctx)
		})
		assertIn(t, in, "lender", "hold")
	})
}

func TestATaskOnACallerHasTheCallersStack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 1, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.CallerRuns))
		f.start(f, "on the worker", f.hold)
		go func() { assert.NoError(t, f.ExecuteContext(t.Context(), f.holdOther, executor.Named("on a caller"))) }()
		synctest.Wait()
		assertIn(t, in, "on the worker", "hold")
		assertIn(t, in, "on a caller", "holdOther")
	})
}

func TestATaskThatLostItsLabelGetsAGuessThatSaysSo(t *testing.T) {
	for name, lose := range map[string]func(context.Context, *fixture){
		"to Execute under CallerRuns": func(_ context.Context, f *fixture) { _ = f.Execute(func() {}) },
		"to a task that still runs":   func(ctx context.Context, f *fixture) { _ = f.Execute(func() { _ = f.hold(ctx) }) },
		"to labels of its own":        func(context.Context, *fixture) { pprof.SetGoroutineLabels(context.Background()) },
		"to a task from outside": func(ctx context.Context, f *fixture) {
			future, _ := f.Submit(context.Background(), func(context.Context) error { return nil }, executor.OnFull(executor.CallerRuns))
			_, _ = future.Get(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := new(inspect.Inspector)
				f := newFixture(t, in, "p", 2, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.CallerRuns))
				unwatched, err := executor.New(executor.WithName("unwatched"))
				require.NoError(t, err)
				defer unwatched.Shutdown()
				f.start(unwatched, "elsewhere", f.holdThird)
				f.start(f, "bystander", f.holdOther)
				f.start(f, "task", func(ctx context.Context) error { lose(ctx, f); return f.hold(ctx) })

				answer := stackOf(t, in, "task")
				assert.Contains(t, answer.Note, "may be the task's")
				assert.Len(t, answer.Stacks, 1)
				assert.Contains(t, answer.text(), ".hold\n")
			})
		})
	}
}

// holdAtDepth holds with a stack that has n more frames.
func (f *fixture) holdAtDepth(ctx context.Context, n int) error {
	if n == 0 {
		return f.hold(ctx)
	}
	return f.holdAtDepth(ctx, n-1)
}

func TestAGuessHasAFewStacksAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reported string
		in := &inspect.Inspector{StuckAfter: time.Second, OnStuck: func(_ inspect.Task, stack string) { reported = stack }}
		f := newFixture(t, in, "p", 16)
		for i := range 16 {
			f.start(f, "task", func(ctx context.Context) error {
				pprof.SetGoroutineLabels(context.Background())
				return f.holdAtDepth(ctx, i/2)
			})
		}
		time.Sleep(time.Second)
		synctest.Wait()
		answer := stackOf(t, in, "task")
		assert.Len(t, answer.Stacks, 5)
		assert.Contains(t, answer.Note, "3 more")
		assert.True(t, strings.HasPrefix(reported, answer.Note+"\n\n"), reported)
	})
}

func TestAStackTooDeepForTheProfileKeepsItsInnermostFrames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, "p", 1)
		f.start(f, "deep", func(ctx context.Context) error { return f.holdAtDepth(ctx, 1000) })
		assertIn(t, in, "deep", "hold")
	})
}

func TestATaskKeepsItsStackUnderLabelsOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := new(inspect.Inspector)
		f := newFixture(t, in, `p", "executor.inspect":"1`+"\n#\t", 2)
		f.start(f, "bystander", f.holdOther)
		f.start(f, "task", func(ctx context.Context) error {
			pprof.Do(ctx, pprof.Labels("a", ` "executor.inspect":"0"`+strings.Repeat("long", 100_000)), func(ctx context.Context) { _ = f.hold(ctx) })
			return nil
		})
		assertIn(t, in, "task", "hold")
	})
}

// labelsOf returns the line with the labels of the goroutine that is in the function.
func labelsOf(t *testing.T, function string) string {
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for entry := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(entry, "."+function+"+") {
			return regexp.MustCompile(`# labels: .*`).FindString(entry)
		}
	}
	require.FailNow(t, "no goroutine is there", function)
	return ""
}

func TestProfilesKeepThePoolsLabelAndACallerGetsItsOwnBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, new(inspect.Inspector), "images", 1, executor.WithQueueCap(0), executor.WithRejectPolicy(executor.CallerRuns))
		f.start(f, "on the worker", f.hold)
		go pprof.Do(t.Context(), pprof.Labels("request", "7"), func(ctx context.Context) {
			assert.NoError(t, f.ExecuteContext(ctx, func(ctx context.Context) error {
				request, _ := pprof.Label(ctx, "request")
				assert.Equal(t, "7", request)
				return nil
			}))
			_ = f.holdOther(ctx)
		})
		go func() {
			assert.NoError(t, f.Execute(func() {}))
			_ = f.holdThird(t.Context())
		}()
		synctest.Wait()
		assert.Empty(t, labelsOf(t, "holdThird"))
		assert.Contains(t, labelsOf(t, "hold"), `"executor.pool":"images"`)
		assert.Equal(t, `# labels: {"request":"7"}`, labelsOf(t, "holdOther"))
	})
}
