package model_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/internal/seeded"
)

var modelRuns = flag.Int("model.runs", 250, "number of scripts that the model test plays")

const modelScriptLen = 1000

func TestEveryStepOfARandomScriptMatchesTheModel(t *testing.T) {
	rng := rand.New(rand.NewPCG(seeded.Seed(t), 0))
	for i := 0; i < *modelRuns && !t.Failed(); i++ {
		playModelScript(t, randomModelScript(rng))
	}
}

func FuzzModel(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 16 {
		f.Add(randomModelScript(rng)[:modelScriptLen/4])
	}
	f.Fuzz(func(t *testing.T, script []byte) { playModelScript(t, script[:min(len(script), modelScriptLen)]) })
}

func randomModelScript(rng *rand.Rand) []byte {
	script := make([]byte, modelScriptLen)
	for i := range script {
		script[i] = byte(rng.Uint32())
	}
	return script
}

// modelRun plays one script on a pool and on its model. Each step makes one
// call, lets the pool come to rest, and compares all that a user can see.
type modelRun struct {
	t      *testing.T
	script []byte // the choices still to be made
	steps  []string

	model modelPool
	pool  *executor.Pool
	keyed *executor.Keyed[int] // nil in some runs
	tasks []*modelProbe        // in step with model.tasks

	hooked                         bool
	alerts, started, ended, tidied atomic.Int64
	idlers                         atomic.Int64 // calls of AwaitIdle that have not returned
	wantIdlers                     int64
	overdue                        int // idle workers that may have been so for a keep-alive
}

// modelProbe is a real task. It runs until the script says how it ends.
type modelProbe struct {
	end    chan string
	cancel context.CancelFunc

	returned  bool // the submit has
	submitErr error
	future    *executor.Future[struct{}]
	ctx       context.Context
	runs      int
	results   []error // from OnDone
	hasOnDone bool
}

// modelView is what a user sees of one task.
type modelView struct {
	Submit, Result, Cause string
	Runs                  int
}

func playModelScript(t *testing.T, script []byte) {
	synctest.Test(t, func(t *testing.T) {
		r := &modelRun{t: t, script: script}
		r.build()
		defer r.abandon()
		for len(r.script) > 0 && r.model.State != executor.StateTerminated {
			r.step()
			r.compare()
		}
		r.shutdown()
		for r.compare(); r.model.State != executor.StateTerminated; r.compare() {
			r.finish()
		}
	})
}

// abandon leaves no goroutine behind, so that a failure is not hidden by the bubble's own.
func (r *modelRun) abandon() {
	if r.t.Failed() {
		r.t.Log("after these steps:\n" + strings.Join(r.steps, "\n"))
	}
	r.pool.ShutdownNow()
	for _, p := range r.tasks {
		close(p.end)
		p.cancel()
	}
}

func (r *modelRun) note(format string, args ...any) {
	r.steps = append(r.steps, fmt.Sprintf(format, args...))
}

// pick returns the script's next choice, below n.
func (r *modelRun) pick(n int) (choice int) {
	if len(r.script) > 0 {
		choice, r.script = int(r.script[0])%n, r.script[1:]
	}
	return choice
}

func (r *modelRun) oneIn(n int) bool { return r.pick(n) == n-1 }

// pickTask returns the number of a task in one of the stages, or -1.
func (r *modelRun) pickTask(stages ...modelStage) int {
	var ids []int
	for id, t := range r.model.tasks {
		if slices.Contains(stages, t.stage) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return -1
	}
	return ids[r.pick(len(ids))]
}

func (r *modelRun) pickSizes() (core, max int) {
	max = 1 + r.pick(4)
	return r.pick(max + 1), max
}

func (r *modelRun) pickCapacity() int {
	return []int{0, 1, 2, 3, 5, 8, executor.Unbounded}[r.pick(7)]
}

func (r *modelRun) pickLimits() executor.Limits {
	return executor.Limits{Running: 1 + r.pick(3)/2, Waiting: r.pickCapacity()}
}

