package executorriver_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
)

type mail struct {
	ID    int
	Sizes []float64
	Opts  river.InsertOpts `json:"-"`
}

func (mail) Kind() string                   { return "mail" }
func (m mail) InsertOpts() river.InsertOpts { return m.Opts }

// sink stands in for River and for the handler of lost jobs.
type sink struct {
	before   func(context.Context) error // if set, may delay or fail an insert
	inserted chan insert
	lost     chan loss
}

type insert struct {
	mail
	opts *river.InsertOpts
}

type loss struct {
	mail
	err error
}

func (s *sink) Insert(ctx context.Context, args river.JobArgs, opts *river.InsertOpts) (*rivertype.JobInsertResult, error) {
	err := ctx.Err()
	if err == nil && s.before != nil {
		err = s.before(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.inserted <- insert{args.(mail), opts}
	return &rivertype.JobInsertResult{}, nil
}

func newDispatcher(t *testing.T, e executor.Executor, work func(context.Context) error, opts ...executor.TaskOption) (*executorriver.Dispatcher[mail], *sink) {
	s := &sink{inserted: make(chan insert, 100), lost: make(chan loss, 100)}
	d, err := executorriver.NewDispatcher(e, s,
		func(ctx context.Context, _ mail) error { return work(ctx) },
		func(ctx context.Context, m mail, err error) {
			assert.NoError(t, ctx.Err())
			s.lost <- loss{m, err}
		}, opts...)
	require.NoError(t, err)
	return d, s
}

// dispatch ends the context after the call, as the end of a request does.
func dispatch(t *testing.T, d *executorriver.Dispatcher[mail], m mail) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.NoError(t, d.Dispatch(ctx, m))
}

func (s *sink) requireCounts(t *testing.T, inserted, lost int) {
	t.Helper()
	require.Len(t, s.inserted, inserted, "inserted")
	require.Len(t, s.lost, lost, "lost")
}

func ignoreLoss[T any](context.Context, T, error) {}

func TestAJobRunsLocallyIfThereIsRoomAndOutlivesItsCaller(t *testing.T) {
	var task executor.Task
	p := newPool(t, executor.WithHooks(executor.Hooks{
		AfterExecute: func(_ context.Context, t executor.Task, _ executor.Outcome) { task = t },
	}))
	d, s := newDispatcher(t, p, context.Context.Err)
	p.Pause()
	m := mail{ID: 1, Opts: river.InsertOpts{Priority: 3}}
	dispatch(t, d, m)
	require.NoError(t, p.Close())
	s.requireCounts(t, 0, 0)
	assert.EqualValues(t, 1, p.Stats().Succeeded)
	assert.Equal(t, "mail", task.Name())
	assert.Equal(t, m, task.Tag())
	assert.Equal(t, -2, task.Priority())
}

func TestAFullPoolSendsTheJobToRiverWhateverItsPolicy(t *testing.T) {
	for _, policy := range policies {
		bubble(t, policy.String(), func(t *testing.T) {
			p := newPool(t, executor.WithQueueCap(1), executor.WithRejectPolicy(policy))
			occupy(t, p)
			d, s := newDispatcher(t, p, mustNotRun(t))
			dispatch(t, d, mail{ID: 1})
			dispatch(t, d, mail{ID: 2})
			s.requireCounts(t, 1, 0)
			assert.Equal(t, 2, (<-s.inserted).ID)
		})
	}
}

func TestAPoolThatIsShutDownSendsTheJobToRiverAndTheCallerHearsOfAFailure(t *testing.T) {
	p := newPool(t)
	p.Shutdown()
	d, s := newDispatcher(t, p, mustNotRun(t))
	dispatch(t, d, mail{})
	s.before = func(context.Context) error { return assert.AnError }
	assert.ErrorIs(t, d.Dispatch(t.Context(), mail{}), assert.AnError)
	s.requireCounts(t, 1, 0)
}

func TestAContextThatHasEndedDispatchesNothing(t *testing.T) {
	d, s := newDispatcher(t, newPool(t), mustNotRun(t))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, d.Dispatch(ctx, mail{}), context.Canceled)
	s.requireCounts(t, 0, 0)
}

