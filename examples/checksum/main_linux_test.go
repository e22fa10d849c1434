package main

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOddNamesAreEscapedAsSha256sumEscapesThem(t *testing.T) {
	enterTree(t, `a\b`, "c\nd", "e\rf", "g \t*\xff")
	_, stdout, _ := runChecksum(t.Context())
	assert.Equal(t, `\`+abc+`  ./a\\b`+"\n"+
		`\`+abc+`  ./c\nd`+"\n"+
		`\`+abc+`  ./e\rf`+"\n"+
		abc+"  ./g \t*\xff\n", stdout)
}

func TestLinksAndPipesAreSkippedButTheDirectoryMayBeALink(t *testing.T) {
	enterTree(t, "dir/file")
	require.NoError(t, os.Symlink("file", "dir/link"))
	require.NoError(t, os.Symlink(".", "dir/loop"))
	require.NoError(t, syscall.Mkfifo("dir/pipe", 0o644))
	require.NoError(t, os.Symlink("dir", "alias"))
	status, stdout, _ := runChecksum(t.Context(), "alias")
	assert.Zero(t, status)
	assert.Equal(t, abc+"  alias/file\n", stdout)
}

func TestWhatIsUnreadableIsNamedAndTheRestIsHashed(t *testing.T) {
	enterTree(t, "a", "locked-file", "z")
	require.NoError(t, os.Mkdir("locked-dir", 0))
	for name, mode := range map[string]os.FileMode{".": 0o755, "a": 0o644, "z": 0o644, "locked-file": 0} {
		require.NoError(t, os.Chmod(name, mode))
	}
	if os.Geteuid() == 0 { // root reads anything
		const nobody = 65534
		require.NoError(t, syscall.Seteuid(nobody))
		defer func() { require.NoError(t, syscall.Seteuid(0)) }()
	}

	status, stdout, stderr := runChecksum(t.Context())
	assert.Equal(t, 1, status)
	assert.Equal(t, abc+"  ./a\n"+abc+"  ./z\n", stdout)
	assert.Contains(t, stderr, "./locked-file: permission denied")
	assert.Contains(t, stderr, "./locked-dir: permission denied")
	assert.Contains(t, stderr, "2 files, 6 bytes")
}
