package executorriver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"regexp"
	"strconv"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/riverqueue/river"
)

// River checks a job only as it inserts it, and a local job may never be inserted.
// So its rules are restated here, and a test compares them with River's answers.
const (
	maxKindLength  = 127
	maxQueueLength = 64
	maxTagLength   = 255
	lowestPriority = 4
)

var (
	validQueue = regexp.MustCompile(`^[a-z0-9]+([-_|][a-z0-9]+)*$`)
	validTag   = regexp.MustCompile(`^\w[-\w]+\w$`)
)

// storageChecker warns of jobs that River would refuse to store, once for each
// kind of job and each part of it. The zero value is ready for use.
type storageChecker struct {
	seen   sync.Map // a set of kinds
	warned sync.Map // a set of jobPart
}

type jobPart struct{ kind, part string }

// check looks at a job whose arguments encode to data. It does not use the database.
func (c *storageChecker) check(ctx context.Context, client Inserter, args river.JobArgs, opts river.InsertOpts, data []byte) {
	kind := args.Kind()
	warn := func(part string, err error) {
		if err != nil && addTo(&c.warned, jobPart{kind, part}) {
			slog.WarnContext(ctx, "executorriver: River cannot store this job, so it is lost unless it finishes locally", "kind", kind, "error", err)
		}
	}
	if addTo(&c.seen, kind) {
		warn("kind", checkKind(client, args))
	}
	warn("queue", checkQueue(opts.Queue))
	warn("tags", checkTags(opts.Tags))
	warn("arguments", checkJSON(data))
	if opts.Priority < 0 || opts.Priority > lowestPriority {
		warn("priority", fmt.Errorf("the priority %d is out of range; use 1 to %d", opts.Priority, lowestPriority))
	}
	if opts.MaxAttempts < 0 {
		warn("attempts", fmt.Errorf("MaxAttempts %d is negative; use 1 or more", opts.MaxAttempts))
	}
}

// addTo reports whether key is new to the set.
func addTo[K comparable](set *sync.Map, key K) bool {
	_, found := set.LoadOrStore(key, struct{}{})
	return !found
}

func checkKind(client Inserter, args river.JobArgs) error {
	if n := utf8.RuneCountInString(args.Kind()); n == 0 || n > maxKindLength {
		return fmt.Errorf("the kind has %d characters; use 1 to %d", n, maxKindLength)
	}
	if lacksWorker(client, args) {
		return errors.New("the client has no worker for the kind; call river.AddWorker, or set SkipUnknownJobCheck")
	}
	return nil
}

// lacksWorker reports whether client is a *river.Client that would refuse the kind
// of args. A client tells that only by refusing an insert. So this asks for one
// with an invalid priority, which River refuses just after it has checked the kind,
// and before it runs a hook or uses the transaction. It takes reflection because
// the type of the transaction depends on the driver.
func lacksWorker(client Inserter, args river.JobArgs) bool {
	c := reflect.ValueOf(client)
	if reflect.Indirect(c).Type().PkgPath() != reflect.TypeFor[river.Config]().PkgPath() {
		return false
	}
	defer func() { _ = recover() }() // a client that NewClient did not make panics, but the job can still run locally

	insertTx := c.MethodByName("InsertTx")
	results := insertTx.Call([]reflect.Value{
		reflect.ValueOf(context.Background()),
		reflect.Zero(insertTx.Type().In(1)), // no transaction
		reflect.ValueOf(args),
		reflect.ValueOf(&river.InsertOpts{Priority: -1}),
	})
	err, _ := reflect.TypeAssert[error](results[1])
	return errors.Is(err, new(river.UnknownJobKindError))
}

func checkQueue(queue string) error {
	if queue != "" && (len(queue) > maxQueueLength || !validQueue.MatchString(queue)) {
		return fmt.Errorf("the queue %q is invalid; use up to %d small letters and digits, with single hyphens or underscores between them", queue, maxQueueLength)
	}
	return nil
}

func checkTags(tags []string) error {
	for _, tag := range tags {
		if len(tag) > maxTagLength || !validTag.MatchString(tag) {
			return fmt.Errorf("the tag %q is invalid; use 3 to %d letters, digits and underscores, with hyphens only between them", tag, maxTagLength)
		}
	}
	return nil
}

// checkJSON looks in valid JSON for text that PostgreSQL's jsonb refuses: invalid
// UTF-8, an escaped NUL, or half of a surrogate pair.
func checkJSON(data []byte) error {
	const remedy = "remove it, or hold the text in a []byte"
	if !utf8.Valid(data) {
		return errors.New("the arguments have invalid UTF-8, which PostgreSQL refuses; " + remedy)
	}
	for {
		i := bytes.IndexByte(data, '\\')
		if i < 0 {
			return nil
		}
		r, rest := cutEscape(data[i:])
		if utf16.IsSurrogate(r) && rest[0] == '\\' {
			second, afterPair := cutEscape(rest)
			if pair := utf16.DecodeRune(r, second); pair != unicode.ReplacementChar {
				r, rest = pair, afterPair
			}
		}
		if r == 0 || utf16.IsSurrogate(r) {
			return fmt.Errorf(`the arguments have the character \u%04x, which PostgreSQL refuses; %s`, r, remedy)
		}
		data = rest
	}
}

// cutEscape splits off the JSON escape at the start of data. It returns the number
// of a \u escape, and the letter of any other.
func cutEscape(data []byte) (r rune, rest []byte) {
	if data[1] != 'u' {
		return rune(data[1]), data[2:]
	}
	n, _ := strconv.ParseUint(string(data[2:6]), 16, 16) // the JSON is valid
	return rune(n), data[6:]
}
