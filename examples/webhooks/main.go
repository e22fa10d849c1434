// Webhooks delivers events to hosts that it serves itself on loopback: some healthy, some dead, some slow,
// and one that answers 429. It keeps each host's events in order and to a rate, retries with back-off, and
// limits each customer's requests. At the end it accounts for every event.
//
//	go run ./examples/webhooks [-events N] [-grace DURATION]
//
// On Ctrl-C it takes no more events, goes on delivering for the grace period, and exits with 130.
// sender.go is the part to copy.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"time"
)

const eventInterval = 10 * time.Millisecond

func main() {
	events := flag.Uint("events", 180, "how many events to send")
	grace := flag.Duration("grace", time.Second, "how long to go on delivering after Ctrl-C")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	if err := run(ctx, os.Stdout, *events, *grace); err != nil {
		log.Fatal(err)
	}
	if ctx.Err() != nil {
		os.Exit(130)
	}
}

func run(ctx context.Context, out io.Writer, events uint, grace time.Duration) error {
	s, err := newSender(http.DefaultClient)
	if err != nil {
		return err
	}
	hosts, servers := demoHosts(), map[*host]*httptest.Server{}
	for _, h := range hosts {
		servers[h] = httptest.NewServer(h)
	}
	fmt.Fprintf(out, "Sending %d events to %d hosts. Ctrl-C stops it.\n", events, len(hosts))

	outcomes, sent := newLedger(out), 0
	for ; uint(sent) < events && ctx.Err() == nil; sent++ {
		h := hosts[sent%len(hosts)]
		s.send(event{h.customer, servers[h].URL, sent}, func(err error) { outcomes.record(h, err) })
		time.Sleep(eventInterval)
	}
	s.drain(ctx, grace)

	for _, server := range servers {
		server.Close()
	}
	sum := outcomes.print(hosts)
	fmt.Fprintf(out, "%d events: %d delivered, %d failed, %d refused, %d abandoned\n", sent, sum.delivered, sum.failed, sum.refused, sum.abandoned)
	return nil
}
