package executor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/executor/executor"
)

func ExampleNew() {
	pool := orExit(executor.New(executor.WithName("thumbnails")))
	defer pool.Close() // waits for the task

	exitOn(pool.Execute(func() { fmt.Println("running on", pool.Name()) }))
	// Output: running on thumbnails
}

func ExampleNewFixed() {
	pool := orExit(executor.NewFixed(3))
	defer pool.Close()

	release := make(chan struct{})
	defer close(release)
	for range 10 {
		exitOn(pool.Execute(func() { <-release }))
	}
	stats := pool.Stats()
	fmt.Println(stats.Workers, "workers for", stats.Accepted, "tasks")
	// Output: 3 workers for 10 tasks
}

func ExampleNewSingle() {
	pool := orExit(executor.NewSingle())

	var journal []int // needs no lock, since one task runs at a time
	for n := range 5 {
		exitOn(pool.Execute(func() { journal = append(journal, n) }))
	}
	exitOn(pool.Close())
	fmt.Println(journal)
	// Output: [0 1 2 3 4]
}

func ExampleNewCached() {
	pool := orExit(executor.NewCached())

	// Tasks that wait for each other all get a worker.
	var arrived sync.WaitGroup
	arrived.Add(10)
	for range 10 {
		exitOn(pool.Execute(func() {
			arrived.Done()
			arrived.Wait()
		}))
	}
	exitOn(pool.Close())
	fmt.Println(pool.Stats().Largest, "workers")
	// Output: 10 workers
}

func ExampleNewAdaptive() {
	pool, ctx := orExit(executor.NewAdaptive(200)), context.Background()
	defer pool.Close()
	query := func(context.Context) (string, error) { return "3 rows", nil }

	var answer string
	f, err := executor.Submit(ctx, pool, query)
	if err == nil {
		answer, err = f.Get(ctx)
	}
	if errors.Is(err, executor.ErrFull) { // refused by Submit, or shed from the queue
		answer = "overloaded: try again later"
	}
	fmt.Println(answer, err)
	// Output: 3 rows <nil>
}

func ExampleNewPriorityQueue() {
	pool := orExit(executor.NewFixed(1, executor.WithQueue(executor.NewPriorityQueue(100))))
	defer pool.Close()

	pool.Pause() // so that all three are queued
	for priority, job := range []string{"report", "mail", "alarm"} {
		exitOn(pool.ExecuteContext(context.Background(), func(context.Context) error {
			fmt.Println(job)
			return nil
		}, executor.Priority(priority)))
	}
	pool.Resume()
	// Output:
	// alarm
	// mail
	// report
}

func ExampleParseRejectPolicy() {
	fmt.Println(executor.ParseRejectPolicy("discard-oldest"))
	_, err := executor.ParseRejectPolicy("sometimes")
	fmt.Println(errors.Is(err, executor.ErrInvalid))
	// Output:
	// DiscardOldest <nil>
	// true
}

func ExamplePool_ExecuteContext() {
	pool := orExit(executor.New(executor.WithErrorHandler(func(t executor.Task, err error) {
		fmt.Println(t.Name(), "failed:", err)
	})))
	defer pool.Close()

	upload := func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}
	exitOn(pool.ExecuteContext(context.Background(), upload, executor.Named("upload"), executor.Timeout(time.Millisecond)))
	// Output: upload failed: context deadline exceeded
}

func ExamplePool_TryExecute() {
	pool := orExit(executor.NewFixed(1, executor.WithQueueCap(0)))
	defer pool.Close()

	release := make(chan struct{})
	defer close(release)
	fmt.Println(pool.TryExecute(func() { <-release }))
	fmt.Println(pool.TryExecute(func() {}))
	// Output:
	// <nil>
	// executor: no room for the task
}

func ExamplePool_Stop() {
	pool := orExit(executor.NewSingle())
	endless := orExit(pool.Submit(context.Background(), func(ctx context.Context) error {
		<-ctx.Done()
		return context.Cause(ctx)
	}))

	grace, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	fmt.Println(pool.Stop(grace))
	_, err := endless.Get(context.Background())
	fmt.Println(errors.Is(err, executor.ErrShutdown))
	// Output:
	// context deadline exceeded
	// true
}

func ExampleFuture_Cancel() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()

	pool.Pause() // so that the task stays queued
	f := orExit(pool.Submit(ctx, func(context.Context) error { return nil }))
	fmt.Println(f.Cancel(), f.State())
	_, err := f.Get(ctx)
	fmt.Println(errors.Is(err, executor.ErrNotRun), errors.Is(err, context.Canceled))
	// Output:
	// true Dropped
	// true true
}

func ExampleDetached() {
	pool := orExit(executor.New())
	defer pool.Close()
	audit := func(ctx context.Context) error {
		fmt.Println("audited; the context's error is", ctx.Err())
		return nil
	}

	pool.Pause() // so that the request ends before the task starts
	request, end := context.WithCancel(context.Background())
	exitOn(pool.ExecuteContext(request, audit, executor.Detached()))
	end()
	pool.Resume()
	// Output: audited; the context's error is <nil>
}

func ExampleWorkerLocal() {
	pool := orExit(executor.NewFixed(1))
	defer pool.Close()

	buffers := executor.NewWorkerLocal(func(context.Context) (*bytes.Buffer, error) {
		fmt.Println("opened")
		return new(bytes.Buffer), nil
	}, func(*bytes.Buffer) { fmt.Println("closed") })
	for page := range 2 {
		exitOn(pool.ExecuteContext(context.Background(), func(ctx context.Context) error {
			buffer, err := buffers.Get(ctx)
			if err != nil {
				return err
			}
			buffer.Reset()
			fmt.Fprint(buffer, "page ", page)
			fmt.Println(buffer)
			return nil
		}))
	}
	// Output:
	// opened
	// page 0
	// page 1
	// closed
}
