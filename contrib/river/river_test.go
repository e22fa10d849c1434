package executorriver_test

// These tests check what the module assumes of River, against a real client: on
// SQLite, or on PostgreSQL if DATABASE_URL is set.

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
	"github.com/executor/executor/contrib/river/internal/scratch"
)

// client is a river.Client of either driver.
type client interface {
	executorriver.Inserter
	Start(context.Context) error
	Stop(context.Context) error
	StopAndCancel(context.Context) error
	JobCancel(context.Context, int64) (*rivertype.JobRow, error)
	JobGet(context.Context, int64) (*rivertype.JobRow, error)
	JobList(context.Context, *river.JobListParams) (*river.JobListResult, error)
	Subscribe(...river.EventKind) (<-chan *river.Event, func())
}

type database func(*river.Config) (client, error)

func newDatabase(t *testing.T) database {
	if url := os.Getenv("DATABASE_URL"); url != "" {
		db, remove, err := scratch.Postgres(t.Context(), url)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, remove()) })
		return func(c *river.Config) (client, error) { return river.NewClient(riverpgxv5.New(db), c) }
	}
	driver, remove, err := scratch.SQLite(t.Context())
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, remove()) })
	return func(c *river.Config) (client, error) { return river.NewClient(driver, c) }
}

// machine is a started client that works mail on its pool.
type machine struct {
	client
	events <-chan *river.Event
}

func (db database) start(t *testing.T, p *executor.Pool, work func(context.Context, mail) error) machine {
	workers := river.NewWorkers()
	river.AddWorker(workers, executorriver.Worker(work))
	c, err := db(&river.Config{
		FetchCooldown:     5 * time.Millisecond,
		FetchPollInterval: 20 * time.Millisecond,
		Logger:            slog.New(slog.DiscardHandler),
		MaxAttempts:       1, // so that a job that spends an attempt never completes
		Plugins:           []rivertype.Plugin{executorriver.Middleware(p)},
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 4}},
		TestOnly:          true,
		Workers:           workers,
	})
	require.NoError(t, err)
	events, _ := c.Subscribe(river.EventKindJobCompleted, river.EventKindJobFailed, river.EventKindJobCancelled, river.EventKindJobSnoozed)
	require.NoError(t, c.Start(context.Background()))
	t.Cleanup(func() { require.NoError(t, c.StopAndCancel(context.Background())) })
	return machine{c, events}
}

const patience = 30 * time.Second

func (m machine) insert(t *testing.T) int64 {
	r, err := m.Insert(t.Context(), mail{}, nil)
	require.NoError(t, err)
	return r.Job.ID
}

// next returns the job of the next event, which must be of this kind. Snoozes before it are passed over.
func (m machine) next(t *testing.T, kind river.EventKind) *rivertype.JobRow {
	t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case e := <-m.events:
			if e.Kind == kind {
				return e.Job
			}
			require.Equal(t, river.EventKindJobSnoozed, e.Kind, "errors: %v", e.Job.Errors)
		case <-timeout:
			require.FailNow(t, "no event", kind)
		}
	}
}

func awaitQueued(t *testing.T, p *executor.Pool) {
	require.Eventually(t, func() bool { return p.Stats().Queued == 1 }, patience, time.Millisecond)
}

func succeed(context.Context, mail) error { return nil }

func TestARefusedJobSpendsNoAttemptAndAnotherMachineTakesIt(t *testing.T) {
	db, full := newDatabase(t), newPool(t, executor.WithQueueCap(0))
	occupy(t, full)
	first := db.start(t, full, succeed)
	id := first.insert(t)
	assert.Zero(t, first.next(t, river.EventKindJobSnoozed).Attempt)
	require.NoError(t, first.Stop(t.Context()))

	job := db.start(t, newPool(t), succeed).next(t, river.EventKindJobCompleted)
	assert.Equal(t, id, job.ID)
	assert.Equal(t, 1, job.Attempt)
	assert.Empty(t, job.Errors)
}

func TestAJobThatAPausedMachineFetchesRunsOnAnIdleOne(t *testing.T) {
	db, paused := newDatabase(t), newPool(t)
	paused.Pause()
	first := db.start(t, paused, succeed)
	id := first.insert(t)
	first.next(t, river.EventKindJobSnoozed)
	require.NoError(t, first.Stop(t.Context()))
	assert.Equal(t, id, db.start(t, newPool(t), succeed).next(t, river.EventKindJobCompleted).ID)
}