func TestADroppedJobIsInRiverWhenTheDropReturns(t *testing.T) {
	for name, drop := range map[string]func(*testing.T, *executor.Pool){
		"MaxWait":       func(*testing.T, *executor.Pool) { time.Sleep(time.Minute); synctest.Wait() },
		"DiscardOldest": func(t *testing.T, p *executor.Pool) { require.NoError(t, p.Execute(func() {})) },
		"Stop": func(t *testing.T, p *executor.Pool) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			require.ErrorIs(t, p.Stop(ctx), context.DeadlineExceeded)
		},
		"ShutdownNow, and then Run": func(t *testing.T, p *executor.Pool) {
			tasks := p.ShutdownNow()
			require.Len(t, tasks, 1)
			require.ErrorIs(t, tasks[0].Run(t.Context()), executor.ErrNotRun)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t, executor.WithQueueCap(1), executor.WithRejectPolicy(executor.DiscardOldest))
			occupy(t, p)
			d, s := newDispatcher(t, p, mustNotRun(t), executor.MaxWait(time.Minute))
			dispatch(t, d, mail{})
			s.requireCounts(t, 0, 0)
			drop(t, p)
			s.requireCounts(t, 1, 0)
		})
	}
}

func TestAJobThatFailsLocallyIsInsertedOnceBeforeThePoolTerminates(t *testing.T) {
	for name, work := range map[string]func(context.Context) error{
		"error":                func(context.Context) error { return assert.AnError },
		"panic":                func(context.Context) error { panic("boom") },
		"panic with JobCancel": func(context.Context) error { panic(river.JobCancel(nil)) },
		"Goexit":               func(context.Context) error { runtime.Goexit(); return nil },
		"Timeout":              untilCancelled,
	} {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t)
			d, s := newDispatcher(t, p, work, executor.Timeout(time.Minute))
			s.before = func(context.Context) error { time.Sleep(time.Second); return nil }
			p.Pause()
			dispatch(t, d, mail{ID: 1})
			require.NoError(t, p.Close())
			s.requireCounts(t, 1, 0)
			assert.Equal(t, insert{mail: mail{ID: 1}}, <-s.inserted)
		})
	}
}

func TestALocalJobThatShutdownNowCancelsIsInserted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		d, s := newDispatcher(t, p, untilCancelled)
		dispatch(t, d, mail{})
		synctest.Wait()
		require.Empty(t, p.ShutdownNow())
		require.NoError(t, p.AwaitTermination(t.Context()))
		s.requireCounts(t, 1, 0)
	})
}

func TestALocalJobSnoozeIsInsertedWithItsDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, s := newDispatcher(t, newPool(t), func(context.Context) error { return river.JobSnooze(time.Hour) })
		dispatch(t, d, mail{})
		assert.Equal(t, &river.InsertOpts{ScheduledAt: time.Now().Add(time.Hour)}, (<-s.inserted).opts)
	})
}

func TestALocalJobCancelGoesToTheHandlerAndNotToRiver(t *testing.T) {
	p := newPool(t)
	d, s := newDispatcher(t, p, func(context.Context) error { return river.JobCancel(assert.AnError) })
	dispatch(t, d, mail{})
	require.NoError(t, p.Close())
	s.requireCounts(t, 0, 1)
	assert.ErrorIs(t, (<-s.lost).err, assert.AnError)
}

func TestALateInsertThatFailsReachesTheHandlerWithBothErrors(t *testing.T) {
	p, down := newPool(t), errors.New("database down")
	d, s := newDispatcher(t, p, func(context.Context) error { return assert.AnError })
	s.before = func(context.Context) error { return down }
	dispatch(t, d, mail{ID: 1})
	require.NoError(t, p.Close())
	s.requireCounts(t, 0, 1)
	l := <-s.lost
	assert.Equal(t, 1, l.ID)
	assert.ErrorIs(t, l.err, down)
	assert.ErrorIs(t, l.err, assert.AnError)
}

