package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestBothSearchesFindTheKnownCounts(t *testing.T) {
	for n, want := range map[int]int{1: 1, 3: 0, 8: 92, 10: 724, 12: 14200} {
		var out strings.Builder
		require.NoError(t, run(&out, n, 3))
		assert.Regexp(t, fmt.Sprintf(`^one core: %d solutions .*\npool of 3: %[1]d solutions .*\nspeed-up: .+\n$`, want), out.String())
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	assert.ErrorContains(t, run(io.Discard, 0, 1), "-n is 0")
	assert.ErrorContains(t, run(io.Discard, 21, 1), "-n is 21")
	assert.ErrorIs(t, run(io.Discard, 8, 0), executor.ErrInvalid)
}