// pickPolicy returns a policy or a reject handler, for the model and for the pool.
func (r *modelRun) pickPolicy() (func(int) executor.RejectPolicy, executor.Option) {
	n := r.pick(8)
	r.note("policy %d", n)
	if n > int(executor.DiscardOldest) {
		byPriority := func(priority int) executor.RejectPolicy { return executor.RejectPolicy((n + priority) % 5) }
		return byPriority, executor.WithRejectHandler(func(t executor.Task) executor.RejectPolicy { return byPriority(t.Priority()) })
	}
	policy := executor.RejectPolicy(n)
	return func(int) executor.RejectPolicy { return policy }, executor.WithRejectPolicy(policy)
}

// reachable reports whether a pool of these sizes could ever have max workers.
func (m *modelPool) reachable(core, most, capacity int) bool {
	return capacity != executor.Unbounded || most <= max(core, 1) || m.growFirst
}

func (r *modelRun) build() {
	m := &r.model
	m.order = QueueKind(r.pick(int(QueueKinds)+1)) % QueueKinds // FIFO twice, for its fast paths
	m.Core, m.Max = r.pickSizes()
	m.QueueCap, m.growFirst, r.hooked = r.pickCapacity(), r.oneIn(4), r.oneIn(3)
	if !m.reachable(m.Core, m.Max, m.QueueCap) {
		m.Core = m.Max
	}
	var policy executor.Option
	m.policy, policy = r.pickPolicy()
	opts := []executor.Option{
		policy,
		executor.WithWorkers(m.Core, m.Max),
		executor.WithQueue(m.order.NewQueue(m.QueueCap)),
		executor.WithErrorHandler(func(executor.Task, error) { r.alerts.Add(1) }),
	}
	if m.growFirst {
		opts = append(opts, executor.WithGrowFirst())
	}
	if r.hooked {
		opts = append(opts, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(ctx context.Context, _ executor.Task) context.Context { r.started.Add(1); return ctx },
			AfterExecute:  func(context.Context, executor.Task, executor.Outcome) { r.ended.Add(1) },
			Dropped:       func(executor.Task, error) { r.ended.Add(1) },
			Terminated:    func() { r.tidied.Add(1) },
		}))
	}
	var err error
	r.pool, err = executor.New(opts...)
	require.NoError(r.t, err)
	if r.oneIn(2) {
		m.limits = r.pickLimits()
		r.keyed, err = executor.NewKeyed[int](r.pool, m.limits)
		require.NoError(r.t, err)
	}
	r.note("order %d, workers %d to %d, capacity %d, grow first %t, hooks %t, limits %v",
		m.order, m.Core, m.Max, m.QueueCap, m.growFirst, r.hooked, m.limits)
}

func (r *modelRun) step() {
	m := &r.model
	switch n := r.pick(128); {
	case n < 56:
		r.submit()
	case n < 84:
		r.finish()
	case n < 94:
		r.cancel()
	case n < 106:
		r.reconfigure()
	case n < 112:
		r.sleep()
	case n < 115:
		r.note("pause")
		r.pool.Pause()
		m.paused = m.State == executor.StateRunning
	case n < 121:
		r.note("resume")
		r.pool.Resume()
		m.resume()
	case n < 123 && r.keyed != nil:
		m.limits = r.pickLimits()
		r.note("limits %v", m.limits)
		r.setLimits()
	case n < 124:
		r.note("prestart")
		missing := 0
		for ; m.State == executor.StateRunning && m.Workers < m.Core; m.addWorker() {
			missing++
		}
		require.Equal(r.t, missing, r.pool.Prestart())
	case n < 126:
		r.note("await idle")
		r.wantIdlers++
		r.idlers.Add(1)
		go func() {
			if r.pool.AwaitIdle(context.Background()) == nil {
				r.idlers.Add(-1)
			}
		}()
	case n < 127:
		r.shutdown()
	case m.State != executor.StateRunning || r.oneIn(3):
		r.stop()
	}
}

func (r *modelRun) setLimits() {
	m := &r.model
	moving := 0
	for _, ln := range m.lines {
		moving += min(1, len(ln.waiting)+len(ln.blocked.tasks))
	}
	if moving > 1 { // no order among keys is promised, so let only places open, not slots
		m.limits.Running = 1
	}
	require.NoError(r.t, r.keyed.SetLimits(m.limits))
	for i := range m.lines {
		m.advance(&m.lines[i])
	}
}

