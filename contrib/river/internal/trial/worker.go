package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivertype"

	"github.com/executor/executor"
	executorriver "github.com/executor/executor/contrib/river"
	"github.com/executor/executor/contrib/river/internal/scratch"
)

// role is how a worker process is set up.
type role string

const (
	plain   role = "plain"   // River alone
	pooled  role = "pooled"  // the same, under the middleware
	drilled role = "drilled" // a small pool, and a dispatcher for the job IDs on standard input
)

const (
	jobTime     = 10 * time.Millisecond
	concurrency = 100 // River's MaxWorkers and the pool's workers, except in the drill
	callers     = 8   // goroutines that dispatch
)

// A worker reports events on standard output, each as a word and a job's ID. A
// line is one write to a pipe, so it outlives the process and the database.
const (
	ready        = "ready"
	accepted     = "accepted" // Dispatch returned nil
	ranLocally   = "local"
	ranPulled    = "pulled"
	failedLocal  = "failed"
	dropped      = "dropped"
	insertFailed = "retried" // the error reached the caller or the handler, which tries again
)

func report(event string, id int) { fmt.Println(event, id) }

type job struct{ ID int }

func (job) Kind() string { return "trial" }

// dispatchKey marks the context of a local run.
type dispatchKey struct{}

// perform takes jobTime. One local run in fifty fails.
func perform(ctx context.Context, j job) error {
	select {
	case <-time.After(jobTime):
	case <-ctx.Done():
		return ctx.Err()
	}
	switch {
	case ctx.Value(dispatchKey{}) == nil:
		report(ranPulled, j.ID)
	case j.ID%50 == 0:
		report(failedLocal, j.ID)
		return errors.New("planned failure")
	default:
		report(ranLocally, j.ID)
	}
	return nil
}

// work is a worker process. It runs until SIGTERM or the end of its input.
func work(url, schema string, r role) error {
	ctx := context.Background()
	stopping, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	db, err := scratch.Connect(ctx, url, schema)
	if err != nil {
		return err
	}
	defer db.Close()

	config := &river.Config{
		FetchCooldown:        river.FetchCooldownMin, // the default would hide any cost behind its pause
		JobTimeout:           2 * time.Second,
		RescueStuckJobsAfter: 5 * time.Second,
		Logger:               slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Queues:               map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: concurrency}},
		Workers:              river.NewWorkers(),
	}
	river.AddWorker(config.Workers, executorriver.Worker(perform))
	var opts []executor.Option
	if r == drilled {
		config.Logger = slog.New(slog.DiscardHandler) // the crash fills pages
		slog.SetLogLoggerLevel(slog.LevelError)       // and so do the planned failures
		config.Queues[river.QueueDefault] = river.QueueConfig{MaxWorkers: 32}
		opts = append(opts, executor.WithWorkers(8, 8), executor.WithQueueCap(64), executor.WithHooks(executor.Hooks{
			Dropped: func(t executor.Task, _ error) {
				if j, ok := t.Tag().(job); ok {
					report(dropped, j.ID)
				}
			},
		}))
	}
	pool, err := executor.NewFixed(concurrency, opts...)
	if err != nil {
		return err
	}
	if r != plain {
		config.Plugins = []rivertype.Plugin{executorriver.Middleware(pool)}
	}
	client, err := river.NewClient(riverpgxv5.New(db), config)
	if err != nil {
		return err
	}
	jobs, err := executorriver.NewDispatcher(pool, client, perform, func(ctx context.Context, j job, err error) {
		for err != nil {
			backOff(j.ID)
			_, err = client.Insert(ctx, j, nil)
		}
	})
	if err != nil {
		return err
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	report(ready, 0)

	ids := make(chan int)
	go func() {
		defer stop()
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			id, err := strconv.Atoi(in.Text())
			if err != nil {
				panic(err)
			}
			ids <- id
		}
	}()
	var dispatching sync.WaitGroup
	closing := make(chan struct{})
	for range callers {
		dispatching.Go(func() { dispatch(context.WithValue(ctx, dispatchKey{}, true), jobs, ids, closing) })
	}

	// Dispatching goes on through the stop, and the pool gets too little time for
	// its queue, so that jobs are refused, dropped and cancelled.
	<-stopping.Done()
	err = client.Stop(ctx)
	grace, cancel := context.WithTimeout(ctx, jobTime)
	defer cancel()
	if pool.Stop(grace) != nil {
		err = errors.Join(err, pool.AwaitTermination(ctx))
	}
	close(closing)
	dispatching.Wait()
	return err
}

func dispatch(ctx context.Context, jobs *executorriver.Dispatcher[job], ids <-chan int, closing <-chan struct{}) {
	for {
		select {
		case id := <-ids:
			for jobs.Dispatch(ctx, job{id}) != nil {
				backOff(id)
			}
			report(accepted, id)
		case <-closing:
			return
		}
	}
}

func backOff(id int) {
	report(insertFailed, id)
	time.Sleep(100 * time.Millisecond)
}
