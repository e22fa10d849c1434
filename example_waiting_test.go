package executor_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/executor/executor"
)

func ExampleRetry() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()

	backoff := executor.Backoff{Attempts: 3, First: time.Millisecond}
	f := orExit(pool.Submit(ctx, func(ctx context.Context) error {
		return fmt.Errorf("attempt %d failed", executor.Attempt(ctx))
	}, executor.Retry(backoff.Next)))
	_, err := f.Get(ctx)

	fmt.Println(err)
	fmt.Println("failed tasks:", pool.Stats().Failed)
	// Output:
	// attempt 3 failed
	// failed tasks: 1
}

func ExampleDependsOn() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()
	errLocked := errors.New("the table is locked")
	migrate := func(context.Context) error { return errLocked }
	warm := func(context.Context) error { return nil }
	serve := func(context.Context) error { return nil }

	schema := orExit(pool.Submit(ctx, migrate))
	cache := orExit(pool.Submit(ctx, warm))
	serving := orExit(pool.Submit(ctx, serve, executor.DependsOn(schema, cache)))

	_, err := serving.Get(ctx)
	fmt.Println(errors.Is(err, executor.ErrNotRun), errors.Is(err, errLocked))
	// Output: true true
}

func ExampleThen() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()

	text := orExit(executor.Submit(ctx, pool, func(context.Context) (string, error) { return "12", nil }))
	number := orExit(executor.Then(ctx, pool, text, func(_ context.Context, s string) (int, error) {
		return strconv.Atoi(s)
	}))
	fmt.Println(number.Get(ctx))
	// Output: 12 <nil>
}

func ExampleResolved() {
	cached := executor.Resolved("the page", nil)
	fmt.Println(cached.State())
	fmt.Println(cached.Get(context.Background()))
	// Output:
	// Done
	// the page <nil>
}

func ExampleCoalesce() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()
	files := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 1}))

	pool.Pause() // so that every request comes before the first run
	for version := range 100 {
		exitOn(files.For("notes.txt").ExecuteContext(ctx, func(context.Context) error {
			fmt.Println("saved version", version)
			return nil
		}, executor.Coalesce()))
	}
	pool.Resume()
	// Output: saved version 99
}

func ExampleWithMaxQueued() {
	pool := orExit(executor.New(executor.WithMaxQueued(2), executor.WithRejectPolicy(executor.Abort)))
	defer pool.Close()
	hosts := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 100}))

	pool.Pause() // so that every task has to wait
	for _, host := range []string{"a.example", "b.example", "c.example"} {
		fmt.Println(host, hosts.For(host).Execute(func() {}))
	}
	// Output:
	// a.example <nil>
	// b.example <nil>
	// c.example executor: no room for the task
}
