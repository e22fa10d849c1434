// Command postgres is a small service on River and a pool. It dispatches ten
// emails, and then works jobs until it gets Ctrl-C or SIGTERM. The emails that it
// has not sent by then are in River, for the next run or another machine.
//
// It creates River's tables in the PostgreSQL database at DATABASE_URL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
)

var grace = flag.Duration("grace", 5*time.Second, "the time for each step of the stop")

// Email is a job. River stores it as JSON.
type Email struct {
	To string `json:"to"`
}

// Kind names the job to River.
func (Email) Kind() string { return "email" }

// send stands in for a slow mail server.
func send(ctx context.Context, e Email) error {
	fmt.Println("sending to", e.To)
	select {
	case <-time.After(time.Second):
		fmt.Println("sent to", e.To)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()

	db, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()
	driver := riverpgxv5.New(db)

	// Create River's tables, or bring them up to date.
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}

	pool, err := executor.NewFixed(2, executor.WithQueueCap(2))
	if err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, executorriver.Worker(send))
	client, err := river.NewClient(driver, &river.Config{
		Plugins: []rivertype.Plugin{executorriver.Middleware(pool)},
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 4}},
		Workers: workers,
	})
	if err != nil {
		return err
	}
	// Under the signal's own context, River would cancel its jobs at the signal.
	if err := client.Start(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stop(client, pool)) }()

	lost := func(ctx context.Context, e Email, err error) {
		slog.ErrorContext(ctx, "email lost", "to", e.To, "error", err)
	}
	emails, err := executorriver.NewDispatcher(pool, client, send, lost)
	if err != nil {
		return err
	}
	for i := range 10 {
		if err := emails.Dispatch(ctx, Email{To: fmt.Sprintf("user%d@example.com", i)}); err != nil {
			return err
		}
	}
	fmt.Println("dispatched; press Ctrl-C to stop")
	<-ctx.Done()
	return nil
}

// stop stops River and then the pool. It takes no context: the signal's has
// already ended, so a wait under it would return at once.
func stop(client *river.Client[pgx.Tx], pool *executor.Pool) (err error) {
	withGrace := func(step func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(context.Background(), *grace)
		defer cancel()
		return step(ctx)
	}
	if withGrace(client.Stop) != nil {
		err = withGrace(client.StopAndCancel)
	}
	if withGrace(pool.Stop) != nil {
		// The queued jobs are in River now. Wait for the cancelled ones to follow.
		err = errors.Join(err, pool.AwaitTermination(context.Background()))
	}
	return err
}
