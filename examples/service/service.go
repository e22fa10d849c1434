package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
	"github.com/executor/executor/inspect"
)

const (
	maxSize    = 2048             // pixels a side
	tenantLine = 8                // requests of one tenant that may wait behind the one being drawn
	stuckAfter = 30 * time.Second // far more than the largest picture takes
)

// service is immutable once it serves.
type service struct {
	pool      *executor.Pool
	tenants   *executor.Keyed[string]
	inspector *inspect.Inspector
	registry  *prometheus.Registry
	draw      func(ctx context.Context, size int) ([]byte, error)
	noPool    bool
}

// newService applies opts last, so they may replace the fixed size and the FIFO queue.
func newService(workers, queue int, opts ...executor.Option) (*service, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	var metrics executorprom.Metrics
	var probe inspect.Probe
	pool, err := executor.NewFixed(workers, append([]executor.Option{
		executor.WithName("render"),
		executor.WithQueueCap(queue),
		executor.WithRejectPolicy(executor.Abort),
		metrics.Option(),
		probe.Option(),
	}, opts...)...)
	if err != nil {
		return nil, err
	}
	tenants, err := executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: tenantLine})
	if err != nil {
		return nil, err
	}
	inspector := &inspect.Inspector{StuckAfter: stuckAfter}
	s := &service{pool: pool, tenants: tenants, inspector: inspector, registry: registry, draw: mandelbrot}
	return s, errors.Join(
		metrics.RegisterWith(registry, pool, executorprom.Options{Bulkheads: map[string]executorprom.Bulkhead{"tenants": tenants}}),
		probe.Register(inspector, pool),
		inspect.AddKeyed(&probe, "tenants", tenants),
	)
}

// adaptiveOptions make a pool what NewAdaptive would return, but for its queue's capacity.
func adaptiveOptions(maxWorkers, queue int) []executor.Option {
	return []executor.Option{executor.WithAdaptiveSize(1, maxWorkers), executor.WithQueue(executor.NewSheddingQueue(queue))}
}

func (s *service) publicRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /render", s.handleRender)
	return mux
}

func (s *service) adminRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("PUT /pool", s.handleResize)
	mux.Handle("GET /debug/executor/", s.inspector)
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	return mux
}

func (s *service) handleRender(w http.ResponseWriter, r *http.Request) {
	value := cmp.Or(r.FormValue("size"), "512")
	size, err := strconv.Atoi(value)
	if err != nil || size < 1 || size > maxSize {
		http.Error(w, fmt.Sprintf("size is %q; use 1 to %d", value, maxSize), http.StatusBadRequest)
		return
	}
	picture, err := s.render(r.Context(), r.FormValue("tenant"), size)
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "image/png")
		_, _ = w.Write(picture) // here and not in the task, so a slow client holds no worker
	case errors.Is(err, executor.ErrFull), errors.Is(err, executor.ErrShutdown), errors.Is(err, context.Canceled):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "busy; try again", http.StatusServiceUnavailable)
	default:
		slog.Error("cannot render", "size", size, "error", err)
		http.Error(w, "cannot render", http.StatusInternalServerError)
	}
}

// render draws under ctx. If that ends, the task leaves the queue at once, or is told to stop.
func (s *service) render(ctx context.Context, tenant string, size int) ([]byte, error) {
	if s.noPool {
		return s.draw(ctx, size)
	}
	var e executor.Executor = s.pool
	if tenant != "" {
		e = s.tenants.For(tenant) // one picture at a time, so that no tenant takes every worker
	}
	draw := func(ctx context.Context) ([]byte, error) { return s.draw(ctx, size) }
	future, err := executor.Submit(ctx, e, draw, executor.Named("draw"))
	if err != nil {
		return nil, err
	}
	return future.Get(ctx)
}

// handleResize sets the number of workers and the queue's capacity, both or neither. It ends any adaptive sizing.
func (s *service) handleResize(w http.ResponseWriter, r *http.Request) {
	workers, errWorkers := strconv.Atoi(r.FormValue("workers"))
	queue, errQueue := strconv.Atoi(r.FormValue("queue"))
	err := errors.Join(errWorkers, errQueue)
	if err == nil {
		err = s.pool.Reconfigure(executor.WithWorkers(workers, workers), executor.WithQueueCap(queue))
	}
	if err != nil {
		http.Error(w, fmt.Sprintf("%v\nusage: PUT /pool?workers=4&queue=16", err), http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, "%d workers, a queue of %d\n", workers, queue)
}
