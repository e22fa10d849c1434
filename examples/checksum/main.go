// Checksum hashes every regular file under a directory on a pool, and prints what sha256sum prints for
// them, sorted by path.
//
//	go run ./examples/checksum [DIR]
//
// It exits with 1 if it could not read something, and with 130 after Ctrl-C.
package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/executor/executor"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	dir := "."
	if len(args) > 1 {
		fmt.Fprintln(stderr, "usage: checksum [DIR]")
		return 2
	} else if len(args) == 1 {
		dir = args[0]
	}
	fail := func(err error) {
		fmt.Fprintln(stderr, "checksum:", err)
		status = 1
	}
	start := time.Now()
	paths := regularFiles(ctx, dir, fail)
	slices.Sort(paths)

	pool, err := executor.New()
	if err != nil {
		fail(err)
		return status
	}
	defer pool.Close()

	// Map hashes several files at once, and yields them in the order of paths.
	out := bufio.NewWriter(stdout)
	var files, bytes int64
	for sum, err := range executor.Map(ctx, pool, slices.Values(paths), hashFile, executor.ContinueOnError()) {
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			fail(err)
			continue
		}
		fmt.Fprintln(out, sum)
		files++
		bytes += sum.size
	}
	if err := out.Flush(); err != nil {
		fail(err)
	}
	if ctx.Err() != nil {
		fmt.Fprintln(stderr, "checksum: interrupted")
		status = 130
	}
	fmt.Fprintf(stderr, "%d files, %d bytes, %v\n", files, bytes, time.Since(start).Round(time.Millisecond))
	return status
}

// regularFiles lists the regular files under dir, spelled as find spells them. It follows no link below dir.
func regularFiles(ctx context.Context, dir string, fail func(error)) (paths []string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		fail(err)
	}
	for _, entry := range entries {
		path := strings.TrimSuffix(dir, "/") + "/" + entry.Name()
		if entry.Type().IsRegular() {
			paths = append(paths, path)
		} else if entry.IsDir() && ctx.Err() == nil {
			paths = append(paths, regularFiles(ctx, path, fail)...)
		}
	}
	return paths
}

type checksum struct {
	path string
	hash []byte
	size int64
}

func hashFile(ctx context.Context, path string) (checksum, error) {
	f, err := os.Open(path)
	if err != nil {
		return checksum{}, err
	}
	defer f.Close()
	stop := context.AfterFunc(ctx, func() { f.Close() }) // so that Ctrl-C need not wait for a large file
	defer stop()

	h := sha256.New()
	size, err := io.Copy(h, f)
	return checksum{path, h.Sum(nil), size}, err
}

var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// String returns a line of sha256sum's output, which starts with a backslash if the name is escaped.
func (c checksum) String() string {
	if name := escaper.Replace(c.path); name != c.path {
		return fmt.Sprintf(`\%x  %s`, c.hash, name)
	}
	return fmt.Sprintf("%x  %s", c.hash, c.path)
}
