package pool_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor"
	. "github.com/executor/executor/internal/pooltest"
)

// zeroValues has a pointer to the zero value of each exported type that has methods.
func zeroValues() []any {
	return []any{
		new(executor.Pool), new(executor.ScheduledPool), new(executor.Future[int]), new(executor.ScheduledFuture[int]),
		new(executor.Group), new(executor.Limited), new(executor.Keyed[string]), new(executor.Task), new(executor.PanicError),
		new(executor.State), new(executor.TaskState), new(executor.RejectPolicy), new(executor.Backoff), new(executor.WorkerLocal[int]),
	}
}

// goodArgument returns a value that a properly made receiver would accept.
func goodArgument(t *testing.T, typ reflect.Type) reflect.Value {
	if typ.Kind() == reflect.Func {
		return reflect.MakeFunc(typ, func([]reflect.Value) (results []reflect.Value) {
			for out := range typ.Outs() {
				results = append(results, reflect.Zero(out))
			}
			return results
		})
	}
	for _, v := range []any{t.Context(), 1, "key", time.Second, executor.Limits{Running: 1}, OnMultiplesOf(time.Hour)} {
		if reflect.TypeOf(v).AssignableTo(typ) {
			return reflect.ValueOf(v)
		}
	}
	return reflect.Zero(typ)
}

// requireSafe calls a method of a zero value, and then uses what it returns.
func requireSafe(t *testing.T, method reflect.Value) {
	typ := method.Type()
	var args, results []reflect.Value
	for i := range typ.NumIn() {
		if !typ.IsVariadic() || i < typ.NumIn()-1 {
			args = append(args, goodArgument(t, typ.In(i)))
		}
	}
	require.NotPanics(t, func() { results = method.Call(args) })
	for _, result := range results {
		switch v := result.Interface().(type) {
		case executor.Executor:
			require.ErrorIs(t, v.Execute(func() {}), executor.ErrInvalid)
		case <-chan struct{}:
			require.NotNil(t, v, "a receive would block for ever")
			<-v
		}
		switch {
		case result.Type() == reflect.TypeFor[error]():
			err, _ := result.Interface().(error)
			require.ErrorIs(t, err, executor.ErrInvalid)
		case result.Type() == reflect.TypeFor[context.Context]():
			require.False(t, result.IsNil())
		case result.Type().CanSeq2() && result.Kind() == reflect.Func:
			for range result.Seq2() {
				t.Error("a zero value has something to yield")
			}
		}
	}
}

func TestEveryMethodOfAZeroValueIsSafeAndReturnsErrInvalidIfItCan(t *testing.T) {
	for i, zero := range zeroValues() {
		for method := range reflect.TypeOf(zero).Methods() {
			if method.Name == "Unwrap" {
				continue // its result is not a failure of the call
			}
			InBubble(t, fmt.Sprintf("%T.%s", zero, method.Name), func(t *testing.T) {
				method := reflect.ValueOf(zeroValues()[i]).Method(method.Index)
				requireSafe(t, method)
				requireSafe(t, method)
			})
		}
	}
}

func TestZeroValuesListsEveryExportedTypeThatHasMethods(t *testing.T) {
	listed := map[string]bool{}
	for _, zero := range zeroValues() {
		name, _, _ := strings.Cut(reflect.TypeOf(zero).Elem().Name(), "[")
		listed[name] = true
	}
	files := Granted(filepath.Glob("../../*.go"))
	require.NotEmpty(t, files)
	receiver := regexp.MustCompile(`(?m)^func \(\w* ?\*?([A-Z]\w*)[^)]*\) [A-Z]`)
	for _, file := range files {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		for _, m := range receiver.FindAllSubmatch(Granted(os.ReadFile(file)), -1) {
			assert.True(t, listed[string(m[1])], "%s, in %s", m[1], file)
		}
	}
}

func TestAZeroValueAsAnArgumentIsErrInvalid(t *testing.T) {
	ctx, limits := t.Context(), executor.Limits{Running: 1}
	for _, e := range []executor.Executor{new(executor.Pool), new(executor.ScheduledPool), new(executor.Limited), new(executor.Keyed[int]).For(1)} {
		_, errs := Gather(executor.Map(ctx, e, Below(1), func(context.Context, int) (int, error) { return 0, nil }))
		for i, err := range []error{
			errors.Join(errs...),
			Refusal(executor.Submit(ctx, e, Valued(Noop))),
			Refusal(executor.InvokeAll(ctx, e, IntTasks{Valued(Noop)})),
			Refusal(executor.InvokeAny(ctx, e, IntTasks{Valued(Noop)})),
			executor.NewGroup(ctx, e).Go(ctx, Noop),
			executor.NewGroup(ctx, e).Wait(),
		} {
			assert.ErrorIs(t, err, executor.ErrInvalid, "call %d on %T", i, e)
		}
	}
	assert.ErrorIs(t, Refusal(executor.NewLimited(new(executor.Pool), limits)), executor.ErrInvalid)
	assert.ErrorIs(t, Refusal(executor.NewKeyed[int](new(executor.Pool), limits)), executor.ErrInvalid)
	assert.ErrorIs(t, Refusal(executor.Schedule(ctx, new(executor.ScheduledPool), 0, Valued(Noop))), executor.ErrInvalid)
}
