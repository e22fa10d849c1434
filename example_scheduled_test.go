package executor_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/executor/executor"
)

func ExampleSchedule() {
	s, err := executor.NewScheduled(2)
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	ctx := context.Background()

	f, err := executor.Schedule(ctx, s, time.Hour, func(context.Context) (string, error) {
		return "flushed", nil
	})
	if err != nil {
		log.Fatal(err)
	}
	f.Reset(time.Millisecond) // sooner after all
	fmt.Println(f.Get(ctx))
	// Output:
	// flushed <nil>
}

func ExampleScheduledPool_ScheduleAtFixedRate() {
	s, err := executor.NewScheduled(2)
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	ctx := context.Background()

	ticks := make(chan struct{})
	series, err := s.ScheduleAtFixedRate(ctx, 0, time.Millisecond, func(ctx context.Context) error {
		select {
		case ticks <- struct{}{}:
		case <-ctx.Done():
		}
		return nil
	}, executor.Named("heartbeat"))
	if err != nil {
		log.Fatal(err)
	}
	<-ticks
	<-ticks
	series.Cancel()
	_, err = series.Get(ctx)
	fmt.Println(err)
	// Output:
	// context canceled
}

func ExampleScheduledPool_ExecuteAfter() {
	s, ctx := orExit(executor.NewScheduled(1)), context.Background()
	defer s.Close()

	exitOn(s.ExecuteAfter(ctx, time.Millisecond, func(context.Context) error {
		fmt.Println("the session has expired")
		return nil
	}))
	exitOn(s.AwaitIdle(ctx)) // Close alone would drop a task that is not yet due
	// Output: the session has expired
}

func ExampleScheduledPool_ScheduleWithFixedDelay() {
	s, ctx := orExit(executor.NewScheduled(1)), context.Background()
	defer s.Close()

	polls := 0 // needs no lock, since runs never overlap
	series := orExit(s.ScheduleWithFixedDelay(ctx, 0, time.Millisecond, func(context.Context) error {
		if polls++; polls == 3 {
			return errors.New("the lease is lost")
		}
		return nil
	}, executor.StopOnError()))
	_, err := series.Get(ctx)
	fmt.Println(polls, err)
	// Output: 3 the lease is lost
}

// onTheHour is a Calendar. So is a parsed robfig/cron schedule.
type onTheHour struct{}

func (onTheHour) Next(after time.Time) time.Time { return after.Truncate(time.Hour).Add(time.Hour) }

func ExampleScheduledPool_ScheduleOn() {
	s, ctx := orExit(executor.NewScheduled(1)), context.Background()
	rotateLogs := func(context.Context) error { return nil }

	series := orExit(s.ScheduleOn(ctx, onTheHour{}, rotateLogs))
	fmt.Println("due within the hour:", series.Delay() <= time.Hour)

	exitOn(s.Close()) // ends the series
	_, err := series.Get(ctx)
	fmt.Println(errors.Is(err, executor.ErrShutdown))
	// Output:
	// due within the hour: true
	// true
}
