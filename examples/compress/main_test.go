package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/executor/executor/internal/seeded"
)

// With this variable set, the test binary acts as the program.
const asProgram = "COMPRESS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	goleak.VerifyTestMain(m)
}

// text returns size bytes that compress well and differ from block to block.
func text(t *testing.T, size int) []byte {
	rng := seeded.Rand(t)
	data := []byte{}
	for len(data) < size {
		data = fmt.Appendf(data, "%d%s\n", rng.Uint32(), strings.Repeat(" and so on", 10))
	}
	return data[:size]
}

func gunzip(packed []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestGzipRestoresTheInputByteForByte(t *testing.T) {
	if _, err := exec.LookPath("gzip"); err != nil && os.Getenv("CI") == "" {
		t.Skip("gzip is not installed")
	}
	for _, size := range []int{0, 1, blockSize, 5*blockSize + 1} {
		data := text(t, size)
		var packed, stderr bytes.Buffer
		require.Zero(t, run(t.Context(), nil, iotest.HalfReader(bytes.NewReader(data)), &packed, &stderr), "%s", &stderr)
		assert.Less(t, packed.Len(), 50+size/4)

		cmd := exec.Command("gzip", "-d")
		cmd.Stdin = &packed
		restored, err := cmd.Output()
		require.NoError(t, err, "%d bytes", size)
		assert.True(t, bytes.Equal(data, restored), "%d bytes", size)
	}
}

func TestItCompressesTheFileThatIsNamed(t *testing.T) {
	path, data := filepath.Join(t.TempDir(), "input"), text(t, 1000)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	var packed bytes.Buffer
	require.Zero(t, run(t.Context(), []string{path}, nil, &packed, io.Discard))
	restored, err := gunzip(packed.Bytes())
	require.NoError(t, err)
	assert.Equal(t, data, restored)
}

func TestBadArgumentsGetAMessage(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		args    []string
		status  int
		message string
	}{
		{[]string{filepath.Join(dir, "missing")}, 1, "missing"},
		{[]string{dir}, 1, dir},
		{[]string{"a", "b"}, 2, "usage"},
	} {
		var stderr bytes.Buffer
		assert.Equal(t, c.status, run(t.Context(), c.args, nil, io.Discard, &stderr))
		assert.Contains(t, stderr.String(), c.message)
	}
}

func TestAReadErrorLeavesAStreamThatDoesNotPassForWhole(t *testing.T) {
	in := io.MultiReader(bytes.NewReader(text(t, blockSize)), iotest.ErrReader(io.ErrUnexpectedEOF))
	var packed, stderr bytes.Buffer
	assert.Equal(t, 1, run(t.Context(), nil, in, &packed, &stderr))
	assert.Equal(t, "compress: unexpected EOF\n", stderr.String())
	restored, err := gunzip(packed.Bytes())
	assert.Error(t, err)
	assert.Len(t, restored, blockSize)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAWriteErrorAtAnyPointEndsItThoughTheInputIsQuiet(t *testing.T) {
	for failAt, part := range []string{"the header", "a block", "the end"} {
		quiet, feed := io.Pipe()
		in := io.MultiReader(bytes.NewReader(make([]byte, blockSize)), quiet)
		if part == "the end" {
			in = strings.NewReader("short")
		}
		writes := 0
		out := writerFunc(func(p []byte) (int, error) {
			if writes++; writes > failAt {
				return 0, errors.New("disk full")
			}
			return len(p), nil
		})
		var stderr bytes.Buffer
		assert.Equal(t, 1, run(t.Context(), nil, in, out, &stderr), part)
		assert.Equal(t, "compress: disk full\n", stderr.String(), part)
		require.NoError(t, feed.Close())
	}
}

// zeros is an endless input that counts what is read of it.
type zeros struct{ read atomic.Int64 }

func (z *zeros) Read(p []byte) (int, error) {
	clear(p)
	z.read.Add(int64(len(p)))
	return len(p), nil
}

func TestAStalledOutputStopsTheReadingAndDoesNotHoldUpAnInterrupt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		stalled, out := io.Pipe()
		defer stalled.Close()
		in, status := new(zeros), make(chan int)
		go func() { status <- run(ctx, nil, in, out, io.Discard) }()
		_, err := io.ReadFull(stalled, make([]byte, len(gzipHeader)))
		require.NoError(t, err)

		synctest.Wait()
		assert.EqualValues(t, (4+1)*blockSize, in.read.Load(), "the window, and the block that is being written")
		interrupt()
		assert.Equal(t, 1, <-status)
	})
}
