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

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/executor/executor"
	executorprom "github.com/executor/executor/contrib/prometheus"
)

const maxSize = 2048 // pixels a side

// service is immutable once it serves.
type service struct {
	pool     *executor.Pool
	registry *prometheus.Registry
	draw     func(ctx context.Context, size int) ([]byte, error)
	noPool   bool
}

func newService(workers, queue int) (*service, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	var metrics executorprom.Metrics
	pool, err := executor.NewFixed(workers,
		executor.WithName("render"),
		executor.WithQueueCap(queue),
		executor.WithRejectPolicy(executor.Abort),
		metrics.Option(),
	)
	if err != nil {
		return nil, err
	}
	return &service{pool: pool, registry: registry, draw: mandelbrot}, metrics.Register(registry, pool)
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
	picture, err := s.render(r.Context(), size)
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
func (s *service) render(ctx context.Context, size int) ([]byte, error) {
	if s.noPool {
		return s.draw(ctx, size)
	}
	future, err := executor.Submit(ctx, s.pool, func(ctx context.Context) ([]byte, error) {
		return s.draw(ctx, size)
	})
	if err != nil {
		return nil, err
	}
	return future.Get(ctx)
}

// handleResize sets the number of workers and the queue's capacity, both or neither.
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
