package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// abc is the SHA-256 of "abc".
const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

// enterTree moves to a new directory that holds the named files, each containing "abc".
func enterTree(t *testing.T, names ...string) {
	t.Chdir(t.TempDir())
	for _, name := range names {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte("abc"), 0o644))
	}
}

func runChecksum(ctx context.Context, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = run(ctx, args, &out, &errs)
	return status, out.String(), errs.String()
}

func TestFilesOfTheCurrentDirectoryAreSortedByWholePath(t *testing.T) {
	enterTree(t, "b", "a/z", "a.txt")
	status, stdout, stderr := runChecksum(t.Context())
	assert.Zero(t, status)
	assert.Equal(t, abc+"  ./a.txt\n"+abc+"  ./a/z\n"+abc+"  ./b\n", stdout)
	assert.Regexp(t, `^3 files, 9 bytes, \S+s\n$`, stderr)
}

func TestPathsStartWithTheDirectoryAsGiven(t *testing.T) {
	enterTree(t, "a/z", "b")
	for dir, path := range map[string]string{"a": "a/z", "a/": "a/z", "./a": "./a/z"} {
		_, stdout, _ := runChecksum(t.Context(), dir)
		assert.Equal(t, abc+"  "+path+"\n", stdout)
	}
}

func TestBadArgumentsAreExplained(t *testing.T) {
	enterTree(t)
	status, _, stderr := runChecksum(t.Context(), "absent")
	assert.Equal(t, 1, status)
	assert.Contains(t, stderr, "absent")

	status, _, stderr = runChecksum(t.Context(), "a", "b")
	assert.Equal(t, 2, status)
	assert.Contains(t, stderr, "usage")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestOutputThatCannotBeWrittenIsAFailure(t *testing.T) {
	enterTree(t, "a")
	var stderr strings.Builder
	broken := writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
	assert.Equal(t, 1, run(t.Context(), nil, broken, &stderr))
	assert.Contains(t, stderr.String(), io.ErrClosedPipe.Error())
}

func TestAnInterruptLeavesWholeLinesAndCountsThem(t *testing.T) {
	var names []string
	var whole string
	for i := range 300 {
		names = append(names, fmt.Sprintf("%03d", i))
		whole += abc + "  ./" + names[i] + "\n"
	}
	enterTree(t, names...)
	ctx, interrupt := context.WithCancel(t.Context())
	var stdout, stderr strings.Builder
	status := run(ctx, nil, writerFunc(func(p []byte) (int, error) {
		interrupt()
		return stdout.Write(p)
	}), &stderr)

	lines := strings.Count(stdout.String(), "\n")
	assert.Equal(t, 130, status)
	assert.Less(t, lines, len(names))
	assert.Equal(t, whole[:lines*len(whole)/len(names)], stdout.String())
	assert.Regexp(t, fmt.Sprintf("^checksum: interrupted\n%d files, ", lines), stderr.String())
}