var errModelFailed = errors.New("failed")

func (r *modelRun) submit() {
	m, id := &r.model, len(r.tasks)
	t, p := new(modelTask), &modelProbe{end: make(chan string, 1)}
	var e executor.Executor = r.pool
	key := -1
	if r.keyed != nil && !r.oneIn(3) {
		key = r.pick(modelKeys)
		e, t.line = r.keyed.For(key), &m.lines[key]
	}
	method := []string{"Execute", "TryExecute", "ExecuteContext", "Submit", "Submit", "Submit"}[r.pick(6)]
	ctx := context.Background()
	var opts []executor.TaskOption
	if t.bare = strings.HasSuffix(method, "Execute"); method == "TryExecute" {
		t.onFull = new(executor.Abort)
	} else if !t.bare && r.oneIn(2) {
		ctx, opts = r.pickOptions(t)
	}
	policy := m.policy(t.priority)
	if t.onFull != nil {
		policy = *t.onFull
	}
	if policy == executor.CallerRuns && m.paused && r.keyed != nil {
		return // at Resume, these submitters would race each other for a slot
	}
	if p.hasOnDone = method == "ExecuteContext"; p.hasOnDone {
		opts = append(opts, executor.OnDone(func(err error) { p.results = append(p.results, err) }))
	}
	t.cancellable = !t.bare && r.oneIn(2)
	if p.cancel = func() {}; t.cancellable {
		ctx, p.cancel = context.WithCancel(ctx)
	}
	ended := t.cancellable && r.oneIn(16)
	if ended {
		p.cancel()
	}
	r.note("%d: %s, key %d, %v, priority %d, start by %v, timeout %v, cancellable %t, ended %t, detached %t, nested %t",
		id, method, key, policy, t.priority, t.startBy, t.timeout, t.cancellable, ended, t.detached, t.nested)
	r.tasks = append(r.tasks, p)
	m.submit(t, ended)

	body := func(ctx context.Context) error {
		p.ctx = ctx
		p.runs++
		switch <-p.end {
		case "failed":
			return errModelFailed
		case "panic":
			panic(id)
		case "goexit":
			runtime.Goexit()
		}
		return nil
	}
	go func() {
		defer func() { p.returned = true }()
		switch method {
		case "Execute":
			p.submitErr = e.Execute(func() { _ = body(ctx) })
		case "TryExecute":
			p.submitErr = e.TryExecute(func() { _ = body(ctx) })
		case "ExecuteContext":
			p.submitErr = e.ExecuteContext(ctx, body, opts...)
		default:
			p.future, p.submitErr = e.Submit(ctx, body, opts...)
		}
	}()
}

// pickOptions returns a submit's context and options, and notes them in t.
func (r *modelRun) pickOptions(t *modelTask) (context.Context, []executor.TaskOption) {
	m, ctx := &r.model, context.Background()
	t.priority = r.pick(3)
	opts := []executor.TaskOption{executor.Priority(t.priority)}
	if r.oneIn(4) {
		t.onFull = new(executor.RejectPolicy(r.pick(5)))
		opts = append(opts, executor.OnFull(*t.onFull))
	}
	if r.oneIn(3) {
		wait := time.Duration(r.pick(4))*time.Millisecond + time.Duration(1+len(r.tasks)) // no two end together
		t.startBy = m.now + wait
		opts = append(opts, executor.MaxWait(wait))
	}
	if r.oneIn(4) {
		t.timeout = 1500 * time.Microsecond
		opts = append(opts, executor.Timeout(t.timeout))
	}
	if id := r.pickTask(modelRunning); id >= 0 && r.oneIn(2) {
		if host := m.tasks[id]; !host.bare && host.cause == "" {
			t.nested, ctx = true, r.tasks[id].ctx
		}
	}
	if t.detached = t.nested || r.oneIn(4); t.detached {
		opts = append(opts, executor.Detached())
	}
	return ctx, opts
}

