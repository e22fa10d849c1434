package pipeline_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"iter"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/executor/executor"
	"github.com/executor/executor/pipeline"
)

// This reads lines, parses them side by side, and writes them in batches.
func Example() {
	pool, err := executor.NewFixed(4)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	ctx := context.Background()
	parse := func(_ context.Context, line string) (int, error) { return strconv.Atoi(line) }
	write := func(_ context.Context, batch []int) (string, error) { return fmt.Sprint("wrote ", batch), nil }

	lines := pipeline.From(strings.FieldsSeq("1 2 3 4 five 6 7"))
	numbers := pipeline.Map(lines, pool, 64, parse)
	batches := pipeline.Chunk(numbers, 3, time.Minute)
	for receipt, err := range pipeline.Map(batches, pool, 4, write)(ctx) {
		if err != nil {
			fmt.Println("skipped:", err)
			continue
		}
		fmt.Println(receipt)
	}
	// Output:
	// wrote [1 2 3]
	// wrote [4]
	// skipped: strconv.Atoi: parsing "five": invalid syntax
	// wrote [6 7]
}

// linesOf is a source of the lines of a connection or a pipe.
func linesOf(r io.ReadCloser) pipeline.Source[string] {
	return func(ctx context.Context) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			stop := context.AfterFunc(ctx, func() { r.Close() }) // ends a Read that waits
			defer stop()
			scanner := bufio.NewScanner(r)
			for scanner.Scan() {
				if !yield(scanner.Text(), nil) {
					return
				}
			}
			if err := scanner.Err(); err != nil {
				yield("", err)
			}
		}
	}
}

// The input here stays open and quiet, yet its line comes out and the loop can end.
func ExampleSource() {
	r, w := io.Pipe()
	go fmt.Fprintln(w, "hello")

	for batch, err := range pipeline.Chunk(linesOf(r), 100, 10*time.Millisecond)(context.Background()) {
		fmt.Println(batch, err)
		break
	}
	// Output:
	// [hello] <nil>
}
