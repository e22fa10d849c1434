package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// With this variable set, the test binary acts as the program.
const asProgram = "WEBHOOKS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// totals reads the last line of a report, and checks that it adds up.
func totals(t *testing.T, report string) (events int, sum tally) {
	lines := strings.Split(strings.TrimSpace(report), "\n")
	_, err := fmt.Sscanf(lines[len(lines)-1], "%d events: %d delivered, %d failed, %d refused, %d abandoned",
		&events, &sum.delivered, &sum.failed, &sum.refused, &sum.abandoned)
	require.NoError(t, err, report)
	assert.Equal(t, events, sum.delivered+sum.failed+sum.refused+sum.abandoned, report)
	return events, sum
}

func TestItDeliversOverLoopbackAndAccountsForEveryEvent(t *testing.T) {
	var report strings.Builder
	require.NoError(t, run(t.Context(), &report, 18, 0))
	events, sum := totals(t, report.String())
	assert.Equal(t, 18, events)
	assert.Equal(t, tally{delivered: 12, failed: 6}, sum, "three hosts of nine take nothing")
	assert.Regexp(t, `bakery +dead +0 +2 +0 +0 +8 +true`, report.String())
}

func TestOnCtrlCItStopsTakingEventsAndAccountsForThoseThatItTook(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt on Windows")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-events=1000000", "-grace=10ms")
	cmd.Env = append(os.Environ(), asProgram+"=1")
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	out := bufio.NewReader(stdout)
	for line := ""; !strings.Contains(line, "bakery/dead"); { // the first failure, by when other events are in hand
		line, err = out.ReadString('\n')
		require.NoError(t, err)
	}

	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	report, err := io.ReadAll(out)
	require.NoError(t, err)
	assert.EqualError(t, cmd.Wait(), "exit status 130")
	events, sum := totals(t, string(report))
	assert.Less(t, events, 1000000)
	assert.Positive(t, sum.abandoned)
}