func (r *modelRun) finish() {
	id := r.pickTask(modelRunning)
	if id < 0 {
		return
	}
	t, how := r.model.tasks[id], []string{"", "", "", "failed", "panic", "goexit"}[r.pick(6)]
	if t.bare && how == "failed" {
		how = ""
	}
	r.note("finish %d %s", id, how)
	r.tasks[id].end <- how
	r.model.finish(t, how)
}

func (r *modelRun) cancel() {
	stages := []modelStage{modelBlocked, modelQueued, modelInLine, modelRunning}
	if r.oneIn(8) {
		stages = []modelStage{modelRan, modelDropped}
	}
	id := r.pickTask(stages...)
	if id < 0 {
		return
	}
	m := &r.model
	t, p := m.tasks[id], r.tasks[id]
	if p.future != nil && r.oneIn(2) {
		r.note("cancel the future of %d", id)
		require.Equal(r.t, t.stage == modelQueued || t.stage == modelInLine, p.future.Cancel())
	} else {
		r.note("cancel the context of %d", id)
		if p.cancel(); !t.cancellable || t.detached && t.stage != modelBlocked {
			return
		}
	}
	m.giveUp(t, "canceled")
	m.interrupt(t, "canceled")
}

func (r *modelRun) reconfigure() {
	m := &r.model
	core, most, capacity, policy, coreTimeout := m.Core, m.Max, m.QueueCap, m.policy, m.coreTimeout
	var opts []executor.Option
	for range 1 + r.pick(2) {
		var opt executor.Option
		switch r.pick(8) {
		case 0, 1, 2:
			core, most = r.pickSizes()
			opt = executor.WithWorkers(core, most)
		case 3, 4:
			capacity = r.pickCapacity()
			opt = executor.WithQueueCap(capacity)
		case 5:
			policy, opt = r.pickPolicy()
		case 6:
			coreTimeout = r.oneIn(2)
			opt = executor.WithCoreTimeout(coreTimeout)
		default:
			opt = executor.WithKeepAlive(time.Duration(1+r.pick(2)) * time.Minute)
		}
		opts = append(opts, opt)
	}
	r.note("reconfigure: workers %d to %d, capacity %d, core timeout %t", core, most, capacity, coreTimeout)
	if err := r.pool.Reconfigure(opts...); !m.reachable(core, most, capacity) {
		require.ErrorIs(r.t, err, executor.ErrInvalid)
	} else {
		require.NoError(r.t, err)
		m.Core, m.Max, m.QueueCap, m.policy, m.coreTimeout = core, most, capacity, policy, coreTimeout
	}
}

// Sleep passes either a moment, of which a whole script has less than a keep-alive, or more than any keep-alive.
func (r *modelRun) sleep() {
	m := &r.model
	d := []time.Duration{time.Millisecond, 2 * time.Millisecond, time.Hour}[r.pick(3)]
	r.note("sleep %v", d)
	time.Sleep(d)
	if m.sleep(d); d == time.Hour {
		m.Workers -= m.surplus()
		r.overdue = m.idle()
	}
}

func (r *modelRun) shutdown() {
	r.note("shutdown")
	r.pool.Shutdown()
	r.model.shutdown(executor.StateShutdown)
}

func (r *modelRun) stop() {
	m := &r.model
	if m.State != executor.StateRunning && r.oneIn(2) {
		r.note("stop")
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		require.ErrorIs(r.t, r.pool.Stop(ctx), context.Canceled)
		m.stop(false)
		return
	}
	r.note("shutdown now")
	handed := r.pool.ShutdownNow()
	queue, lines := m.stop(true)
	require.Len(r.t, handed, len(queue)+len(lines))

	// A task of Execute has no tag, so each is told by the probe that it runs.
	synctest.Wait()
	unseen := slices.Concat(queue, lines)
	for i, task := range handed {
		for _, t := range unseen {
			if end := r.tasks[slices.Index(m.tasks, t)].end; len(end) == 0 {
				end <- "panic"
			}
		}
		pe, ok := errors.AsType[*executor.PanicError](task.Run(context.Background()))
		require.True(r.t, ok)
		id := pe.Value.(int)
		r.tasks[id].runs--
		t, first := m.tasks[id], 0
		if i >= len(queue) {
			first = slices.IndexFunc(unseen, func(u *modelTask) bool { return u.line == t.line })
		}
		require.Equal(r.t, first, slices.Index(unseen, t), "task %d is handed back out of order", id)
		modelRemove(&unseen, t)
	}
}

