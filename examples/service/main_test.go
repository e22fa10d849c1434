package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
)

// These tests use real sockets, which synctest cannot see through, so they poll.
const patience, tick = time.Minute, 10 * time.Millisecond

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

// get returns the status and the body, or 0 and the error's text.
func get(url string) (int, string) {
	resp, err := client.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(body)
}

// stopWhileBusy serves s, and ends its context while one request runs and one is queued.
func stopWhileBusy(t *testing.T, s *service, grace time.Duration) (public, admin string, codes <-chan int, served <-chan error) {
	pl, al := listen(t), listen(t)
	public, admin = "http://"+pl.Addr().String(), "http://"+al.Addr().String()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	answers, done := make(chan int, 2), make(chan error, 1)
	go func() { done <- s.serve(ctx, pl, al, grace) }()
	for range 2 {
		go func() { code, _ := get(public + "/render?size=8"); answers <- code }()
	}
	require.Eventually(t, func() bool { return s.pool.Stats().Accepted == 2 }, patience, tick)
	return public, admin, answers, done
}

func TestADrainAnswersEveryAcceptedRequestAndTakesNoMore(t *testing.T) {
	s := testService(t, 1, 1)
	release := hold(s)
	public, admin, codes, served := stopWhileBusy(t, s, patience)
	require.Eventually(t, func() bool { code, _ := get(public); return code == 0 }, patience, tick)
	_, metrics := get(admin + "/metrics")
	assert.Contains(t, metrics, `executor_tasks_queued{pool="render"} 1`)

	close(release)
	assert.Equal(t, http.StatusOK, <-codes)
	assert.Equal(t, http.StatusOK, <-codes)
	assert.NoError(t, <-served)
	assert.Equal(t, executor.StateTerminated, s.pool.State())
}

func TestADrainGivesUpAfterTheGrace(t *testing.T) {
	s := testService(t, 1, 1)
	hold(s)
	_, _, codes, served := stopWhileBusy(t, s, time.Millisecond)
	assert.ErrorIs(t, <-served, context.DeadlineExceeded)
	assert.NotEqual(t, http.StatusOK, <-codes)
	assert.NotEqual(t, http.StatusOK, <-codes)
	require.NoError(t, s.pool.AwaitTermination(t.Context()))
}
