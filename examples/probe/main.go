// Probe fetches URLs at a fixed rate until Ctrl-C, and retries each failure with a doubling back-off.
//
//	go run ./examples/probe [-every 5s] URL...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"time"

	"github.com/executor/executor"
)

func main() {
	p := prober{client: http.DefaultClient, log: log.New(os.Stdout, "", log.Ltime|log.Lmicroseconds)}
	flag.DurationVar(&p.every, "every", 5*time.Second, "time between probes of a URL")
	flag.DurationVar(&p.timeout, "timeout", 2*time.Second, "time limit of a request")
	flag.DurationVar(&p.backoff, "backoff", 250*time.Millisecond, "wait before the first retry")
	flag.UintVar(&p.retries, "retries", 3, "retries of a failed probe")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	if err := p.run(ctx, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(2)
	}
}

type prober struct {
	every, timeout, backoff time.Duration
	retries                 uint
	client                  *http.Client
	log                     *log.Logger
}

// run probes the URLs until ctx ends, and returns once no request is left.
func (p prober) run(ctx context.Context, urls []string) error {
	if len(urls) == 0 {
		return errors.New("give one or more URLs; -h lists the flags")
	}
	if min(p.every, p.timeout, p.backoff) <= 0 {
		return fmt.Errorf("-every %v, -timeout %v, -backoff %v: each must be above zero", p.every, p.timeout, p.backoff)
	}
	for _, target := range urls {
		if u, err := url.Parse(target); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("cannot probe %q: give a URL that starts with http:// or https://", target)
		}
	}

	pool, err := executor.NewScheduled(8)
	if err != nil {
		return err
	}
	defer pool.Close()

	// try returns a task that fetches target once. A retry is a new task, so the back-off holds no worker.
	var try func(target string, retries uint, backoff time.Duration) func(context.Context) error
	try = func(target string, retries uint, backoff time.Duration) func(context.Context) error {
		return func(taskCtx context.Context) error {
			switch err := p.fetch(taskCtx, target); {
			case ctx.Err() != nil: // interrupted, which says nothing about the URL
			case err == nil:
				p.log.Printf("up    %s", target)
			case retries == 0:
				p.log.Printf("down  %s: %v", target, err)
			default:
				p.log.Printf("retry %s in %v: %v", target, backoff, err)
				// The retry runs under ctx, because taskCtx ends when this task returns. It is
				// refused or dropped only when the program is stopping, so that is not reported.
				_, _ = pool.Schedule(ctx, backoff, try(target, retries-1, 2*backoff), executor.Timeout(p.timeout))
			}
			return nil
		}
	}
	for _, target := range urls {
		_, err := pool.ScheduleAtFixedRate(ctx, 0, p.every, try(target, p.retries, p.backoff), executor.Timeout(p.timeout))
		if err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func (p prober) fetch(ctx context.Context, target string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return err
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return errors.New(resp.Status)
	}
	return nil
}
