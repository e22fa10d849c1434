package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"

	"github.com/executor/executor"
)

// tally counts events by their outcome. A real sender would store those that were not delivered.
type tally struct {
	delivered int
	failed    int // the host refused it for good, or the attempts ran out
	refused   int // the host's backlog was full
	abandoned int // the grace period ran out
}

// ledger keeps a tally for each host.
type ledger struct {
	mu      sync.Mutex
	out     io.Writer       // guarded by mu
	tallies map[*host]tally // guarded by mu
}

func newLedger(out io.Writer) *ledger { return &ledger{out: out, tallies: map[*host]tally{}} }

func (l *ledger) record(h *host, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tallies[h]
	switch {
	case err == nil:
		t.delivered++
	case errors.Is(err, executor.ErrShutdown):
		t.abandoned++
	case errors.Is(err, executor.ErrFull):
		t.refused++
	default:
		if t.failed++; t.failed == 1 {
			fmt.Fprintf(l.out, "%s/%s has its first failed event: %v\n", h.customer, h.name, err)
		}
	}
	l.tallies[h] = t
}

// print sets each tally beside what its host saw, and returns their sum. The sender and the hosts must have stopped.
func (l *ledger) print(hosts []*host) (sum tally) {
	table := tabwriter.NewWriter(l.out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "customer\thost\tdelivered\tfailed\trefused\tabandoned\trequests\tin order")
	for _, h := range hosts {
		t := l.tallies[h]
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%v\n",
			h.customer, h.name, t.delivered, t.failed, t.refused, t.abandoned, h.requests, slices.IsSorted(h.received))
		sum = tally{sum.delivered + t.delivered, sum.failed + t.failed, sum.refused + t.refused, sum.abandoned + t.abandoned}
	}
	return sum
}
