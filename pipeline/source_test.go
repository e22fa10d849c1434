package pipeline_test

import (
	"context"
	"iter"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
	"github.com/executor/executor/pipeline"
)

func TestFromFetchesNoMoreOnceItsContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	source, produced := endless()
	var errs []error
	for n, err := range source(ctx) {
		if errs = append(errs, err); n == 2 {
			cancel()
		}
	}
	assert.Equal(t, []error{nil, nil, context.Canceled}, errs)

	_, errs = collect(ctx, source)
	assert.Equal(t, []error{context.Canceled}, errs)
	assert.EqualValues(t, 2, produced.Load())
}

func TestFromChanYieldsUntilTheChannelIsClosed(t *testing.T) {
	ch := make(chan int, 3)
	ch <- 1
	ch <- 2
	ch <- 3
	close(ch)
	for _, err := range pipeline.FromChan(ch)(t.Context()) {
		assert.NoError(t, err)
		break
	}
	got, errs := collect(t.Context(), pipeline.FromChan(ch))
	assert.Equal(t, []int{2, 3}, got, "a second loop goes on where the first broke")
	assert.Empty(t, errs)
}

func TestFromChanStopsAtOnceWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), second)
		defer cancel()
		assert.Equal(t, []string{"context deadline exceeded at 1s"}, timeline(ctx, pipeline.FromChan(make(chan int))))
	})
}

func TestFromChanReceivesNoMoreOnceItsContextHasEnded(t *testing.T) {
	for range 20 { // a select would pick either at random
		ch := make(chan int, 2)
		ch <- 1
		ch <- 2
		ctx, cancel := context.WithCancel(t.Context())
		var last error
		for _, last = range pipeline.FromChan(ch)(ctx) {
			cancel()
		}
		cancel()
		assert.Equal(t, context.Canceled, last)
		assert.Len(t, ch, 1)
	}
}

func TestABadArgumentIsYieldedAloneAndTakesNothingFromTheSource(t *testing.T) {
	p := FixedPool(t, 1)
	source, produced := endless()
	nilSequence := func(context.Context) iter.Seq2[int, error] { return nil }
	cases := map[string]intSource{
		"the sequence is nil":   pipeline.From[int](nil),
		"the channel is nil":    pipeline.FromChan[int](nil),
		"the source is nil":     pipeline.Map(nil, p, 1, identity),
		"source is nil":         flatten(pipeline.Chunk[int](nil, 1, 0)),
		"a nil sequence":        pipeline.Map(nilSequence, p, 1, identity),
		"the executor is nil":   pipeline.Map(source, nil, 1, identity),
		"or a zero value":       pipeline.Map(source, (*executor.Pool)(nil), 1, identity),
		"the window is 0":       pipeline.Map(source, p, 0, identity),
		"the window is -1":      pipeline.MapUnordered(source, p, -1, identity),
		"the function is nil":   pipeline.Map[int, int](source, p, 1, nil),
		"option 0 is nil":       pipeline.Map(source, p, 1, identity, nil),
		"Timeout is -1s":        pipeline.Map(source, p, 1, identity, executor.Timeout(-second)),
		"the chunk size is 0":   flatten(pipeline.Chunk(source, 0, second)),
		"the delay is -1ns":     flatten(pipeline.Chunk(source, 1, -1)),
		"the window is -2; use": pipeline.Map(pipeline.Map(source, p, -2, identity), p, 1, identity),
	}
	for message, s := range cases {
		t.Run(message, func(t *testing.T) {
			got, err := endsWithOneError(t, t.Context(), s)
			assert.Empty(t, got)
			assert.ErrorIs(t, err, executor.ErrInvalid)
			assert.ErrorContains(t, err, message)
		})
	}

	var nilContext context.Context
	for _, s := range []intSource{source, pipeline.FromChan(make(chan int)), pipeline.Map(source, p, 1, identity), flatten(pipeline.Chunk(source, 1, 0))} {
		_, err := endsWithOneError(t, nilContext, s)
		assert.ErrorIs(t, err, executor.ErrInvalid)
	}
	assert.Zero(t, produced.Load())
}
