// Command example sends ten emails through a pool that has room for two. The
// other eight overflow into River, which brings them back as room appears.
//
// It needs no set-up: it uses a temporary SQLite file or, if DATABASE_URL is
// set, a temporary schema in that PostgreSQL database.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
	"github.com/executor/executor/contrib/river/internal/scratch"
)

// Email is the arguments of a job.
type Email struct {
	To string `json:"to"`
}

// Kind names the job to River.
func (Email) Kind() string { return "email" }

func main() {
	if err := openAndServe(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func openAndServe(ctx context.Context) error {
	if url := os.Getenv("DATABASE_URL"); url != "" {
		db, remove, err := scratch.Postgres(ctx, url)
		if err != nil {
			return err
		}
		return errors.Join(serve(ctx, riverpgxv5.New(db)), remove())
	}
	driver, remove, err := scratch.SQLite(ctx)
	if err != nil {
		return err
	}
	return errors.Join(serve(ctx, driver), remove())
}

func serve[Tx any](ctx context.Context, driver riverdriver.Driver[Tx]) error {
	const count = 10
	mailServerUp, sent := make(chan struct{}), make(chan Email, count)
	send := func(ctx context.Context, e Email) error {
		select {
		case <-mailServerUp:
			sent <- e
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	pool, err := executor.NewFixed(1, executor.WithQueueCap(1))
	if err != nil {
		return err
	}
	defer pool.ShutdownNow()

	workers := river.NewWorkers()
	river.AddWorker(workers, executorriver.Worker(send))
	client, err := river.NewClient(driver, &river.Config{
		Plugins: []rivertype.Plugin{executorriver.Middleware(pool)},
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2}},
		Workers: workers,
	})
	if err != nil {
		return err
	}
	emails, err := executorriver.NewDispatcher(pool, client, send, func(ctx context.Context, e Email, err error) {
		slog.ErrorContext(ctx, "email lost", "to", e.To, "error", err)
	})
	if err != nil {
		return err
	}

	for i := range count {
		if err := emails.Dispatch(ctx, Email{To: fmt.Sprintf("user%d@example.com", i)}); err != nil {
			return err
		}
	}
	local := pool.Stats().Accepted
	fmt.Println("kept local:", local)
	fmt.Println("inserted into River:", count-local)

	close(mailServerUp)
	if err := client.Start(ctx); err != nil {
		return err
	}
	for range count {
		<-sent
	}
	if err := stop(ctx, client, pool); err != nil {
		return err
	}
	fmt.Println("sent by the pool:", pool.Stats().Succeeded)
	return nil
}

// stop gives River and then the pool ten seconds each to finish their work.
func stop[Tx any](ctx context.Context, client *river.Client[Tx], pool *executor.Pool) error {
	grace, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := client.Stop(grace)
	if err != nil {
		err = client.StopAndCancel(ctx)
	}

	grace, cancel = context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if pool.Stop(grace) != nil { // the queued jobs have moved to River
		err = errors.Join(err, pool.AwaitTermination(ctx)) // and now the cancelled ones
	}
	return err
}
