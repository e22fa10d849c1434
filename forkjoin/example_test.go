package forkjoin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"

	"github.com/executor/executor"
	"github.com/executor/executor/forkjoin"
)

type tree struct {
	value       int
	left, right *tree
}

func sum(w *forkjoin.Worker, t *tree) int {
	if t == nil {
		return 0
	}
	var left, right int
	forkjoin.Join(w,
		func(w *forkjoin.Worker) { left = sum(w, t.left) },
		func(w *forkjoin.Worker) { right = sum(w, t.right) })
	return left + t.value + right
}

func Example() {
	root := &tree{1, &tree{value: 2}, &tree{3, &tree{value: 4}, nil}}

	pool, err := forkjoin.New(runtime.GOMAXPROCS(0))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	total, err := forkjoin.Invoke(context.Background(), pool, func(w *forkjoin.Worker) (int, error) {
		return sum(w, root), nil
	})
	fmt.Println(total, err)
	// Output: 10 <nil>
}

func ExampleFork() {
	pool, err := forkjoin.New(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	fmt.Println(forkjoin.Invoke(context.Background(), pool, func(w *forkjoin.Worker) (string, error) {
		total := forkjoin.Fork(w, func(w *forkjoin.Worker) int { return sum(w, &tree{value: 7}) })
		label := forkjoin.Fork(w, func(*forkjoin.Worker) string { return "total" })
		return fmt.Sprintf("%s=%d", label.Join(w), total.Join(w)), nil
	}))
	// Output: total=7 <nil>
}

func ExampleFor() {
	pool, err := forkjoin.New(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	fmt.Println(forkjoin.Invoke(context.Background(), pool, func(w *forkjoin.Worker) ([]int, error) {
		squares := make([]int, 6)
		forkjoin.For(w, 0, len(squares), func(_ *forkjoin.Worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				squares[i] = i * i
			}
		})
		return squares, nil
	}))
	// Output: [0 1 4 9 16 25] <nil>
}

func ExampleReduce() {
	pool, err := forkjoin.New(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	ctx := context.Background()
	multiples, err := forkjoin.Invoke(ctx, pool, func(w *forkjoin.Worker) (int, error) {
		n := forkjoin.Reduce(w, 0, 1000, func(w *forkjoin.Worker, lo, hi int) (n int) {
			for i := lo; i < hi && w.Context().Err() == nil; i++ {
				if i%7 == 0 {
					n++
				}
			}
			return n
		}, func(left, right int) int { return left + right })
		return n, w.Context().Err() // a partial count must not pass for a whole one
	})
	fmt.Println(multiples, err)
	// Output: 143 <nil>
}

func ExampleJoin() {
	pool, err := forkjoin.New(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	prices := []int{7, 3, 9, 4}
	fmt.Println(forkjoin.Invoke(context.Background(), pool, func(w *forkjoin.Worker) (int, error) {
		var lowest, highest int
		forkjoin.Join(w,
			func(*forkjoin.Worker) { lowest = slices.Min(prices) },
			func(*forkjoin.Worker) { highest = slices.Max(prices) })
		return highest - lowest, nil
	}))
	// Output: 6 <nil>
}

// A panic in any task of the call, joined or not, becomes Invoke's error.
func ExampleInvoke() {
	pool, err := forkjoin.New(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	_, err = forkjoin.Invoke(context.Background(), pool, func(w *forkjoin.Worker) (int, error) {
		forkjoin.Fork(w, func(*forkjoin.Worker) int { panic("corrupt node") })
		return 0, nil
	})
	if failure, ok := errors.AsType[*executor.PanicError](err); ok {
		fmt.Println(failure.Value)
	}
	// Output: corrupt node
}

func ExamplePool_Execute() {
	pool, err := forkjoin.New(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close() // waits for the call

	root := &tree{1, &tree{value: 2}, nil}
	if err := pool.Execute(func(w *forkjoin.Worker) { fmt.Println(sum(w, root)) }); err != nil {
		fmt.Println("refused:", err)
	}
	// Output: 3
}

func ExampleWorker_Context() {
	pool, err := forkjoin.New(2)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	// The task that finds the answer tells the others to stop.
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	fmt.Println(forkjoin.Invoke(ctx, pool, func(w *forkjoin.Worker) (root int, _ error) {
		forkjoin.For(w, 0, 40_000, func(w *forkjoin.Worker, lo, hi int) {
			for i := lo; i < hi && w.Context().Err() == nil; i++ {
				if i*i == 1_522_756 {
					root = i
					stop()
				}
			}
		})
		return root, nil
	}))
	// Output: 1234 <nil>
}
