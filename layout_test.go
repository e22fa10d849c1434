package executor

import (
	"reflect"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWorkerWritesOneCacheLineForEachTaskAndSubmittersKeepOffIt(t *testing.T) {
	if strconv.IntSize < 64 {
		t.Skip("the layout is tuned for 64 bits")
	}
	p, err := New()
	require.NoError(t, err)
	pool := reflect.ValueOf(p).Elem()
	line := func(field reflect.Value) uintptr { return field.Addr().Pointer() / 64 }
	queue := pool.FieldByName("queue").FieldByName("fifo")

	workers := line(pool.FieldByName("takeMu"))
	assert.Equal(t, workers, line(pool.FieldByName("counts").FieldByName("ended").Index(int(succeeded))))
	assert.Equal(t, workers, line(queue.FieldByName("front").FieldByName("n")))
	assert.GreaterOrEqual(t, line(queue.FieldByName("back")), workers+2)
	assert.GreaterOrEqual(t, line(pool.FieldByName("ctl")), line(pool.FieldByName("idle"))+2)
}
