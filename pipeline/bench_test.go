package pipeline_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/pipeline"
)

func BenchmarkTwoStagesAndAChunk(b *testing.B) {
	for _, window := range []int{8, 128} {
		b.Run(fmt.Sprint("window=", window), func(b *testing.B) {
			p := FixedPool(b, 16)
			s := pipeline.Map(pipeline.Map(pipeline.From(Below(b.N)), p, window, identity), p, window, identity)
			items := 0
			for chunk, err := range pipeline.Chunk(s, 100, second)(b.Context()) {
				if err != nil {
					b.Fatal(err)
				}
				items += len(chunk)
			}
			require.Equal(b, b.N, items)
		})
	}
}
