// River's SQLite driver does not compile for 32 bits.
//go:build !(386 || arm || mips || mipsle)

// Command example sends ten emails through a pool that has room for two. The
// other eight overflow into River, which brings them back as room appears.
//
// It needs no set-up, because it uses a temporary SQLite file. The directory
// postgres has the program to start a real service from.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"
	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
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
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "river.db")+"?_pragma=busy_timeout(5000)")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // as River's driver advises

	driver := riversqlite.New(db)
	migrator, err := rivermigrate.New(driver, nil)
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	if err != nil {
		return err
	}
	return serve(ctx, driver)
}

func serve(ctx context.Context, driver *riversqlite.Driver) error {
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
	if err := errors.Join(client.Stop(ctx), pool.Close()); err != nil {
		return err
	}
	fmt.Println("sent by the pool:", pool.Stats().Succeeded)
	return nil
}
