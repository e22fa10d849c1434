package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"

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
