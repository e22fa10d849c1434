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
		require.NoError(t, run(regexp.MustCompile("Block|keys|nested"), time.Second/2, &out))
		assert.Len(t, regexp.MustCompile(`best fixed size: (0\.[5-9]|1\.)`).FindAllString(out.String(), -1), 3, out.String())
	})
}

func TestABadFlagIsNamed(t *testing.T) {
	assert.ErrorContains(t, run(regexp.MustCompile("nothing"), time.Second, nil), "-run")
	assert.ErrorContains(t, run(regexp.MustCompile(""), 0, nil), "-duration")
}
