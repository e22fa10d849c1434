package main

import (
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheWorkloadsThatSleepAreRacedToARatio(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(config{*regexp.MustCompile("Block|keys|nested"), time.Second / 2, 2}, &out))
		assert.Len(t, regexp.MustCompile(`best fixed size: (0\.[5-9]|1\.)`).FindAllString(out.String(), -1), 3, out.String())
	})
}

func TestABadFlagIsNamed(t *testing.T) {
	assert.ErrorContains(t, run(config{*regexp.MustCompile("nothing"), time.Second, 1}, nil), "-run")
	assert.ErrorContains(t, run(config{rounds: 1}, nil), "-duration is 0s")
	assert.ErrorContains(t, run(config{length: time.Second}, nil), "-rounds is 0")
}
