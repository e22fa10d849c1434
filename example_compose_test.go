package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

func ExampleGroup() {
	p, err := executor.NewFixed(4)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	ctx := context.Background()

	var visited atomic.Int32
	g := executor.NewGroup(ctx, p)
	var visit func(ctx context.Context, depth int) error
	visit = func(ctx context.Context, depth int) error {
		return g.Go(ctx, func(ctx context.Context) error {
			if visited.Add(1); depth == 0 {
				return nil
			}
			return errors.Join(visit(ctx, depth-1), visit(ctx, depth-1))
		})
	}
	_ = visit(ctx, 3) // a refusal is also the group's error
	err = g.Wait()
	fmt.Println(visited.Load(), err)
	// Output:
	// 15 <nil>
}

func ExampleMap() {
	p, err := executor.NewFixed(4)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	ctx := context.Background()

	square := func(_ context.Context, n int) (int, error) { return n * n, nil }
	for v, err := range executor.Map(ctx, p, slices.Values([]int{1, 2, 3}), square) {
		fmt.Println(v, err)
	}
	// Output:
	// 1 <nil>
	// 4 <nil>
	// 9 <nil>
}

func ExampleKeyed() {
	p, err := executor.NewFixed(4)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	ctx := context.Background()

	accounts, err := executor.NewKeyed[string](p, executor.Limits{Running: 1, Waiting: 100})
	if err != nil {
		log.Fatal(err)
	}
	for _, event := range []string{"open", "deposit", "close"} {
		err := accounts.For("a-17").ExecuteContext(ctx, func(context.Context) error {
			fmt.Println(event)
			return nil
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// open
	// deposit
	// close
}

func ExampleGroup_TryGo() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()
	release := make(chan struct{})
	prefetch := func(context.Context) error {
		<-release
		return nil
	}

	g := executor.NewGroup(ctx, pool, executor.MaxInFlight(1))
	fmt.Println(g.TryGo(ctx, prefetch))
	fmt.Println(errors.Is(g.TryGo(ctx, prefetch), executor.ErrFull))
	close(release)
	fmt.Println(g.Wait()) // the refusal did not fail the group
	// Output:
	// <nil>
	// true
	// <nil>
}

func ExampleInvokeAll() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()

	results, err := executor.InvokeAll(ctx, pool, []func(context.Context) (int, error){
		func(context.Context) (int, error) { return 0, errors.New("out of stock") },
		func(context.Context) (int, error) { return 25, nil },
	})
	for _, r := range results {
		fmt.Println(r.Value, r.Err)
	}
	fmt.Println(err)
	// Output:
	// 0 out of stock
	// 25 <nil>
	// out of stock
}

func ExampleInvokeAny() {
	pool, ctx := orExit(executor.NewFixed(2)), context.Background()
	defer pool.Close()
	stalled := func(ctx context.Context) (string, error) {
		<-ctx.Done() // cancelled when the other succeeds
		return "", ctx.Err()
	}
	healthy := func(context.Context) (string, error) { return "from the mirror", nil }

	fmt.Println(executor.InvokeAny(ctx, pool, []func(context.Context) (string, error){stalled, healthy}))
	// Output: from the mirror <nil>
}

func ExampleMapUnordered() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()
	length := func(_ context.Context, word string) (int, error) { return len(word), nil }

	letters := 0
	for n, err := range executor.MapUnordered(ctx, pool, strings.FieldsSeq("in any order"), length) {
		exitOn(err)
		letters += n
	}
	fmt.Println(letters)
	// Output: 10
}

func ExampleLimited() {
	pool := orExit(executor.NewFixed(8))
	defer pool.Close()
	release := make(chan struct{})
	defer close(release)

	// Reports get at most two of the eight workers.
	reports := orExit(executor.NewLimited(pool, executor.Limits{Running: 2, Waiting: 100}))
	for range 5 {
		exitOn(reports.Execute(func() { <-release }))
	}
	fmt.Printf("%+v\n", reports.Stats())
	// Output: {Running:2 Waiting:3 Blocked:0}
}

func ExampleRate() {
	pool := orExit(executor.New())
	api := orExit(executor.NewLimited(pool, executor.Limits{Running: 4, Waiting: 100}))
	exitOn(api.SetRate(executor.Rate{PerSecond: 100, Burst: 2}))

	start := time.Now()
	for range 5 { // two start at once, and then one every 10 ms
		exitOn(api.Execute(func() {}))
	}
	exitOn(pool.Close())
	fmt.Println(time.Since(start) > 25*time.Millisecond)
	// Output: true
}

func ExampleKeyed_All() {
	pool := orExit(executor.New())
	defer pool.Close()
	tenants := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 100}))
	exitOn(tenants.SetKeyLimits("gold", executor.Limits{Running: 3, Waiting: 100}))

	pool.Pause() // so that the tasks stay where they are
	for range 4 {
		exitOn(tenants.For("gold").Execute(func() {}))
		exitOn(tenants.For("free").Execute(func() {}))
	}
	for tenant, stats := range tenants.All() {
		fmt.Printf("%s %+v\n", tenant, stats)
	}
	// Unordered output:
	// gold {Running:3 Waiting:1 Blocked:0}
	// free {Running:1 Waiting:3 Blocked:0}
}

func ExampleNewKeyedIn() {
	pool := orExit(executor.NewFixed(16))
	defer pool.Close()
	release := make(chan struct{})
	defer close(release)

	// A tenant gets at most four workers, and each of its accounts keeps its order.
	tenants := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 4, Waiting: 1000}))
	accounts := orExit(executor.NewKeyedIn[int](tenants.For("acme"), executor.Limits{Running: 1, Waiting: 100}))

	for n := range 12 { // two tasks for each of six accounts
		exitOn(accounts.For(n % 6).Execute(func() { <-release }))
	}
	fmt.Printf("accounts %+v\n", accounts.Stats())
	fmt.Printf("tenants %+v\n", tenants.Stats())
	// Output:
	// accounts {Running:6 Waiting:6 Blocked:0}
	// tenants {Running:4 Waiting:2 Blocked:0}
}

// A task waits for another on a pool of one worker.
func ExampleFuture_Get_nested() {
	ctx := context.Background()
	lookUp := func(context.Context) (string, error) { return "found", nil }

	pool := orExit(executor.NewFixed(1))
	defer pool.Close()
	outer := orExit(executor.Submit(ctx, pool, func(ctx context.Context) (string, error) {
		inner, err := executor.Submit(ctx, pool, lookUp)
		if err != nil {
			return "", err
		}
		return inner.Get(ctx) // runs lookUp here, on the pool's only worker
	}))
	fmt.Println(outer.Get(ctx))
	// Output: found <nil>
}
