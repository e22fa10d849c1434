package model_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/executor/executor"
)

// view is all that a user can see of the pool at rest.
type view struct {
	Tasks    [maxTasks + 1]taskView
	Groups   [maxGroups + 1]groupView
	Calls    callCounts
	Stopped  bool // the pool's context has ended
	Paused   bool
	Stats    executor.Stats
	Lines    [lineCount]executor.KeyStats
	KeyTotal executor.KeyStats
}

type taskView struct {
	Submitted bool // the submit has returned
	Refusal   fate
	State     executor.TaskState // of its future
	Results   int                // 1 once its future has resolved, or the calls of OnDone
	Result    fate
	Runs      int
	Running   bool
	Attempt   int
	Cause     fate // why its context has ended
	InWait    bool
	Delay     time.Duration
}

type groupView struct{ Ended, Returned, Failed bool }

var errFailed = errors.New("failed")

var knownErrors = []struct {
	fate fate
	err  error
}{
	{notRun, executor.ErrNotRun},
	{failed, errFailed},
	{panicked, errPanic},
	{exited, executor.ErrGoexit},
	{shutDown, executor.ErrShutdown},
	{full, executor.ErrFull},
	{discarded, executor.ErrDiscarded},
	{canceled, context.Canceled},
	{timedOut, context.DeadlineExceeded},
}

func fateOf(err error) (f fate) {
	if err == nil {
		return 0
	}
	for _, known := range knownErrors {
		if errors.Is(err, known.err) {
			f |= known.fate
		}
	}
	if f == 0 {
		return someError
	}
	return f
}

func (f fate) String() string {
	var names []string
	for _, known := range knownErrors {
		if f&known.fate != 0 {
			names = append(names, known.err.Error())
		}
	}
	if f&someError != 0 {
		names = append(names, "an error")
	}
	return fmt.Sprintf("%q", names)
}

// blurred hides which error a task of a group has. It carries that of whichever task was first to fail.
func (v taskView) blurred(spec *taskSpec) taskView {
	for _, f := range []*fate{&v.Refusal, &v.Result, &v.Cause} {
		if spec.group > 0 && *f != 0 {
			*f = someError
		}
	}
	return v
}

// view returns what the model expects a user to see.
func (m *model) view() (v view) {
	for t := range m.all {
		v.Tasks[t.id] = m.viewOf(t).blurred(t.taskSpec)
	}
	for i, g := range m.groups {
		v.Groups[i] = groupView{Ended: g.ended, Returned: g.over, Failed: g.over && g.failed}
	}
	if v.Calls = m.calls; !m.hooked {
		v.Calls = callCounts{Alerts: m.calls.Alerts, Idlers: m.calls.Idlers}
	}
	v.Stopped, v.Paused, v.Stats = m.State >= executor.StateStop, m.paused, m.Stats
	v.Stats.Queued, v.Stats.Active = m.queuedTasks(), m.activeTasks()
	v.Stats.Blocked = m.count(func(t *task) bool { return t.stage == blocked })
	for line := range v.Lines {
		v.Lines[line] = m.keyStats(line)
	}
	a, b := v.Lines[firstKey], v.Lines[secondKey]
	v.KeyTotal = executor.KeyStats{Running: a.Running + b.Running, Waiting: a.Waiting + b.Waiting, Blocked: a.Blocked + b.Blocked}
	return v
}

func (m *model) viewOf(t *task) taskView {
	v := taskView{Submitted: t.stage != blocked && !t.onCaller, Runs: t.runs}
	switch t.stage {
	case refused:
		v.Refusal = t.fate
	case running:
		if v.Running, v.Cause, v.InWait = true, t.cause, m.inWait(t); t.series() {
			v.Attempt = 1
		} else if !t.bare() {
			v.Attempt = t.runs
		}
	case ended:
		if !t.bare() {
			v.Results, v.Result = 1, t.fate&^byDependency
		}
	}
	switch {
	case !t.hasFuture() || !v.Submitted || t.stage == refused:
	case t.stage == ended && t.runs > 0:
		v.State = executor.TaskDone
	case t.stage == ended:
		v.State = executor.TaskDropped
	case t.hasRun:
		v.State = executor.TaskRunning
	}
	if t.timer() && t.waits() {
		v.Delay = max(0, t.due-m.now)
	}
	return v
}

// differences lists the parts in which got is not as wanted.
func differences(want, got view) string {
	var b strings.Builder
	compare := func(part string, want, got any) {
		if want != got {
			fmt.Fprintf(&b, "%s:\n\twant %+v\n\tgot  %+v\n", part, want, got)
		}
	}
	for id := range want.Tasks {
		compare(fmt.Sprint("task ", id), want.Tasks[id], got.Tasks[id])
	}
	compare("groups", want.Groups, got.Groups)
	compare("calls", want.Calls, got.Calls)
	compare("the pool's context has ended", want.Stopped, got.Stopped)
	compare("Paused", want.Paused, got.Paused)
	compare("Stats", want.Stats, got.Stats)
	compare("lines", want.Lines, got.Lines)
	compare("the total of the keys", want.KeyTotal, got.KeyTotal)
	return b.String()
}
