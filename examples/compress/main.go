// Compress compresses a file, or standard input, on all cores and in bounded memory. It writes a gzip
// stream to standard output.
//
//	go run ./examples/compress [FILE] > out.gz
//
// After an error or Ctrl-C it exits with 1. The stream then lacks its end, so gzip will not take it for whole.
package main

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"os"
	"os/signal"

	"github.com/executor/executor"
	"github.com/executor/executor/pipeline"
)

const blockSize = 1 << 20

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	var err error
	switch len(args) {
	case 0:
		err = compress(ctx, stdout, stdin)
	case 1:
		err = compressFile(ctx, stdout, args[0])
	default:
		fmt.Fprintln(stderr, "usage: compress [FILE] > out.gz")
		return 2
	}
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "compress: interrupted")
	default:
		fmt.Fprintln(stderr, "compress:", err)
	}
	return 1
}

func compressFile(ctx context.Context, out io.Writer, path string) error {
	// Opening a named pipe waits for its writer.
	f, err := interruptible(ctx, func() (*os.File, error) { return os.Open(path) })
	if err != nil {
		return err
	}
	defer f.Close()
	return compress(ctx, out, f)
}

type block struct{ raw, deflated []byte }

// A gzip stream (RFC 1952) is a header, deflated data, and the checksum and size of the original.
var (
	gzipHeader = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff} // deflate, with no name, time or system
	deflateEnd = []byte{3, 0}                                  // an empty block that is marked as the last
)

func compress(ctx context.Context, out io.Writer, in io.Reader) error {
	pool, err := executor.New()
	if err != nil {
		return err
	}
	defer pool.Close()

	// A compressor's tables take most of a megabyte, so each worker keeps one.
	compressors := executor.NewWorkerLocal(func(context.Context) (*flate.Writer, error) {
		return flate.NewWriter(nil, flate.DefaultCompression)
	}, nil)
	deflate := func(ctx context.Context, raw []byte) (block, error) {
		w, err := compressors.Get(ctx)
		if err != nil {
			return block{}, err
		}
		var deflated bytes.Buffer
		w.Reset(&deflated)
		if _, err := w.Write(raw); err != nil {
			return block{}, err
		}
		err = w.Flush() // unlike Close, it lets another block follow
		return block{raw, deflated.Bytes()}, err
	}
	write := func(data []byte) error {
		_, err := interruptible(ctx, func() (int, error) { return out.Write(data) })
		return err
	}

	if err := write(gzipHeader); err != nil {
		return err
	}
	var checksum, size uint32 // the format keeps the size modulo 4 GiB
	window := 2 * pool.Stats().Max
	for b, err := range pipeline.Map(blocks(in), pool, window, deflate)(ctx) {
		if err != nil {
			return err
		}
		if err := write(b.deflated); err != nil {
			return err
		}
		checksum = crc32.Update(checksum, crc32.IEEETable, b.raw)
		size += uint32(len(b.raw))
	}
	end := binary.LittleEndian.AppendUint32(bytes.Clone(deflateEnd), checksum)
	return write(binary.LittleEndian.AppendUint32(end, size))
}

// blocks cuts in into blocks. It ends with the first short one, or with an error.
func blocks(in io.Reader) pipeline.Source[[]byte] {
	return func(ctx context.Context) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			for {
				raw, err := interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(in, blockSize)) })
				if !yield(raw, err) || err != nil || len(raw) < blockSize {
					return
				}
			}
		}
	}
}

// interruptible makes a call that takes no context, and leaves it behind if ctx ends first. Nothing can
// interrupt a read or write of a terminal or an inherited pipe, and the program is then about to exit.
func interruptible[T any](ctx context.Context, call func() (T, error)) (zero T, _ error) {
	done := make(chan executor.Result[T], 1)
	go func() {
		v, err := call()
		done <- executor.Result[T]{Value: v, Err: err}
	}()
	select {
	case r := <-done:
		return r.Value, r.Err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