func TestAHungDatabaseCostsShutdownNowOneTimeoutAndEveryJobIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		p.Pause()
		d, s := newDispatcher(t, p, mustNotRun(t))
		s.before = untilCancelled
		for id := range 50 {
			dispatch(t, d, mail{ID: id})
		}
		began := time.Now()
		p.ShutdownNow()
		assert.Equal(t, 10*time.Second, time.Since(began))
		s.requireCounts(t, 0, 50)
		for id := range 50 {
			l := <-s.lost
			assert.Equal(t, id, l.ID)
			assert.ErrorIs(t, l.err, context.DeadlineExceeded)
		}
	})
}

func TestAnEarlierTimeoutOrAQuickFailureDoesNotStopShutdownsInserts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		d, s := newDispatcher(t, p, func(context.Context) error { return assert.AnError })
		s.before = untilCancelled
		dispatch(t, d, mail{})
		require.NoError(t, p.AwaitIdle(t.Context()))

		s.before = func(context.Context) error { s.before = nil; return assert.AnError }
		p.Pause()
		for range 3 {
			dispatch(t, d, mail{})
		}
		p.ShutdownNow()
		s.requireCounts(t, 2, 2)
	})
}

func TestAScheduledPendingOrUniqueJobGoesStraightToRiver(t *testing.T) {
	d, s := newDispatcher(t, newPool(t), mustNotRun(t))
	dispatch(t, d, mail{Opts: river.InsertOpts{ScheduledAt: time.Now().Add(time.Hour)}})
	dispatch(t, d, mail{Opts: river.InsertOpts{Pending: true}})
	dispatch(t, d, mail{Opts: river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}})
	s.requireCounts(t, 3, 0)
}

func TestALocalRunGetsItsOwnCopyOfTheArgumentsThroughJSON(t *testing.T) {
	s := &sink{inserted: make(chan insert, 1)}
	d, err := executorriver.NewDispatcher(newPool(t), s, func(_ context.Context, m mail) error {
		assert.Equal(t, mail{Sizes: []float64{1}}, m)
		m.Sizes[0] = 2
		return assert.AnError
	}, ignoreLoss)
	require.NoError(t, err)
	dispatch(t, d, mail{Sizes: []float64{1}, Opts: river.InsertOpts{Queue: "not in the JSON"}})
	assert.Equal(t, []float64{1}, (<-s.inserted).Sizes)
}

func TestBadInputIsRefusedWithErrInvalid(t *testing.T) {
	p, ctx := newPool(t), t.Context()
	work := func(context.Context, mail) error { return nil }
	failure := func(_ *executorriver.Dispatcher[mail], err error) error { return err }
	d, s := newDispatcher(t, p, mustNotRun(t))
	badOption, _ := newDispatcher(t, p, mustNotRun(t), executor.MaxWait(-1))
	zeroPool, _ := newDispatcher(t, new(executor.Pool), mustNotRun(t))
	pointers, err := executorriver.NewDispatcher(p, s, func(context.Context, *mail) error { return nil }, ignoreLoss)
	require.NoError(t, err)
	for want, err := range map[string]error{
		"executor is nil":     failure(executorriver.NewDispatcher(nil, s, work, ignoreLoss)),
		"client is nil":       failure(executorriver.NewDispatcher(p, (*river.Client[struct{}])(nil), work, ignoreLoss)),
		"work is nil":         failure(executorriver.NewDispatcher(p, s, nil, ignoreLoss[mail])),
		"lost is nil":         failure(executorriver.NewDispatcher(p, s, work, nil)),
		"function that works": executorriver.Worker[mail](nil).Work(ctx, &river.Job[mail]{}),
		"zero value":          new(executorriver.Dispatcher[mail]).Dispatch(ctx, mail{}),
		"dispatcher is nil":   (*executorriver.Dispatcher[mail])(nil).Dispatch(ctx, mail{}),
		"constructor":         zeroPool.Dispatch(ctx, mail{}),
		"context is nil":      d.Dispatch(nil, mail{}), //nolint:staticcheck // the bad input
		"NaN":                 d.Dispatch(ctx, mail{Sizes: []float64{math.NaN()}}),
		"are a nil":           pointers.Dispatch(ctx, nil),
		"MaxWait":             badOption.Dispatch(ctx, mail{}),
	} {
		assert.ErrorIs(t, err, executor.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	s.requireCounts(t, 0, 0)
}
