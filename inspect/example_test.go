package inspect_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/inspect"
)

func Example() {
	privateMux := http.NewServeMux()

	inspector := &inspect.Inspector{StuckAfter: time.Minute}
	privateMux.Handle("/debug/executor/", inspector)

	var probe inspect.Probe
	pool, err := executor.New(executor.WithName("images"), probe.Option())
	if err != nil {
		log.Fatal(err)
	}
	if err := probe.Register(inspector, pool); err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	users, err := executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 100})
	if err != nil {
		log.Fatal(err)
	}
	if err := inspect.AddKeyed(&probe, "users", users); err != nil {
		log.Fatal(err)
	}

	err = users.For("ann").ExecuteContext(context.Background(), func(context.Context) error {
		for _, task := range inspector.Running() {
			fmt.Println(task.Pool, task.Name, task.Key, task.Attempt)
		}
		return nil
	}, executor.Named("resize"))
	if err != nil {
		log.Fatal(err)
	}
	// Output: images resize ann 1
}

// A task that calls Execute on its own full pool waits for ever. The report shows where.
func Example_deadlock() {
	stacks := make(chan string)
	inspector := &inspect.Inspector{
		StuckAfter: 100 * time.Millisecond,
		OnStuck:    func(_ inspect.Task, stack string) { stacks <- stack },
	}

	var probe inspect.Probe
	pool, err := executor.NewFixed(1, executor.WithQueueCap(0), probe.Option())
	if err != nil {
		log.Fatal(err)
	}
	if err := probe.Register(inspector, pool); err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	if err := pool.Execute(func() { _ = pool.Execute(func() {}) }); err != nil {
		log.Fatal(err)
	}
	fmt.Println("stuck in Execute:", strings.Contains(<-stacks, "executor.(*Pool).Execute"))
	// Output: stuck in Execute: true
}
