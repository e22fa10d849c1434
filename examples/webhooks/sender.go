package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/executor/executor"
)

const (
	workers        = 8
	perCustomer    = 2  // requests at once for one customer; with 1, a back-off would hold up its other hosts
	backlog        = 10 // events that may wait for one host
	attemptTimeout = 300 * time.Millisecond
	maxRetryAfter  = 60 // seconds
)

var (
	perHost = executor.Rate{PerSecond: 20, Burst: 2}
	backoff = executor.Backoff{Attempts: 4, First: 50 * time.Millisecond, Max: time.Second}
)

type event struct {
	customer string
	url      string // of one of the customer's hosts
	id       int    // rises; a host can use it to spot an event that a retry repeats
}

// sender delivers events in order for each host. An event that waits for its host, for the rate or for
// its next attempt holds no worker, so hosts that are down delay no others.
type sender struct {
	client    *http.Client
	pool      *executor.Pool
	customers *executor.Keyed[string]
	hosts     map[string]*executor.Keyed[string] // by customer; it belongs to the goroutine that calls send
}

func newSender(client *http.Client) (*sender, error) {
	// Under the default policy, Block, one host's full backlog would stop the intake for all.
	pool, err := executor.NewFixed(workers, executor.WithRejectPolicy(executor.Abort))
	if err != nil {
		return nil, err
	}
	// Each host has at most one event in its customer's line, so that needs no bound of its own.
	customers, err := executor.NewKeyed[string](pool, executor.Limits{Running: perCustomer, Waiting: executor.Unbounded})
	if err != nil {
		return nil, err
	}
	return &sender{client, pool, customers, map[string]*executor.Keyed[string]{}}, nil
}

// hostsOf returns a line for each host, inside the customer's limit.
func (s *sender) hostsOf(customer string) (*executor.Keyed[string], error) {
	if hosts, ok := s.hosts[customer]; ok {
		return hosts, nil
	}
	hosts, err := executor.NewKeyedIn[string](s.customers.For(customer), executor.Limits{Running: 1, Waiting: backlog})
	if err != nil {
		return nil, err
	}
	s.hosts[customer] = hosts
	return hosts, hosts.SetRate(perHost)
}

// send does not wait. It has settle called once: with nil if e was delivered, and otherwise with the reason.
func (s *sender) send(e event, settle func(error)) {
	hosts, err := s.hostsOf(e.customer)
	if err == nil {
		err = hosts.For(e.url).ExecuteContext(context.Background(),
			func(ctx context.Context) error { return s.post(ctx, e) },
			executor.Timeout(attemptTimeout), executor.Retry(nextAttempt), executor.OnDone(settle))
	}
	if err != nil {
		settle(err) // refused, so OnDone is not called
	}
}

// drain returns when every event is settled. Once ctx has ended it waits only for grace, and then gives the rest up.
func (s *sender) drain(ctx context.Context, grace time.Duration) {
	defer s.pool.Close() // waits for the requests that Stop cancelled
	s.pool.Shutdown()
	if s.pool.AwaitTermination(ctx) != nil {
		deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
		_ = s.pool.Stop(deadline) // what misses the deadline is settled with ErrShutdown
	}
}

// post makes one attempt.
func (s *sender) post(ctx context.Context, e event) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, strings.NewReader(fmt.Sprintf(`{"id": %d}`, e.id)))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err) // the cause tells a shutdown from a failure of the host
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After")) // a date, or no header, leaves the delay to the back-off
	return statusError{resp.StatusCode, time.Duration(min(max(seconds, 0), maxRetryAfter)) * time.Second}
}

// statusError is a host's refusal of an event.
type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e statusError) Error() string { return fmt.Sprintf("%d %s", e.code, http.StatusText(e.code)) }

// nextAttempt backs off, for no less than the host asked, unless the host will never take the event.
func nextAttempt(attempt int, err error) (time.Duration, bool) {
	delay, again := backoff.Next(attempt, err)
	if status, ok := errors.AsType[statusError](err); ok {
		mayPass := status.code == http.StatusTooManyRequests || status.code >= 500
		return max(delay, status.retryAfter), again && mayPass
	}
	return delay, again
}
