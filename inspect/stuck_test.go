package inspect_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

// reports collects what an inspector reports after a minute.
type reports struct {
	mu     sync.Mutex
	tasks  []inspect.Task
	stacks []string
}

func (r *reports) inspector() *inspect.Inspector {
	return &inspect.Inspector{StuckAfter: time.Minute, OnStuck: r.add}
}

func (r *reports) add(task inspect.Task, stack string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tasks, r.stacks = append(r.tasks, task), append(r.stacks, stack)
}

// after lets the time pass, and returns the reports so far.
func (r *reports) after(d time.Duration) []inspect.Task {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.tasks)
}

func sleeping(d time.Duration) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return nil }
}

// captureLog returns a function that returns the records of the default logger.
func captureLog(t *testing.T) func() []map[string]any {
	var out bytes.Buffer
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	t.Cleanup(func() { slog.SetDefault(logger); log.SetOutput(writer); log.SetFlags(flags) })
	slog.SetDefault(slog.New(slog.NewJSONHandler(&out, nil)))
	return func() (records []map[string]any) {
		synctest.Wait()
		for line := range bytes.Lines(out.Bytes()) {
			var record map[string]any
			require.NoError(t, json.Unmarshal(line, &record))
			records = append(records, record)
		}
		return records
	}
}

func TestEachStuckTaskIsReportedOnceAndOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reports
		f := newFixture(t, r.inspector(), "p", 3)
		f.start(f, "in time", sleeping(time.Minute-1))
		time.Sleep(10 * time.Second)
		f.start(f, "first", f.hold)
		time.Sleep(10 * time.Second)
		f.start(f, "second", f.holdOther)

		assert.Empty(t, r.after(50*time.Second-1))
		assert.Len(t, r.after(1), 1)
		assert.Len(t, r.after(time.Hour), 2)
		f.start(f, "third", f.holdThird)
		require.Equal(t, []inspect.Task{
			{Pool: "p", Name: "first", Attempt: 1, Age: time.Minute},
			{Pool: "p", Name: "second", Attempt: 1, Age: time.Minute},
			{Pool: "p", Name: "third", Attempt: 1, Age: time.Minute},
		}, r.after(time.Hour))
		for i, function := range []string{"hold", "holdOther", "holdThird"} {
			assert.Regexp(t, `^\S+\.`+function+`\n\t.*main_test\.go:\d+\n`, r.stacks[i])
		}
	})
}

func TestExecuteInsideATaskOnAFullPoolIsReportedWithItsLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reports
		f := newFixture(t, r.inspector(), "p", 1, executor.WithQueueCap(0))
		var line string
		f.start(f, "parent", func(context.Context) error {
			line = nextLine()
			return f.Execute(func() {})
		})
		require.Equal(t, []string{"parent"}, names(r.after(time.Minute)))
		assert.Contains(t, r.stacks[0], "executor.(*Pool).Execute\n")
		assert.Contains(t, r.stacks[0], "\t"+line+"\n")
	})
}

func TestNothingIsReportedWithoutATimeOrWithTheLargest(t *testing.T) {
	for _, limit := range []time.Duration{0, 1<<63 - 1} {
		synctest.Test(t, func(t *testing.T) {
			logged := captureLog(t)
			f := newFixture(t, &inspect.Inspector{StuckAfter: limit}, "p", 1)
			time.Sleep(time.Hour)
			f.start(f, "task", f.hold)
			time.Sleep(1000 * time.Hour)
			assert.Empty(t, logged())
		})
	}
}

func TestAnIdlePoolHasNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reports
		f := newFixture(t, r.inspector(), "p", 2)
		assert.False(t, f.probe.StopTimer())
		for _, d := range []time.Duration{time.Second, time.Minute, time.Hour} {
			f.start(f, "long", sleeping(d))
			f.start(f, "short", sleeping(time.Millisecond))
			r.after(d)
			assert.False(t, f.probe.StopTimer(), d)
		}
		f.start(f, "running", f.hold)
		assert.True(t, f.probe.StopTimer())
	})
}

func TestByDefaultReportsAreWarningsAndABurstIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := captureLog(t)
		f := newFixture(t, &inspect.Inspector{StuckAfter: time.Minute}, "p", 100)
		keys, err := executor.NewKeyed[int](f.Pool, executor.Limits{Running: 1})
		require.NoError(t, err)
		for i := range 100 {
			f.start(keys.For(i), "a\nname", f.hold, executor.Tag("secret"))
		}
		time.Sleep(time.Hour)

		records := logged()
		require.Len(t, records, 21)
		assert.Contains(t, records[0]["stack"], ".hold\n")
		delete(records[0], "stack")
		delete(records[0], "time")
		assert.Equal(t, map[string]any{
			"level": "WARN", "msg": "executor: task is stuck",
			"pool": "p", "task": "a\nname", "key": "0", "attempt": 1.0, "age": float64(time.Minute),
		}, records[0])
		assert.Subset(t, records[20], map[string]any{"level": "WARN", "pool": "p", "count": 80.0})
	})
}

func TestAReportThatPanicsExitsOrIsSlowLosesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logged := captureLog(t)
		var r reports
		f := newFixture(t, &inspect.Inspector{StuckAfter: time.Minute, OnStuck: func(task inspect.Task, stack string) {
			r.add(task, stack)
			switch task.Name {
			case "panics":
				panic("no")
			case "exits":
				runtime.Goexit()
			case "slow":
				time.Sleep(time.Hour)
			}
		}}, "p", 4)
		for _, name := range []string{"panics", "exits", "slow"} {
			f.start(f, name, f.hold)
		}
		time.Sleep(2 * time.Minute)
		f.start(f, "later", f.hold)

		assert.Equal(t, []string{"panics", "exits", "slow"}, names(r.after(30*time.Minute)))
		assert.Equal(t, []string{"panics", "exits", "slow", "later"}, names(r.after(time.Hour)))
		require.Len(t, logged(), 1)
		assert.Equal(t, "no", logged()[0]["panic"])
	})
}

func TestAReportMayCloseThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := make(chan error)
		var f *fixture
		f = newFixture(t, &inspect.Inspector{StuckAfter: time.Minute, OnStuck: func(inspect.Task, string) {
			f.ShutdownNow()
			closed <- f.Close()
		}}, "p", 1)
		f.start(f, "task", func(ctx context.Context) error { <-ctx.Done(); return nil })
		assert.NoError(t, <-closed)
	})
}

func TestEachAttemptIsListedAndReportedOnItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r reports
		in := r.inspector()
		f := newFixture(t, in, "p", 1)
		f.start(f, "task", func(context.Context) error {
			time.Sleep(2 * time.Minute)
			return errors.New("no")
		}, executor.Retry(func(attempt int, _ error) (time.Duration, bool) { return time.Hour, attempt < 2 }))

		r.after(time.Hour)
		assert.Empty(t, in.Running(), "between attempts")
		assert.False(t, f.probe.StopTimer())
		r.after(2*time.Minute + time.Second)
		assert.Equal(t, []inspect.Task{{Pool: "p", Name: "task", Attempt: 2, Age: time.Second}}, in.Running())
		assert.Equal(t, []inspect.Task{
			{Pool: "p", Name: "task", Attempt: 1, Age: time.Minute},
			{Pool: "p", Name: "task", Attempt: 2, Age: time.Minute},
		}, r.after(time.Hour))
	})
}
