package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/executor/executor"
)

func ExampleNewAdaptive_overload() {
	ctx := context.Background()
	query := func(context.Context) (string, error) { return "42 rows", nil }

	pool, err := executor.NewAdaptive(500)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	var answer string
	future, err := executor.Submit(ctx, pool, query)
	if err == nil {
		answer, err = future.Get(ctx)
	}
	if errors.Is(err, executor.ErrFull) { // refused or shed: the query did not run
		answer = "busy; try again"
	}
	fmt.Println(answer)
	// Output: 42 rows
}
