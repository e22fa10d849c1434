package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAServerThatRecoversIsRetriedThenUpAndAnInterruptEndsItsRequest(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/hangs":
			<-r.Context().Done()
		case requests.Add(1) <= 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	var out strings.Builder
	untilUp := writerFunc(func(line []byte) (int, error) {
		if strings.HasPrefix(string(line), "up") {
			interrupt()
		}
		return out.Write(line)
	})
	p := prober{time.Hour, time.Hour, time.Millisecond, 3, server.Client(), log.New(untilUp, "", 0)}
	require.NoError(t, p.run(ctx, []string{server.URL + "/hangs", server.URL}))
	assert.Equal(t, `retry URL in 1ms: 503 Service Unavailable
retry URL in 2ms: 503 Service Unavailable
up    URL
`, strings.ReplaceAll(out.String(), server.URL, "URL"))
}

// probeFor probes a fake transport in virtual time, and returns the log with the time of each line.
func probeFor(t *testing.T, d time.Duration, retries uint, fail func(context.Context) error) string {
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), d)
		defer cancel()
		start := time.Now()
		stamped := writerFunc(func(line []byte) (int, error) {
			out.WriteString(time.Since(start).String() + " ")
			return out.Write(line)
		})
		p := prober{time.Minute, 5 * time.Second, time.Second, retries, &http.Client{Transport: failing(fail)}, log.New(stamped, "", 0)}
		require.NoError(t, p.run(ctx, []string{"http://a.test"}))
		assert.Equal(t, d, time.Since(start), "stopping waits for no timer")
	})
	return strings.ReplaceAll(out.String(), `Get "http://a.test": `, "")
}

func TestBackOffDoublesAndLeavesTheRateAlone(t *testing.T) {
	refuse := func(context.Context) error { return errors.New("refused") }
	assert.Equal(t, `0s retry http://a.test in 1s: refused
1s retry http://a.test in 2s: refused
3s down  http://a.test: refused
1m0s retry http://a.test in 1s: refused
1m1s retry http://a.test in 2s: refused
`, probeFor(t, 62*time.Second, 2, refuse))
}

func TestEveryAttemptHasTheTimeLimit(t *testing.T) {
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	assert.Equal(t, `5s retry http://a.test in 1s: context deadline exceeded
11s down  http://a.test: context deadline exceeded
`, probeFor(t, 30*time.Second, 1, hang))
}

func TestBadInputIsNamedBeforeAnyRequest(t *testing.T) {
	p := prober{every: time.Second, timeout: time.Second, backoff: time.Second} // with no client, a request would panic
	assert.ErrorContains(t, p.run(t.Context(), nil), "one or more URLs")
	for _, bad := range []string{"a.test", "ftp://a.test", "http://", "http://%"} {
		assert.ErrorContains(t, p.run(t.Context(), []string{"http://a.test", bad}), `"`+bad+`"`)
	}
	p.every = 0
	assert.ErrorContains(t, p.run(t.Context(), []string{"http://a.test"}), "-every 0s")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// failing is a transport that touches no network.
type failing func(context.Context) error

func (f failing) RoundTrip(r *http.Request) (*http.Response, error) { return nil, f(r.Context()) }
