//go:build unix

package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSIGTERMLetsARequestFinishAndExitsCleanly(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "service")
	log, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", log)
	cmd := exec.CommandContext(t.Context(), binary, "-addr=127.0.0.1:0", "-admin=127.0.0.1:0")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var public, admin string
	_, err = fmt.Fscanf(out, "serving %s admin %s", &public, &admin)
	require.NoError(t, err)

	answer := make(chan int, 1)
	go func() { code, _ := get(public + "/render?size=2048"); answer <- code }()
	require.Eventually(t, func() bool {
		_, metrics := get(admin + "/metrics")
		return strings.Contains(metrics, `executor_tasks_accepted_total{pool="render"} 1`)
	}, patience, tick)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, http.StatusOK, <-answer)
	assert.NoError(t, cmd.Wait())
}
