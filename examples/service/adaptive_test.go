package main

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnAnAdaptivePoolTheOldestWaitingRequestGetsThe503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const maxWorkers, queue = 1, 1
		s, err := newService(8, queue, adaptiveOptions(maxWorkers, queue)...)
		require.NoError(t, err)
		defer s.pool.Close()
		release := hold(s)
		running, oldest, newest := begin(t.Context(), s), begin(t.Context(), s), begin(t.Context(), s)
		close(release)
		assert.Equal(t, http.StatusOK, (<-running).Code)
		assert.Equal(t, http.StatusServiceUnavailable, (<-oldest).Code)
		assert.Equal(t, http.StatusOK, (<-newest).Code)
	})
}
