// Service is an HTTP service that draws fractals on a bounded pool. It sheds load
// when the pool is full, drops work whose client has gone, gives each tenant a
// line of its own, exports metrics, shows its running tasks, is resized live and
// drains on SIGTERM. See docs/service.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/executor/executor"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var (
		addr      = flag.String("addr", "127.0.0.1:8080", "address for /render")
		adminAddr = flag.String("admin", "127.0.0.1:8081", "address for /metrics, /pool, /debug/executor/ and /debug/pprof/; keep it private")
		workers   = flag.Int("workers", runtime.GOMAXPROCS(0), "pictures drawn at once")
		queue     = flag.Int("queue", 4*runtime.GOMAXPROCS(0), "requests that may wait")
		adaptive  = flag.Int("adaptive", 0, "in place of -workers, find the best number up to this one, and shed the oldest requests")
		grace     = flag.Duration("grace", 20*time.Second, "how long to drain after SIGTERM")
		noPool    = flag.Bool("nopool", false, "draw on each request's own goroutine, for comparison")
	)
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	var opts []executor.Option
	if *adaptive != 0 {
		opts = adaptiveOptions(*adaptive, *queue)
	}
	s, err := newService(*workers, *queue, opts...)
	if err != nil {
		return err
	}
	s.noPool = *noPool
	public, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	admin, err := net.Listen("tcp", *adminAddr)
	if err != nil {
		return err
	}
	fmt.Printf("serving http://%s admin http://%s\n", public.Addr(), admin.Addr())
	return s.serve(ctx, public, admin, *grace)
}

// serve answers requests until ctx ends, and then drains for at most grace.
func (s *service) serve(ctx context.Context, public, admin net.Listener, grace time.Duration) error {
	g, ctx := errgroup.WithContext(ctx)
	start := func(l net.Listener, h http.Handler) *http.Server {
		server := &http.Server{Handler: h, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute}
		g.Go(func() error {
			if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		return server
	}
	server, adminServer := start(public, s.publicRoutes()), start(admin, s.adminRoutes())
	g.Go(func() error {
		<-ctx.Done()
		defer adminServer.Close() // last, so that the drain can be watched
		defer server.Close()
		if err := s.drain(server, grace); err != nil {
			return fmt.Errorf("requests were still open after the grace of %v: %w", grace, err)
		}
		return nil
	})
	return g.Wait()
}

// drain stops the server before the pool, so that a request that is already in can still submit.
func (s *service) drain(server *http.Server, grace time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	return errors.Join(server.Shutdown(ctx), s.pool.Stop(ctx))
}
