package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

// An order and a rate for each account, a retry and a dependent step, on one pool.
// Here and in other examples, orExit and exitOn stand for your own handling of an error.
func Example() {
	ctx := context.Background()
	charge := func(ctx context.Context) (int, error) {
		if executor.Attempt(ctx) == 1 {
			fmt.Println("the bank is busy")
			return 0, errors.New("busy")
		}
		fmt.Println("charged")
		return 25, nil
	}
	closeAccount := func(context.Context) error {
		fmt.Println("closed")
		return nil
	}
	mailReceipt := func(_ context.Context, amount int) (string, error) {
		return fmt.Sprintf("a receipt for $%d", amount), nil
	}

	pool := orExit(executor.NewFixed(8))
	defer pool.Close()
	// All accounts share the eight workers. Each account's tasks run in order, at most 100 a second.
	accounts := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 1000}))
	exitOn(accounts.SetRate(executor.Rate{PerSecond: 100}))

	// A charge that fails is retried. While it backs off, its worker serves other accounts...
	paid := orExit(executor.Submit(ctx, accounts.For("ada"), charge, executor.Retry(executor.Backoff{}.Next)))
	// ...but this account's next task still waits for it.
	exitOn(accounts.For("ada").ExecuteContext(ctx, closeAccount))
	// So does the mail, which holds no worker. It is dropped if the charge fails for good.
	mailed := orExit(executor.Then(ctx, pool, paid, mailReceipt))
	receipt, err := mailed.Get(ctx)

	exitOn(pool.AwaitIdle(ctx))
	fmt.Println(receipt, err)
	// Output:
	// the bank is busy
	// charged
	// closed
	// a receipt for $25 <nil>
}

func ExamplePool() {
	// Two workers stay. Up to six more start when the queue is full, and leave after ten idle seconds.
	pool, err := executor.New(
		executor.WithWorkers(2, 8),
		executor.WithQueueCap(16),
		executor.WithKeepAlive(10*time.Second),
	)
	if err != nil {
		log.Fatal(err)
	}

	var sum atomic.Int64
	for n := range int64(100) {
		if err := pool.Execute(func() { sum.Add(n) }); err != nil { // waits while there is no room
			log.Fatal(err)
		}
	}
	pool.Close() // finishes the queue
	fmt.Println(sum.Load(), pool.Stats().Succeeded, pool.State())
	// Output: 4950 100 Terminated
}

func ExampleSubmit() {
	pool, err := executor.New()
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	ctx := context.Background()
	var futures []*executor.Future[int]
	for _, text := range []string{"12", "twelve"} {
		f, err := executor.Submit(ctx, pool, func(context.Context) (int, error) { return strconv.Atoi(text) })
		if err != nil {
			log.Fatal(err)
		}
		futures = append(futures, f)
	}
	for _, f := range futures {
		fmt.Println(f.Get(ctx))
	}
	// Output:
	// 12 <nil>
	// 0 strconv.Atoi: parsing "twelve": invalid syntax
}

func ExamplePool_Reconfigure() {
	pool, err := executor.NewFixed(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	fmt.Println(pool.Reconfigure(executor.WithWorkers(4, 16), executor.WithQueueCap(100)))
	// One bad option, and none applies.
	fmt.Println(pool.Reconfigure(executor.WithQueueCap(5), executor.WithWorkers(8, 4)))

	stats := pool.Stats()
	fmt.Println(stats.Core, stats.Max, stats.QueueCap)
	// Output:
	// <nil>
	// executor: invalid argument: core workers is 8; use 0 to max, which is 4
	// 4 16 100
}

func ExampleRejectPolicy() {
	pool, err := executor.NewFixed(1, executor.WithQueueCap(1), executor.WithRejectPolicy(executor.Abort))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	busy := make(chan struct{})
	defer close(busy)
	for range 3 { // one runs, one is queued, and one finds no room
		fmt.Println(pool.Execute(func() { <-busy }))
	}

	// A task may have a policy of its own.
	err = pool.ExecuteContext(context.Background(), func(context.Context) error {
		fmt.Println("ran on the caller")
		return nil
	}, executor.OnFull(executor.CallerRuns))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// <nil>
	// <nil>
	// executor: no room for the task
	// ran on the caller
}

// earliestFirst runs the task whose Tag is the earliest time. The queue does the locking.
type earliestFirst struct{ tasks []executor.Task }

func (o *earliestFirst) Push(t executor.Task) { o.tasks = append(o.tasks, t) }

func (o *earliestFirst) Pop() executor.Task {
	next := slices.MinFunc(o.tasks, func(a, b executor.Task) int {
		return a.Tag().(time.Time).Compare(b.Tag().(time.Time))
	})
	o.Remove(next)
	return next
}

func (o *earliestFirst) Remove(t executor.Task) {
	o.tasks = slices.DeleteFunc(o.tasks, func(held executor.Task) bool { return held == t })
}

func ExampleOrder() {
	pool, err := executor.NewFixed(1, executor.WithQueue(executor.NewCustomQueue(100, new(earliestFirst))))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	pool.Pause() // so that all three are queued
	for _, due := range []time.Duration{time.Hour, time.Second, time.Minute} {
		err := pool.ExecuteContext(context.Background(), func(context.Context) error {
			fmt.Println("due in", due)
			return nil
		}, executor.Tag(time.Now().Add(due)))
		if err != nil {
			log.Fatal(err)
		}
	}
	pool.Resume()
	// Output:
	// due in 1s
	// due in 1m0s
	// due in 1h0m0s
}

func ExampleHooks() {
	pool, err := executor.NewSingle(executor.WithHooks(executor.Hooks{
		BeforeExecute: func(ctx context.Context, t executor.Task) context.Context {
			fmt.Println("start", t.Name())
			return ctx // or one derived from it, such as a span's
		},
		AfterExecute: func(_ context.Context, t executor.Task, o executor.Outcome) {
			fmt.Println("end", t.Name(), "with", o.Err)
		},
		Terminated: func() { fmt.Println("terminated") },
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	backup := func(context.Context) error { return errors.New("disk full") }
	if _, err := pool.Submit(context.Background(), backup, executor.Named("backup")); err != nil {
		log.Fatal(err)
	}
	// Output:
	// start backup
	// end backup with disk full
	// terminated
}

func ExamplePool_ShutdownNow() {
	pool, err := executor.NewSingle()
	if err != nil {
		log.Fatal(err)
	}

	upload := func(ctx context.Context) error {
		<-ctx.Done()
		fmt.Println("interrupted:", context.Cause(ctx))
		return nil
	}
	for _, file := range []string{"a.txt", "b.txt", "c.txt"} {
		if err := pool.ExecuteContext(context.Background(), upload, executor.Named(file)); err != nil {
			log.Fatal(err)
		}
	}

	unstarted := pool.ShutdownNow()
	pool.Close() // waits for the task that was running
	for _, t := range unstarted {
		fmt.Println("never started:", t.Name())
	}
	// Output:
	// interrupted: executor: pool is shut down
	// never started: b.txt
	// never started: c.txt
}
