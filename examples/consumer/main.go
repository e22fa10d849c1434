// Consumer handles a stream of events on a pool, keeps each account's events in order, and acknowledges
// each one. It is stopped midway, by a timer or by Ctrl-C, and still accounts for every event.
//
//	go run ./examples/consumer
package main

import (
	"context"
	"fmt"
	"iter"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync/atomic"
	"time"

	"github.com/executor/executor"
)

type event struct {
	account string
	seq     int // counts the events of one account
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()

	// These three stand for a message broker and a database.
	var received, acked, returned atomic.Int64
	events := func(yield func(event) bool) {
		accounts, seqs := []string{"cash", "fees", "loans", "rent", "sales", "wages"}, map[string]int{}
		for {
			account := accounts[rand.N(len(accounts))]
			seqs[account]++
			received.Add(1)
			if !yield(event{account, seqs[account]}) {
				return
			}
		}
	}
	handle := func(ctx context.Context, _ event) error {
		select {
		case <-time.After(rand.N(100 * time.Millisecond)):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	settle := func(e event, err error) {
		if err != nil {
			returned.Add(1)
			fmt.Printf("return %-5s %2d: %v\n", e.account, e.seq, err)
			return
		}
		acked.Add(1)
		fmt.Printf("ack    %-5s %2d\n", e.account, e.seq)
	}

	if err := consume(ctx, events, 100*time.Millisecond, handle, settle); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d received: %d acknowledged, %d returned to the broker\n", received.Load(), acked.Load(), returned.Load())
}

// consume handles events until they run out or ctx ends, and then gives those in hand a grace period.
// By the time it returns it has called settle once for each event that it took: with nil if the event
// was handled, and otherwise with the reason. An event that fails does not hold back its account.
func consume(ctx context.Context, events iter.Seq[event], grace time.Duration,
	handle func(context.Context, event) error, settle func(event, error),
) error {
	pool, err := executor.NewFixed(4)
	if err != nil {
		return err
	}
	defer pool.Close() // waits for the handlers that Stop cancelled

	// One at a time keeps an account in order. A full line blocks the loop below, which slows the intake.
	accounts, err := executor.NewKeyed[string](pool, executor.Limits{Running: 1, Waiting: 4})
	if err != nil {
		return err
	}
	for e := range events {
		err := accounts.For(e.account).ExecuteContext(ctx,
			func(ctx context.Context) error { return handle(ctx, e) },
			executor.Detached(), // the end of ctx stops the intake, not the events already accepted
			executor.OnDone(func(err error) { settle(e, err) }))
		if err != nil {
			settle(e, err) // refused, so OnDone is not called
			break
		}
	}

	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_ = pool.Stop(deadline) // what misses the deadline is settled with the reason
	return nil
}
