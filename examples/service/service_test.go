package main

import (
	"context"
	"image/color"
	"image/png"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func testService(t *testing.T, workers, queue int) *service {
	t.Helper()
	s, err := newService(workers, queue)
	require.NoError(t, err)
	t.Cleanup(func() { s.pool.ShutdownNow(); s.pool.Close() })
	return s
}

// hold makes each picture wait until the channel is closed, or its context ends.
func hold(s *service) chan<- struct{} {
	release := make(chan struct{})
	s.draw = func(ctx context.Context, size int) ([]byte, error) {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return mandelbrot(ctx, size)
	}
	return release
}

func call(ctx context.Context, h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, target, nil))
	return w
}

// begin starts a request in a synctest bubble, and returns once it waits or is answered.
func begin(ctx context.Context, s *service) <-chan *httptest.ResponseRecorder {
	answer := make(chan *httptest.ResponseRecorder, 1)
	go func() { answer <- call(ctx, s.publicRoutes(), http.MethodGet, "/render?size=8") }()
	synctest.Wait()
	return answer
}

func TestRenderAnswersWithThePictureWithOrWithoutThePool(t *testing.T) {
	s := testService(t, 1, 1)
	for _, s.noPool = range []bool{false, true} {
		w := call(t.Context(), s.publicRoutes(), http.MethodGet, "/render?size=60")
		require.Equal(t, http.StatusOK, w.Code)
		assert.Equal(t, "image/png", w.Header().Get("Content-Type"))
		img, err := png.Decode(w.Body)
		require.NoError(t, err)
		assert.Equal(t, 60, img.Bounds().Dx())
		assert.Equal(t, color.RGBA{A: 255}, img.At(45, 30), "0 is in the set")
		assert.NotEqual(t, color.RGBA{A: 255}, img.At(0, 0))
	}
	assert.Contains(t, call(t.Context(), s.adminRoutes(), http.MethodGet, "/metrics").Body.String(),
		`executor_tasks_accepted_total{pool="render"} 1`+"\n")
}

func TestABadSizeIs400AndNamesTheValue(t *testing.T) {
	s := testService(t, 1, 1)
	for _, size := range []string{"0", "-1", "2049", "big", "99999999999999999999"} {
		w := call(t.Context(), s.publicRoutes(), http.MethodGet, "/render?size="+size)
		assert.Equal(t, http.StatusBadRequest, w.Code)
		assert.Contains(t, w.Body.String(), size)
	}
	assert.Zero(t, s.pool.Stats().Accepted)
}

func TestAFullPoolAnswers503WithRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testService(t, 1, 1)
		release := hold(s)
		running, queued := begin(t.Context(), s), begin(t.Context(), s)
		refused := <-begin(t.Context(), s)
		assert.Equal(t, http.StatusServiceUnavailable, refused.Code)
		assert.Equal(t, "1", refused.Header().Get("Retry-After"))
		close(release)
		assert.Equal(t, http.StatusOK, (<-running).Code)
		assert.Equal(t, http.StatusOK, (<-queued).Code)
	})
}

func TestWorkWhoseClientHasGoneIsDroppedOrStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testService(t, 1, 1)
		hold(s)
		running, leaveRunning := context.WithCancel(t.Context())
		queued, leaveQueued := context.WithCancel(t.Context())
		begin(running, s)
		begin(queued, s)

		leaveQueued()
		synctest.Wait()
		assert.EqualValues(t, 1, s.pool.Stats().Canceled)
		assert.Equal(t, 1, s.pool.Stats().Active)
		leaveRunning()
		synctest.Wait()
		assert.EqualValues(t, 1, s.pool.Stats().Failed)
	})
}

func TestAPanicIs500AndTheServiceGoesOn(t *testing.T) {
	s := testService(t, 1, 1)
	s.draw = func(context.Context, int) ([]byte, error) { panic("secret") }
	w := call(t.Context(), s.publicRoutes(), http.MethodGet, "/render")
	assert.Equal(t, http.StatusInternalServerError, w.Code)
	assert.NotContains(t, w.Body.String(), "secret")
	s.draw = mandelbrot
	assert.Equal(t, http.StatusOK, call(t.Context(), s.publicRoutes(), http.MethodGet, "/render?size=8").Code)
}

func TestAResizeActsAtOnceOrNotAtAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testService(t, 1, 1)
		defer close(hold(s))
		begin(t.Context(), s)
		begin(t.Context(), s)

		before := s.pool.Stats()
		for _, query := range []string{"", "workers=2", "workers=0&queue=5", "workers=2&queue=-1", "workers=two&queue=5"} {
			assert.Equal(t, http.StatusBadRequest, call(t.Context(), s.adminRoutes(), http.MethodPut, "/pool?"+query).Code, query)
		}
		assert.Equal(t, http.StatusNotFound, call(t.Context(), s.publicRoutes(), http.MethodPut, "/pool?workers=2&queue=5").Code)
		assert.Equal(t, before, s.pool.Stats())

		assert.Equal(t, http.StatusOK, call(t.Context(), s.adminRoutes(), http.MethodPut, "/pool?workers=2&queue=5").Code)
		synctest.Wait()
		assert.Equal(t, 2, s.pool.Stats().Active)
		assert.Equal(t, 5, s.pool.Stats().QueueCap)
	})
}
