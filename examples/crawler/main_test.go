package main

import (
	"context"
	"net/http"
	"net/url"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// crawlSite crawls s and closes it, and returns what was reported for each path.
func crawlSite(ctx context.Context, t *testing.T, s *site) (map[string]error, error) {
	defer s.close()
	var mu sync.Mutex
	reports := map[string]error{}
	err := crawl(ctx, s.page(0), func(page *url.URL, err error) {
		mu.Lock()
		defer mu.Unlock()
		_, again := reports[page.Path]
		assert.False(t, again, "%s is reported twice", page)
		reports[page.Path] = err
	})
	return reports, err
}

func TestEveryPageIsFetchedOnceWithinTheLimitOfItsHost(t *testing.T) {
	const pages = 300 // enough to overfill each host's line
	s := newSite(3, pages, func(*http.Request) { runtime.Gosched() })
	reports, err := crawlSite(t.Context(), t, s)
	require.NoError(t, err)

	assert.Len(t, reports, pages+1)
	assert.EqualError(t, reports["/missing"], "404 Not Found")
	for n := range pages {
		assert.NoError(t, reports[s.page(n).Path])
	}
	requests := 0
	for _, h := range s.hosts {
		assert.LessOrEqual(t, h.peak, perHost)
		requests += h.requests
	}
	assert.Equal(t, pages+1, requests)
}

func TestAnInterruptEndsTheRequestsAndReportsEveryPageFound(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	s := newSite(1, 100, func(r *http.Request) {
		if r.URL.Path != "/0" {
			<-r.Context().Done()
		}
	})
	defer s.close()
	var mu sync.Mutex
	var fetched, failed int
	err := crawl(ctx, s.page(0), func(_ *url.URL, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failed++
			return
		}
		fetched++
		interrupt() // the first page is reported after all its links are submitted
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, fetched)
	assert.Equal(t, fanOut+1, failed, "the children and the broken link")
}