// modelReason names an error as the model does.
func modelReason(err error) string {
	if err == nil {
		return ""
	}
	if _, ok := errors.AsType[*executor.PanicError](err); ok {
		return "panic"
	}
	prefix := ""
	if errors.Is(err, executor.ErrNotRun) {
		prefix = "not run: "
	}
	for _, known := range modelReasons {
		if errors.Is(err, known.err) {
			return prefix + known.name
		}
	}
	return err.Error()
}

var modelReasons = []struct {
	err  error
	name string
}{
	{executor.ErrShutdown, "shutdown"},
	{executor.ErrFull, "full"},
	{executor.ErrDiscarded, "discarded"},
	{executor.ErrGoexit, "goexit"},
	{context.Canceled, "canceled"},
	{context.DeadlineExceeded, "deadline"},
}

// views returns what the model expects of a task, and what the pool shows.
func (r *modelRun) views(t *modelTask, p *modelProbe) (want, got modelView) {
	const pending = "pending"
	want, got = modelView{Result: pending}, modelView{Submit: pending, Result: pending, Runs: p.runs}
	switch t.stage {
	case modelBlocked:
		want.Submit = pending
	case modelRefused:
		want.Submit = t.reason
	case modelRunning:
		if want.Runs, want.Cause = 1, t.cause; t.onCaller {
			want.Submit = pending
		}
		if p.runs > 0 && p.ctx.Err() != nil {
			got.Cause = modelReason(context.Cause(p.ctx))
		}
	case modelRan:
		want.Runs, want.Result = 1, t.reason
	case modelDropped:
		want.Result = "not run: " + t.reason
	}
	if p.returned {
		got.Submit = modelReason(p.submitErr)
	}
	switch {
	case p.future != nil:
		state := map[modelStage]executor.TaskState{modelRunning: executor.TaskRunning, modelRan: executor.TaskDone, modelDropped: executor.TaskDropped}
		want.Submit += state[t.stage].String()
		got.Submit += p.future.State().String()
		select {
		case <-p.future.Done():
			_, err := p.future.Get(context.Background())
			got.Result = modelReason(err)
		default:
		}
	case !p.hasOnDone:
		got.Result = want.Result // only the counters and the error handler tell
	case len(p.results) > 1:
		got.Result = fmt.Sprint("OnDone got ", p.results)
	case len(p.results) == 1:
		got.Result = modelReason(p.results[0])
	}
	return want, got
}

func (r *modelRun) compare() {
	m := &r.model
	synctest.Wait()
	m.settle()
	m.tally()
	for id, t := range m.tasks { // before Stats, whose locking could make up for a lost wake-up
		if want, got := r.views(t, r.tasks[id]); want != got {
			require.Equal(r.t, want, got, "task %d", id)
		}
	}
	if m.Queued+m.Active == 0 {
		r.wantIdlers = 0
	}
	require.Equal(r.t, r.wantIdlers, r.idlers.Load(), "callers of AwaitIdle")
	require.EqualValues(r.t, m.alerts, r.alerts.Load(), "calls of the error handler")
	require.Equal(r.t, m.State >= executor.StateStop, r.pool.Context().Err() != nil, "the pool's context has ended")
	if r.hooked {
		ran := m.Succeeded + m.Failed + m.Panicked
		require.EqualValues(r.t, int(ran)+m.Active, r.started.Load(), "BeforeExecute")
		require.EqualValues(r.t, ran+m.Discarded+m.Canceled, r.ended.Load(), "AfterExecute and Dropped")
		require.EqualValues(r.t, m.State/executor.StateTerminated, r.tidied.Load(), "Terminated")
	}

	// A worker that becomes surplus after a long idle time may count its keep-alive from then, or from now.
	stats := r.pool.Stats()
	if gone := m.Workers - stats.Workers; gone > 0 && gone <= min(r.overdue, m.surplus()) {
		m.Workers -= gone
		r.overdue -= gone
	}
	r.overdue = min(r.overdue, m.idle())
	require.Equal(r.t, m.Stats, stats)
}
