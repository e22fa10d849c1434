package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ms = time.Millisecond

// network connects a sender to hosts in memory, so that it can run in virtual time.
type network struct {
	sender   *sender
	outcomes *ledger
	start    time.Time

	mu       sync.Mutex
	hosts    map[string]*host          // guarded by mu: by URL
	requests map[*host][]time.Duration // guarded by mu: when each began
}

func inNetwork(t *testing.T, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{outcomes: newLedger(io.Discard), start: time.Now(), hosts: map[string]*host{}, requests: map[*host][]time.Duration{}}
		var err error
		n.sender, err = newSender(&http.Client{Transport: n})
		require.NoError(t, err)
		test(t, n)
	})
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.mu.Lock()
	h := n.hosts[r.URL.String()]
	n.requests[h] = append(n.requests[h], time.Since(n.start))
	n.mu.Unlock()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

// send adds a host, and sends it the events 0 to count-1 at once.
func (n *network) send(customer string, b behavior, count int) *host {
	h := &host{customer: customer, behavior: b}
	n.mu.Lock()
	url := fmt.Sprintf("http://host%d.test", len(n.hosts))
	n.hosts[url] = h
	n.mu.Unlock()
	for id := range count {
		n.sender.send(event{customer, url, id}, func(err error) { n.outcomes.record(h, err) })
	}
	return h
}

func (n *network) drain() { n.sender.drain(context.Background(), 0) }

func TestAHostGetsItsEventsInOrderThroughFailuresAndTimeouts(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		hosts := []*host{
			n.send("a", every(2, answers(http.StatusInternalServerError)), 6),
			n.send("a", every(2, slow(time.Hour)), 6),
			n.send("a", every(2, throttles), 6),
		}
		n.drain()
		for _, h := range hosts {
			assert.Equal(t, []int{0, 1, 2, 3, 4, 5}, h.received)
			assert.Equal(t, 11, h.requests)
			assert.Equal(t, tally{delivered: 6}, n.outcomes.tallies[h])
		}
	})
}

func TestEachHostHasItsOwnRateAndHostsThatAreDownDoNotSlowIt(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		for range 2 * workers {
			n.send("a", answers(http.StatusServiceUnavailable), backlog)
		}
		hosts := []*host{n.send("a", healthy, 5), n.send("a", healthy, 5), n.send("b", healthy, 5)}
		n.drain()
		for _, h := range hosts {
			assert.InDeltaSlice(t, []time.Duration{0, 0, 50 * ms, 100 * ms, 150 * ms}, n.requests[h], float64(time.Microsecond))
		}
	})
}

func TestRetriesBackOffUntilTheAttemptsRunOut(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		h := n.send("a", answers(http.StatusServiceUnavailable), 1)
		n.drain()
		at := n.requests[h]
		require.Len(t, at, backoff.Attempts)
		for i := 1; i < len(at); i++ {
			longest := backoff.First << (i - 1)
			assert.InDelta(t, longest*3/4, at[i]-at[i-1], float64(longest/4), "the delay after attempt %d", i)
		}
		assert.Equal(t, tally{failed: 1}, n.outcomes.tallies[h])
	})
}

func TestAHostThatAnswers429IsLeftAloneForAsLongAsItAsks(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		h := n.send("a", every(2, throttles), 2)
		n.drain()
		assert.Equal(t, []time.Duration{0, 0, time.Second}, n.requests[h])
	})
}

func TestAnEventThatAHostWillNeverTakeIsNotRetried(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		h := n.send("a", answers(http.StatusGone), 3)
		n.drain()
		assert.Equal(t, 3, h.requests)
		assert.Equal(t, tally{failed: 3}, n.outcomes.tallies[h])
	})
}

func TestACustomerWithManySlowHostsKeepsToItsLimitAndDelaysNoOther(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		var hosts []*host
		for range 2 * workers {
			hosts = append(hosts, n.send("a", slow(200*ms), 1))
		}
		other := n.send("b", healthy, 1)
		n.drain()
		for i, h := range hosts {
			assert.Equal(t, []time.Duration{time.Duration(i/perCustomer) * 200 * ms}, n.requests[h])
		}
		assert.Equal(t, []time.Duration{0}, n.requests[other])
	})
}

func TestAFullBacklogRefusesAnEventAtOnce(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		h := n.send("a", slow(100*ms), 1+backlog+3)
		assert.Zero(t, time.Since(n.start))
		n.drain()
		assert.Equal(t, tally{delivered: 1 + backlog, refused: 3}, n.outcomes.tallies[h])
	})
}

func TestAnInterruptLeavesTheGracePeriodAndEveryEventIsAccountedFor(t *testing.T) {
	inNetwork(t, func(t *testing.T, n *network) {
		inRequest, betweenAttempts := n.send("a", slow(200*ms), 10), n.send("a", throttles, 3)
		ctx, cancel := context.WithTimeout(t.Context(), 250*ms)
		defer cancel()
		n.sender.drain(ctx, 450*ms)
		assert.Equal(t, 700*ms, time.Since(n.start))
		assert.Equal(t, tally{delivered: 3, abandoned: 7}, n.outcomes.tallies[inRequest])
		assert.Equal(t, tally{abandoned: 3}, n.outcomes.tallies[betweenAttempts])
	})
}
