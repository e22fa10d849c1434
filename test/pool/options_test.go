package pool_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// badPoolOptions are refused by a constructor and by Reconfigure alike. Each is
// keyed by what its error must name.
var badPoolOptions = map[string][]executor.Option{
	"option":                {nil},
	"max workers is 0":      {executor.WithWorkers(0, 0)},
	"536870912":             {executor.WithWorkers(1, executor.MaxWorkers+1)},
	"core workers is -1":    {executor.WithWorkers(-1, 1)},
	"core workers is 3":     {executor.WithWorkers(3, 2)},
	"capacity is -1":        {executor.WithQueueCap(-1)},
	"-1s":                   {executor.WithKeepAlive(-time.Second)},
	"0s":                    {executor.WithKeepAlive(0), executor.WithCoreTimeout(true)},
	"RejectPolicy(5)":       {executor.WithRejectPolicy(5)},
	"RejectPolicy(-1)":      {executor.WithRejectPolicy(-1)},
	"reject handler is nil": {executor.WithRejectHandler(nil)},
	"core 2 to max 3":       {executor.WithWorkers(2, 3), executor.WithQueueCap(executor.Unbounded)},
	"core 0 to max 2":       {executor.WithQueueCap(executor.Unbounded), executor.WithWorkers(0, 2)},
	"DelayedAfterShutdown":  {executor.WithDelayedAfterShutdown(true)},
	"PeriodicAfterShutdown": {executor.WithPeriodicAfterShutdown(false)},
}

func TestAConstructorRefusesBadOptions(t *testing.T) {
	bad := map[string][]executor.Option{
		"queue is nil":         {executor.WithQueue(nil)},
		"order is nil":         {executor.WithQueue(executor.NewCustomQueue(1, nil))},
		"capacity is -2":       {executor.WithQueue(executor.NewPriorityQueue(-2))},
		"error handler is nil": {executor.WithErrorHandler(nil)},
		"core 1 to max 2":      {executor.WithWorkers(1, 2), executor.WithQueue(executor.NewLIFOQueue(executor.Unbounded))},
	}
	maps.Copy(bad, badPoolOptions)
	for value, opts := range bad {
		p, err := executor.New(opts...)
		assert.Nil(t, p)
		AssertInvalid(t, err, value)
	}
	for _, n := range []int{0, -1, math.MaxInt} {
		_, err := executor.NewFixed(n)
		AssertInvalid(t, err, fmt.Sprint("is ", n))
	}
}

func TestSizesAtTheEdgeOfTheirRangeAreAccepted(t *testing.T) {
	for _, opts := range [][]executor.Option{
		{executor.WithWorkers(executor.MaxWorkers, executor.MaxWorkers)},
		{executor.WithWorkers(0, 1), executor.WithQueueCap(executor.Unbounded)},
		{executor.WithWorkers(0, executor.MaxWorkers), executor.WithQueueCap(executor.Unbounded), executor.WithGrowFirst()},
		{executor.WithKeepAlive(1), executor.WithCoreTimeout(true), executor.WithQueueCap(0)},
	} {
		assert.NoError(t, AwaitErr(Accepted(t, BuildPool(t, executor.New, opts...), Noop)))
	}
}

func TestReconfigureRefusesBadOrFixedOptionsAndChangesNothing(t *testing.T) {
	bad := map[string][]executor.Option{
		"WithQueue":            {executor.WithQueue(executor.NewFIFOQueue(1))},
		"WithGrowFirst":        {executor.WithGrowFirst()},
		"WithName":             {executor.WithName("new")},
		"WithHooks":            {executor.WithHooks(executor.Hooks{})},
		"WithErrorHandler":     {new(HandlerLog).Option()},
		"WithoutPanicRecovery": {executor.WithoutPanicRecovery()},
	}
	maps.Copy(bad, badPoolOptions)
	synctest.Test(t, func(t *testing.T) {
		p, queued, _ := SaturatedPool(t, executor.WithRejectPolicy(executor.Abort))
		before := p.Stats()
		good := []executor.Option{executor.WithWorkers(5, 5), executor.WithQueueCap(5), executor.WithRejectPolicy(executor.Discard)}
		for value, opts := range bad {
			AssertInvalid(t, p.Reconfigure(slices.Concat(good, opts)...), value)
			assert.Equal(t, before, p.Stats(), value)
		}
		assert.Equal(t, executor.Abort, policyMet(t, p, queued))
	})
}

func TestResizeChangesBothSizesInOneStep(t *testing.T) {
	p := FixedPool(t, 10)
	sizes := func() [2]int { s := p.Stats(); return [2]int{s.Core, s.Max} }
	require.NoError(t, p.Resize(9, 9))
	assert.Equal(t, [2]int{9, 9}, sizes())
	require.NoError(t, p.Resize(20, 30))
	assert.Equal(t, [2]int{20, 30}, sizes())
	AssertInvalid(t, p.Resize(5, 4), "5")
	assert.Equal(t, [2]int{20, 30}, sizes())
}

