package executorriver

import (
	"context"
	"reflect"
	"sync"

	"github.com/riverqueue/river"
)

// stepError returns the error of the resumable step that failed in the job whose
// context is ctx, or nil.
//
// A job whose step has failed still returns nil. River keeps the error in a value
// in the context, and puts it in place of that nil only after every plugin has
// returned. It has no function that reads the error, and the value's type is
// internal, so this reads the field by name. The tests in steps_test.go fail if a
// new version of River keeps it elsewhere.
func stepError(ctx context.Context) error {
	state := reflect.Indirect(reflect.ValueOf(ctx.Value(stepStateKey())))
	if state.Kind() != reflect.Struct {
		return nil // the middleware is a worker's own, so River's runs inside it
	}
	field := state.FieldByName("Err")
	if !field.IsValid() {
		return nil
	}
	err, _ := reflect.TypeAssert[error](field)
	return err
}

// stepStateKey returns the context key of the value that River's steps share. It
// learns the key by watching one of River's functions look it up.
var stepStateKey = sync.OnceValue(func() (key any) {
	defer func() { _ = recover() }() // River panics when it finds no value
	_ = river.ResumableSetCursor(keyRecorder{context.Background(), &key}, 0)
	return key
})

// keyRecorder is a context with no values, which notes the key that it is asked for.
type keyRecorder struct {
	context.Context
	key *any
}

func (r keyRecorder) Value(key any) any {
	*r.key = key
	return nil
}
