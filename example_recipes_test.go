package executor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata" // for systems that have no zone database

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// orExit returns v, or ends the program if err is not nil.
func orExit[T any](v T, err error) T {
	exitOn(err)
	return v
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A task is tried again after a back-off, unless its error is one that will not pass.
func Example_retries() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()
	errBusy, errNotFound := errors.New("busy"), errors.New("not found")
	fetch := func(ctx context.Context) (string, error) {
		fmt.Println("attempt", executor.Attempt(ctx))
		if executor.Attempt(ctx) < 3 {
			return "", errBusy
		}
		return "the page", nil
	}

	backoff := executor.Backoff{Attempts: 5, First: 10 * time.Millisecond, Max: time.Second}
	retry := executor.Retry(func(attempt int, err error) (time.Duration, bool) {
		if errors.Is(err, errNotFound) {
			return 0, false
		}
		return backoff.Next(attempt, err)
	})
	page := orExit(executor.Submit(ctx, pool, fetch, retry, executor.Timeout(time.Minute)))
	fmt.Println(page.Get(ctx))
	// Output:
	// attempt 1
	// attempt 2
	// attempt 3
	// the page <nil>
}

// Each host gets its requests at a rate of its own.
func Example_rateForEachKey() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()
	request := func(context.Context) error { return nil }

	hosts := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 4, Waiting: 100}))
	exitOn(hosts.SetRate(executor.Rate{PerSecond: 100, Burst: 10}))
	exitOn(hosts.SetKeyRate("fragile.example", executor.Rate{PerSecond: 20}))

	start := time.Now()
	g := executor.NewGroup(ctx, hosts.For("fragile.example"))
	for range 5 {
		exitOn(g.Go(ctx, request))
	}
	exitOn(g.Wait())
	fmt.Println("five requests took 200 ms or more:", time.Since(start) >= 200*time.Millisecond)
	// Output:
	// five requests took 200 ms or more: true
}

// A tenant with a long backlog takes turns with the others.
func Example_fairnessBetweenTenants() {
	ctx := context.Background()
	var turns []string

	pool := orExit(executor.NewFixed(1, executor.WithMaxQueued(10_000)))
	tenants := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 1000}))
	exitOn(tenants.SetKeyLimits("gold", executor.Limits{Running: 2, Waiting: 1000}))

	pool.Pause() // so that all the tasks are there before the first starts
	for _, tenant := range strings.Fields("noisy noisy noisy noisy noisy gold gold gold gold quiet") {
		exitOn(tenants.For(tenant).ExecuteContext(ctx, func(context.Context) error {
			turns = append(turns, tenant)
			return nil
		}))
	}
	pool.Resume()
	exitOn(pool.Close())
	fmt.Println(turns)
	// Output:
	// [noisy gold gold quiet noisy gold gold noisy noisy noisy]
}

// Any number of changes during a run cause one more run, which is retried until it succeeds.
func Example_reconciler() {
	pool, ctx := orExit(executor.NewFixed(4)), context.Background()
	defer pool.Close()
	started, proceed := make(chan struct{}), make(chan struct{})
	reconcile := func(ctx context.Context, name string, version int) error {
		fmt.Printf("%s version %d, attempt %d\n", name, version, executor.Attempt(ctx))
		if version == 1 {
			close(started)
			<-proceed
		} else if executor.Attempt(ctx) == 1 {
			return errors.New("conflict")
		}
		return nil
	}

	objects := orExit(executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 1}))
	backoff := executor.Backoff{Attempts: executor.Unbounded, First: 5 * time.Millisecond, Max: time.Minute}
	changed := func(name string, version int) error {
		return objects.For(name).ExecuteContext(ctx,
			func(ctx context.Context) error { return reconcile(ctx, name, version) },
			executor.Coalesce(), executor.Retry(backoff.Next))
	}

	exitOn(changed("web", 1))
	<-started
	for version := 2; version <= 100; version++ {
		exitOn(changed("web", version))
	}
	close(proceed)
	// Output:
	// web version 1, attempt 1
	// web version 100, attempt 1
	// web version 100, attempt 2
}