func TestRiverRecordsAPanicAsAPanicAndGoexitAsAnError(t *testing.T) {
	m := newDatabase(t).start(t, newPool(t), func(_ context.Context, m mail) error {
		if m.ID == 0 {
			panic("boom")
		}
		runtime.Goexit()
		return nil
	})
	m.insert(t)
	failure := m.next(t, river.EventKindJobFailed).Errors[0]
	assert.Equal(t, "boom", failure.Error)
	assert.NotEmpty(t, failure.Trace, "River keeps a trace only for a panic")

	_, err := m.Insert(t.Context(), mail{ID: 1}, nil)
	require.NoError(t, err)
	assert.Equal(t, executor.ErrGoexit.Error(), m.next(t, river.EventKindJobFailed).Errors[0].Error)
}

func TestAJobCancelledRemotelyWhileQueuedLeavesThePoolAndIsCancelled(t *testing.T) {
	p := newPool(t)
	occupy(t, p)
	m := newDatabase(t).start(t, p, succeed)
	id := m.insert(t)
	awaitQueued(t, p)
	_, err := m.JobCancel(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, rivertype.JobStateCancelled, m.next(t, river.EventKindJobCancelled).State)
	assert.EqualValues(t, 1, p.Stats().Canceled)
}

func TestAHardStopOfEitherSideCostsNeitherARunningNorAQueuedJobAnAttempt(t *testing.T) {
	for _, poolFirst := range []bool{false, true} {
		p, running := newPool(t), make(chan struct{})
		m := newDatabase(t).start(t, p, func(ctx context.Context, _ mail) error {
			close(running)
			return untilCancelled(ctx)
		})
		ids := []int64{m.insert(t)}
		<-running
		ids = append(ids, m.insert(t))
		awaitQueued(t, p)
		if poolFirst {
			p.ShutdownNow()
			require.NoError(t, m.Stop(t.Context()))
		} else {
			require.NoError(t, m.StopAndCancel(t.Context()))
		}
		for _, id := range ids {
			job, err := m.JobGet(t.Context(), id)
			require.NoError(t, err)
			assert.Equal(t, rivertype.JobStateAvailable, job.State)
			assert.Zero(t, job.Attempt)
		}
	}
}

func TestAStoppedClientStillTakesTheJobsThatThePoolDrops(t *testing.T) {
	p := newPool(t)
	p.Pause()
	m := newDatabase(t).start(t, p, succeed)
	d, err := executorriver.NewDispatcher(p, m, succeed, func(_ context.Context, _ mail, err error) { t.Error(err) })
	require.NoError(t, err)
	for range 5 {
		dispatch(t, d, mail{Opts: river.InsertOpts{Priority: 2}})
	}
	require.NoError(t, m.Stop(t.Context()))
	p.ShutdownNow()
	list, err := m.JobList(t.Context(), river.NewJobListParams().Priorities(2).States(rivertype.JobStateAvailable))
	require.NoError(t, err)
	assert.Len(t, list.Jobs, 5)
}

func TestAJobThatFailsLocallyComesBackThroughRiverToTheSameOneWorker(t *testing.T) {
	p := newPool(t, executor.WithQueueCap(0))
	var runs atomic.Int32
	work := func(_ context.Context, m mail) error {
		assert.Equal(t, 7, m.ID)
		if runs.Add(1) == 1 {
			return assert.AnError
		}
		return nil
	}
	m := newDatabase(t).start(t, p, work)
	d, err := executorriver.NewDispatcher(p, m, work, func(_ context.Context, _ mail, err error) { t.Error(err) })
	require.NoError(t, err)
	dispatch(t, d, mail{ID: 7})
	assert.Equal(t, 1, m.next(t, river.EventKindJobCompleted).Attempt)
	assert.EqualValues(t, 2, runs.Load())
	assert.EqualValues(t, 2, p.Stats().Accepted, "one task for each run")
}

func TestRiversJobTimeoutStartsWhenTheJobLeavesThePoolsQueue(t *testing.T) {
	p, deadlines := newPool(t), make(chan time.Time, 1)
	release := occupy(t, p)
	m := newDatabase(t).start(t, p, func(ctx context.Context, _ mail) error {
		deadline, _ := ctx.Deadline()
		deadlines <- deadline
		return nil
	})
	id := m.insert(t)
	awaitQueued(t, p)
	job, err := m.JobGet(t.Context(), id)
	require.NoError(t, err)
	assert.Equal(t, rivertype.JobStateRunning, job.State, "so the rescuer's clock has started")
	released := time.Now()
	release()
	assert.GreaterOrEqual(t, (<-deadlines).Sub(released), river.JobTimeoutDefault)
}
