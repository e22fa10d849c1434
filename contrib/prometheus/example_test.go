package executorprom_test

import (
	"fmt"
	"log"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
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

	// A service would serve the registry with promhttp.HandlerFor.
	text, err := testutil.CollectAndFormat(registry, expfmt.TypeTextPlain, "executor_tasks_accepted_total")
	if err != nil {
		log.Fatal(err)
	}
	os.Stdout.Write(text)
	// Output:
	// resized
	// # HELP executor_tasks_accepted_total Submits that were accepted.
	// # TYPE executor_tasks_accepted_total counter
	// executor_tasks_accepted_total{pool="images"} 1
}
