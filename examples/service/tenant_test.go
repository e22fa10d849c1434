package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Sizes of pictures that go wrong under sabotage.
const wedging, panicking = 13, 14

// sabotage makes a picture of the size wedging wait, whatever its context says,
// until release or the test's end, and one of the size panicking panic with the text.
// It returns the file and line of the wait.
func sabotage(t *testing.T, s *service, text string) (line string, release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	_, file, here, _ := runtime.Caller(0)
	s.draw = func(ctx context.Context, size int) ([]byte, error) {
		switch size {
		case wedging:
			<-released // four lines after here
		case panicking:
			panic(text)
		}
		return mandelbrot(ctx, size)
	}
	return fmt.Sprintf("%s:%d", file, here+4), release
}

func renderFor(ctx context.Context, s *service, tenant string, size int) int {
	return call(ctx, s.publicRoutes(), http.MethodGet, fmt.Sprintf("/render?tenant=%s&size=%d", url.QueryEscape(tenant), size)).Code
}

// wedge leaves the tenant with one picture stuck, and more in line behind it.
func wedge(t *testing.T, s *service, tenant string, inLine int) {
	t.Helper()
	before := s.pool.Stats().Accepted
	for i := range 1 + uint64(inLine) {
		go renderFor(t.Context(), s, tenant, wedging)
		require.Eventually(t, func() bool { return s.pool.Stats().Accepted > before+i }, patience, tick)
	}
}

func TestAStuckTenantHoldsOneWorkerAndDelaysNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testService(t, 2, 1)
		_, release := sabotage(t, s, "")
		wedge(t, s, "acme", tenantLine)
		assert.Equal(t, 1, s.pool.Stats().Active)
		assert.Equal(t, http.StatusServiceUnavailable, renderFor(t.Context(), s, "acme", 8))
		assert.Equal(t, http.StatusOK, renderFor(t.Context(), s, "globex", 8))
		assert.Equal(t, http.StatusOK, renderFor(t.Context(), s, "", 8))

		release()
		synctest.Wait()
		assert.EqualValues(t, 1+tenantLine+2, s.pool.Stats().Succeeded)
	})
}