func TestASinglePoolRefusesWhatWouldBreakItsOrder(t *testing.T) {
	p := BuildPool(t, executor.NewSingle)
	for value, option := range map[string]executor.Option{
		"is 2":       executor.WithWorkers(1, 2),
		"CallerRuns": executor.WithRejectPolicy(executor.CallerRuns),
	} {
		_, err := executor.NewSingle(option)
		AssertInvalid(t, err, value)
		AssertInvalid(t, p.Reconfigure(option), value)
	}
	_, err := executor.NewSingle(executor.WithQueue(executor.NewLIFOQueue(1)))
	AssertInvalid(t, err, "LIFO")
	AssertInvalid(t, p.ExecuteContext(t.Context(), Forbidden(t), executor.OnFull(executor.CallerRuns)), "CallerRuns")
}

func TestAQueueServesOnePoolAndAFailedConstructorDoesNotUseItUp(t *testing.T) {
	queue := executor.WithQueue(executor.NewFIFOQueue(3))
	_, err := executor.NewFixed(0, queue)
	require.ErrorIs(t, err, executor.ErrInvalid)
	p := FixedPool(t, 1, queue)
	_, err = executor.New(queue)
	AssertInvalid(t, err, "already serves")
	assert.NoError(t, AwaitErr(Accepted(t, p, Noop)))
}

func TestWithQueueCapWinsOverTheQueuesOwnCapacity(t *testing.T) {
	assert.Equal(t, 7, FixedPool(t, 1, executor.WithQueueCap(7), executor.WithQueue(executor.NewLIFOQueue(3))).Stats().QueueCap)
	assert.Equal(t, 7, FixedPool(t, 1, executor.WithQueue(executor.NewLIFOQueue(3)), executor.WithQueueCap(7)).Stats().QueueCap)
}

func TestABadArgumentIsRefusedAndChangesNothing(t *testing.T) {
	var noContext context.Context
	p := FixedPool(t, 1)
	f := Accepted(t, p, Noop)
	<-f.Done()
	before := p.Stats()
	submitEachWay := func(value string, ctx context.Context, fn func(context.Context) error, opts ...executor.TaskOption) {
		AssertInvalid(t, p.ExecuteContext(ctx, fn, opts...), value)
		plain, err := p.Submit(ctx, fn, opts...)
		assert.Nil(t, plain)
		AssertInvalid(t, err, value)
		var typedFn func(context.Context) (int, error)
		if fn != nil {
			typedFn = func(ctx context.Context) (int, error) { return 0, fn(ctx) }
		}
		typed, err := executor.Submit(ctx, p, typedFn, opts...)
		assert.Nil(t, typed)
		AssertInvalid(t, err, value)
	}

	AssertInvalid(t, p.Execute(nil), "function is nil")
	AssertInvalid(t, p.TryExecute(nil), "function is nil")
	submitEachWay("function is nil", t.Context(), nil)
	submitEachWay("context is nil", noContext, Forbidden(t))
	for value, option := range map[string]executor.TaskOption{
		"option 1 is nil": nil,
		"Timeout is 0s":   executor.Timeout(0),
		"Timeout is -1ns": executor.Timeout(-1),
		"MaxWait is 0s":   executor.MaxWait(0),
		"MaxWait is -1ns": executor.MaxWait(-1),
		"RejectPolicy(9)": executor.OnFull(9),
		"OnDone":          executor.OnDone(nil),
		"CatchUp":         executor.CatchUp(),
		"StopOnError":     executor.StopOnError(),
		"Jitter":          executor.Jitter(time.Second),
	} {
		submitEachWay(value, t.Context(), Forbidden(t), executor.OnDone(func(error) { t.Error("OnDone was called") }), option)
	}

	_, getErr := f.Get(noContext)
	for _, err := range []error{getErr, p.AwaitIdle(noContext), p.AwaitTermination(noContext), p.Stop(noContext), executor.Task{}.Run(noContext)} {
		AssertInvalid(t, err, "context is nil")
	}
	assert.Equal(t, before, p.Stats())
}

func TestSubmitRefusesANilOrZeroExecutor(t *testing.T) {
	for _, e := range []executor.Executor{nil, (*executor.Pool)(nil), new(executor.Pool)} {
		_, err := executor.Submit(t.Context(), e, func(context.Context) (int, error) { return 0, nil })
		AssertInvalid(t, err, "executor is nil")
	}
	AssertInvalid(t, new(executor.Pool).Execute(func() {}), "zero value")
}
