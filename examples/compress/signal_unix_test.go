//go:build unix

package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runAsProgram starts the program on pipes, and calls then once it waits for input.
// It checks that the program exits with 1, and returns its message.
func runAsProgram(t *testing.T, then func(p *os.Process, stdin, stdout io.Closer) error) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1"), &stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	_, err = io.ReadFull(stdout, make([]byte, len(gzipHeader)))
	require.NoError(t, err)

	require.NoError(t, then(cmd.Process, stdin, stdout))
	assert.EqualError(t, cmd.Wait(), "exit status 1")
	return stderr.String()
}

func TestCtrlCEndsItWhileItsInputIsQuiet(t *testing.T) {
	message := runAsProgram(t, func(p *os.Process, _, _ io.Closer) error { return p.Signal(os.Interrupt) })
	assert.Equal(t, "compress: interrupted\n", message)
}

func TestAClosedOutputPipeIsAWriteError(t *testing.T) {
	message := runAsProgram(t, func(_ *os.Process, stdin, stdout io.Closer) error { return errors.Join(stdout.Close(), stdin.Close()) })
	assert.Contains(t, message, "broken pipe")
}
