package executorprom_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
	"github.com/executor/executor/forkjoin"
)

func Example() {
	registry := prometheus.NewRegistry()

	var metrics executorprom.Metrics
	pool, err := executor.New(executor.WithName("images"), metrics.Option())
	if err != nil {
		log.Fatal(err)
	}
	if err := metrics.Register(registry, pool); err != nil {
		log.Fatal(err)
	}

	if err := pool.Execute(func() { fmt.Println("resized") }); err != nil {
		log.Fatal(err)
	}
	pool.Close()

	show(registry, "executor_tasks_accepted_total")
	// Output:
	// resized
	// # HELP executor_tasks_accepted_total Submits that were accepted.
	// # TYPE executor_tasks_accepted_total counter
	// executor_tasks_accepted_total{pool="images"} 1
}

// traceIDKey stands for whatever a tracing library keeps in a context.
type traceIDKey struct{}

func ExampleMetrics_RegisterWith() {
	registry := prometheus.NewRegistry()
	var metrics executorprom.Metrics
	pool, err := executor.New(executor.WithName("orders"), metrics.Option())
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	customers, err := executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 100})
	if err != nil {
		log.Fatal(err)
	}
	err = metrics.RegisterWith(registry, pool, executorprom.Options{
		Bulkheads:    map[string]executorprom.Bulkhead{"customers": customers},
		MaxTaskNames: 20,
		Exemplar: func(ctx context.Context) prometheus.Labels {
			if id, ok := ctx.Value(traceIDKey{}).(string); ok {
				return prometheus.Labels{"trace_id": id}
			}
			return nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	pool.Pause() // so that the tasks are still there at the scrape
	for range 3 {
		if err := customers.For("ada").Execute(func() {}); err != nil {
			log.Fatal(err)
		}
	}
	show(registry, "executor_bulkhead_waiting")
	// Output:
	// # HELP executor_bulkhead_waiting Tasks that wait in the bulkhead's lines.
	// # TYPE executor_bulkhead_waiting gauge
	// executor_bulkhead_waiting{bulkhead="customers",pool="orders"} 2
}

func ExampleMetrics_RegisterForkJoin() {
	registry := prometheus.NewRegistry()
	pool, err := forkjoin.New(4)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	var metrics executorprom.Metrics
	if err := metrics.RegisterForkJoin(registry, "search", pool); err != nil {
		log.Fatal(err)
	}

	show(registry, "executor_workers_max")
	// Output:
	// # HELP executor_workers_max The most workers that there may be.
	// # TYPE executor_workers_max gauge
	// executor_workers_max{pool="search"} 4
}

// show prints one metric. A service would serve the registry with promhttp.HandlerFor.
func show(registry *prometheus.Registry, name string) {
	text, err := testutil.CollectAndFormat(registry, expfmt.TypeTextPlain, name)
	if err != nil {
		log.Fatal(err)
	}
	os.Stdout.Write(text)
}
