package executorriver_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
	"github.com/executor/executor/contrib/river/internal/scratch"
)

// queueJobs leaves n jobs in the queue of a paused pool.
func queueJobs(t *testing.T, p *executor.Pool, d *executorriver.Dispatcher[mail], n int) {
	p.Pause()
	for id := range n {
		dispatch(t, d, mail{ID: id})
	}
}

func TestShutdownNowStopsInsertingAfterTenSecondsOfFailuresWhateverTheirError(t *testing.T) {
	for name, failure := range map[string]error{
		"connect_timeout":   fmt.Errorf("connect: %w", context.DeadlineExceeded),
		"statement_timeout": &pgconn.PgError{Code: "57014"},
		"lock_timeout":      &pgconn.PgError{Code: "55P03"},
		"a proxy's timeout": errors.New("query_wait_timeout"),
	} {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t)
			d, s := newDispatcher(t, p, mustNotRun(t))
			s.before = func(context.Context) error { time.Sleep(2 * time.Second); return failure }
			queueJobs(t, p, d, 50)
			began := time.Now()
			p.ShutdownNow()
			assert.Equal(t, 10*time.Second, time.Since(began))
			s.requireCounts(t, 0, 50)
			assert.ErrorIs(t, (<-s.lost).err, failure)
		})
	}
}

func TestNeitherOneShortTimeoutNorSlowSuccessesStopShutdownsInserts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t)
		d, s := newDispatcher(t, p, mustNotRun(t))
		failure := context.DeadlineExceeded
		s.before = func(context.Context) (err error) {
			time.Sleep(2 * time.Second)
			err, failure = failure, nil
			return err
		}
		queueJobs(t, p, d, 50)
		p.ShutdownNow()
		s.requireCounts(t, 49, 1)
	})
}

func TestPostgreSQLsOwnTimeoutsStopShutdownsInserts(t *testing.T) {
	url := os.Getenv("DATABASE_URL")
	if url == "" {
		t.Skip("DATABASE_URL is not set; run this under .ci/postgres")
	}
	for name, connect := range map[string]func(*testing.T) *pgxpool.Config{
		"connect_timeout": func(t *testing.T) *pgxpool.Config {
			silent, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			t.Cleanup(func() { silent.Close() })
			config, err := pgxpool.ParseConfig("postgres://nobody@" + silent.Addr().String() + "?sslmode=disable&connect_timeout=1")
			require.NoError(t, err)
			return config
		},
		"statement_timeout": func(t *testing.T) *pgxpool.Config {
			db, remove, err := scratch.Postgres(t.Context(), url)
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, remove()) })
			tx, err := db.Begin(t.Context())
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, tx.Rollback(context.Background())) })
			_, err = tx.Exec(t.Context(), "LOCK TABLE river_job")
			require.NoError(t, err)
			config := db.Config()
			config.ConnConfig.RuntimeParams["statement_timeout"] = "1s"
			return config
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, err := pgxpool.NewWithConfig(t.Context(), connect(t))
			require.NoError(t, err)
			defer db.Close()
			c, err := river.NewClient(riverpgxv5.New(db), &river.Config{})
			require.NoError(t, err)

			p, tried := newPool(t), 0
			d, s := newDispatcher(t, p, mustNotRun(t))
			s.before = func(ctx context.Context) error {
				tried++
				_, err := c.Insert(ctx, mail{}, nil)
				return err
			}
			queueJobs(t, p, d, 15)
			p.ShutdownNow()
			s.requireCounts(t, 0, 15)
			assert.LessOrEqual(t, tried, 10)
		})
	}
}

func TestAJobThatPassesOnAnotherTasksShutdownDoesNotStopLaterInserts(t *testing.T) {
	dropped := errors.Join(executor.ErrNotRun, executor.ErrShutdown)
	for name, work := range map[string]func(context.Context) error{
		"returned": func(context.Context) error { return dropped },
		"panicked": func(context.Context) error { panic(dropped) },
	} {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t)
			d, s := newDispatcher(t, p, work)
			s.before = untilCancelled
			dispatch(t, d, mail{})
			require.NoError(t, p.AwaitIdle(t.Context()))

			s.before = nil
			queueJobs(t, p, d, 3)
			p.ShutdownNow()
			s.requireCounts(t, 3, 1)
		})
	}
}

func TestALocalJobSnoozeOfZeroIsAvailableAtOnce(t *testing.T) {
	c, err := newDatabase(t)(&river.Config{})
	require.NoError(t, err)
	p := newPool(t)
	d, err := executorriver.NewDispatcher(p, c, func(context.Context, mail) error { return river.JobSnooze(0) }, ignoreLoss)
	require.NoError(t, err)
	dispatch(t, d, mail{})
	require.NoError(t, p.Close())
	list, err := c.JobList(t.Context(), river.NewJobListParams())
	require.NoError(t, err)
	require.Len(t, list.Jobs, 1)
	assert.Equal(t, rivertype.JobStateAvailable, list.Jobs[0].State)
}

func TestTheErrorOfAFailedLocalRunIsReportedOnce(t *testing.T) {
	for name, test := range map[string]struct {
		work      func(context.Context) error
		insertErr error
		want      logLines
	}{
		"an error is logged": {
			work: func(context.Context) error { return assert.AnError },
			want: logLines{{"WARN", "mail", assert.AnError.Error()}},
		},
		"a timeout is logged": {
			work: untilCancelled,
			want: logLines{{"WARN", "mail", context.DeadlineExceeded.Error()}},
		},
		"a snooze is no failure":            {work: func(context.Context) error { return river.JobSnooze(0) }},
		"a panic goes to the pool":          {work: func(context.Context) error { panic("boom") }},
		"Goexit goes to the pool":           {work: func(context.Context) error { runtime.Goexit(); return nil }},
		"a cancellation goes to lost":       {work: func(context.Context) error { return river.JobCancel(nil) }},
		"a failed insert passes it to lost": {work: func(context.Context) error { return assert.AnError }, insertErr: assert.AnError},
	} {
		bubble(t, name, func(t *testing.T) {
			log, p := captureLog(t), newPool(t)
			d, s := newDispatcher(t, p, test.work, executor.Timeout(time.Minute))
			s.before = func(context.Context) error { return test.insertErr }
			dispatch(t, d, mail{})
			require.NoError(t, p.Close())
			assert.Equal(t, test.want, *log)
		})
	}
}

func TestShutdownNowLogsNothingForRunningOrQueuedJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := captureLog(t)
		p, err := executor.NewFixed(20) // with the default error handler
		require.NoError(t, err)
		d, s := newDispatcher(t, p, untilCancelled)
		for range 50 {
			dispatch(t, d, mail{})
			pull(t.Context(), executorriver.Middleware(p), row, untilCancelled)
		}
		p.ShutdownNow()
		require.NoError(t, p.Close())
		s.requireCounts(t, 50, 0)
		assert.Empty(t, *log)
	})
}
