// Package executorprom reports an executor pool to Prometheus. Its metrics say how
// busy the pool is, how its tasks end, and how long they wait and run.
//
// Declare a [Metrics] for the pool, build the pool with its option, and register
// the pool before it gets work:
//
//	var metrics executorprom.Metrics
//	pool, err := executor.New(executor.WithName("images"), metrics.Option())
//	err = metrics.Register(prometheus.DefaultRegisterer, pool)
//
// Every series has the pool's name in the label "pool", so several pools can share
// one registry. [Metrics.RegisterWith] can also report bulkheads, the names of
// tasks and exemplars, and [Metrics.RegisterForkJoin] reports a fork/join pool.
// The file alerts.yml in this module has alert rules for these metrics.
//
// The option installs hooks, and hooks take Execute off its fastest path: each
// task then allocates and reads the clock.
//
// The [manual] lists the metrics and what they cost, and has queries.
//
// [manual]: https://github.com/executor/executor/blob/main/docs/observability.md
package executorprom