// Each step starts when those that it needs have succeeded, and is dropped if one fails.
func Example_dependentSteps() {
	pool, ctx := orExit(executor.New()), context.Background()
	defer pool.Close()
	errLint := errors.New("unused variable")
	compile := func(context.Context) (string, error) { return "app", nil }
	pack := func(_ context.Context, binary string) (string, error) { return binary + ".tar", nil }
	lint := func(context.Context) error { return errLint }
	publish := func(_ context.Context, archive string) (string, error) { return "/releases/" + archive, nil }

	compiled := orExit(executor.Submit(ctx, pool, compile))
	linted := orExit(pool.Submit(ctx, lint))
	packed := orExit(executor.Then(ctx, pool, compiled, pack))
	published := orExit(executor.Then(ctx, pool, packed, publish, executor.DependsOn(linted)))

	fmt.Println(packed.Get(ctx))
	_, err := published.Get(ctx)
	fmt.Println("not published:", errors.Is(err, executor.ErrNotRun))
	fmt.Println("because of the linter:", errors.Is(err, errLint))
	// Output:
	// app.tar <nil>
	// not published: true
	// because of the linter: true
}

// Each worker opens one session at its first need, and closes it when it exits.
func Example_resourceForEachWorker() {
	pool, ctx := orExit(executor.NewFixed(1)), context.Background()
	defer pool.Close()
	dial := func(context.Context) (*bytes.Buffer, error) {
		fmt.Println("opened")
		return new(bytes.Buffer), nil
	}
	hangUp := func(session *bytes.Buffer) { fmt.Println("closed after sending", session) }

	sessions := executor.NewWorkerLocal(dial, hangUp)
	for _, message := range []string{"a", "b", "c"} {
		exitOn(pool.ExecuteContext(ctx, func(ctx context.Context) error {
			session, err := sessions.Get(ctx)
			if err != nil {
				return err
			}
			_, err = session.WriteString(message)
			return err
		}))
	}
	// Output:
	// opened
	// closed after sending abc
}

// everyDayAt is a calendar of one time of day, as a duration since midnight.
type everyDayAt time.Duration

func (d everyDayAt) Next(after time.Time) time.Time {
	const day = 24 * time.Hour
	return after.Add(-time.Duration(d)).Truncate(day).Add(day + time.Duration(d))
}

// A report is made at 09:00 in New York, in summer and in winter.
func Example_dailyJobInATimeZone() {
	timers, ctx := orExit(executor.NewScheduled(1)), context.Background()
	defer timers.Close()
	report := func(context.Context) error { return nil }

	newYork := orExit(time.LoadLocation("America/New_York"))
	mornings := executor.InZone(everyDayAt(9*time.Hour), newYork)
	job := orExit(timers.ScheduleOn(ctx, mornings, report))
	defer job.Cancel()

	// The clocks there went forward on 9 March 2025.
	at := time.Date(2025, time.March, 8, 0, 0, 0, 0, newYork)
	for range 2 {
		at = mornings.Next(at)
		fmt.Println(at.In(newYork).Format("2 Jan 15:04"), "is", at.UTC().Format("15:04 MST"))
	}
	// Output:
	// 8 Mar 09:00 is 14:00 UTC
	// 9 Mar 09:00 is 13:00 UTC
}

// mailer is the code under test. It takes an Executor, so a test chooses the pool.
type mailer struct {
	executor executor.Executor
	deliver  func(to string) error
}

// welcome sends a mail in the background, and tries again every hour.
func (m mailer) welcome(ctx context.Context, to string) error {
	hourly := func(attempt int, _ error) (time.Duration, bool) { return time.Hour, attempt < 24 }
	return m.executor.ExecuteContext(ctx, func(context.Context) error { return m.deliver(to) }, executor.Retry(hourly))
}

// Pause holds the work back while a test looks, and AwaitIdle takes the place of a sleep.
func Example_testing() {
	pool, ctx := orExit(executor.NewSingle()), context.Background()
	defer pool.Close()
	var sent []string
	m := mailer{pool, func(to string) error { sent = append(sent, to); return nil }}

	pool.Pause()
	exitOn(m.welcome(ctx, "a@example.com"))
	fmt.Println(pool.Stats().Queued, sent)
	pool.Resume()
	exitOn(pool.AwaitIdle(ctx))
	fmt.Println(pool.Stats().Queued, sent)
	// Output:
	// 1 []
	// 0 [a@example.com]
}

func TestAMailIsTriedEveryHourUntilItIsDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, err := executor.NewSingle()
		require.NoError(t, err)
		defer pool.Close()
		start := time.Now()
		m := mailer{pool, func(string) error {
			if time.Since(start) < 150*time.Minute {
				return errors.New("the server is down")
			}
			return nil
		}}

		require.NoError(t, m.welcome(t.Context(), "a@example.com"))
		require.NoError(t, pool.AwaitIdle(t.Context()))
		assert.Equal(t, 3*time.Hour, time.Since(start))
		assert.EqualValues(t, 1, pool.Stats().Succeeded)
	})
}
