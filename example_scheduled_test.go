package executor_test

import (
	"context"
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
