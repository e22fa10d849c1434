// Package executorotel reports an executor pool to OpenTelemetry. It makes a span
// for each task, and metrics that say how busy the pool is, how its tasks end, and
// how long they wait and run.
//
// Declare a [Telemetry] for the pool, build the pool with its option, and register
// the pool before it gets work:
//
//	var telemetry executorotel.Telemetry
//	pool, err := executor.New(executor.WithName("images"), telemetry.Option())
//	err = telemetry.Register(otel.GetTracerProvider(), otel.GetMeterProvider(), pool)
//
// Every span and data point has the pool's name in the attribute
// "executor.pool.name". [Telemetry.RegisterWith] can also report bulkheads and
// the names of tasks, and [Telemetry.RegisterForkJoin] reports a fork/join pool.
//
// The option installs hooks, and hooks take Execute off its fastest path: each
// task then allocates and reads the clock, even with providers that do nothing.
//
// The [manual] lists the spans and metrics, and what they cost.
//
// [manual]: https://github.com/executor/executor/blob/main/docs/observability.md
package executorotel
