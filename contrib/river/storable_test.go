package executorriver_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	executorriver "github.com/executor/executor/contrib/river"
)

// parcel is a job whose kind and JSON a test can choose.
type parcel struct {
	Body json.RawMessage
	kind string
	opts river.InsertOpts
}

func (p parcel) Kind() string                 { return p.kind }
func (p parcel) InsertOpts() river.InsertOpts { return p.opts }

func withOpts(o river.InsertOpts) parcel { return parcel{kind: "parcel", opts: o} }
func withBody(text string) parcel        { return parcel{kind: "parcel", Body: []byte(text)} }

// runLocally dispatches the jobs, checks that all of them ran here, and returns what was logged.
func runLocally(t *testing.T, c executorriver.Inserter, jobs ...parcel) logLines {
	log, p := captureLog(t), newPool(t)
	var runs atomic.Int32
	d, err := executorriver.NewDispatcher(p, c, func(context.Context, parcel) error { runs.Add(1); return nil }, ignoreLoss)
	require.NoError(t, err)
	for _, job := range jobs {
		require.NoError(t, d.Dispatch(t.Context(), job))
	}
	require.NoError(t, p.Close())
	require.EqualValues(t, len(jobs), runs.Load())
	return *log
}

func TestAJobRunsWithOneWarningExactlyIfRiverWouldRefuseIt(t *testing.T) {
	c, err := newDatabase(t)(&river.Config{})
	require.NoError(t, err)
	letters := func(n int) string { return strings.Repeat("a", n) }
	for name, test := range map[string]struct {
		job          parcel
		warning      string // a part of it, or empty for none
		postgresOnly bool   // SQLite stores the job
	}{
		"defaults":             {job: withOpts(river.InsertOpts{})},
		"queue with joiners":   {job: withOpts(river.InsertOpts{Queue: "a_1-b|c"})},
		"longest queue":        {job: withOpts(river.InsertOpts{Queue: letters(64)})},
		"queue too long":       {job: withOpts(river.InsertOpts{Queue: letters(65)}), warning: "queue"},
		"queue with a capital": {job: withOpts(river.InsertOpts{Queue: "Mail"}), warning: `queue "Mail"`},
		"queue with two joins": {job: withOpts(river.InsertOpts{Queue: "a__b"}), warning: "queue"},
		"queue with a newline": {job: withOpts(river.InsertOpts{Queue: "a\n"}), warning: `queue "a\n"`},
		"good tags":            {job: withOpts(river.InsertOpts{Tags: []string{"A-_", letters(255)}})},
		"tag too short":        {job: withOpts(river.InsertOpts{Tags: []string{"good", "eu"}}), warning: `tag "eu"`},
		"tag too long":         {job: withOpts(river.InsertOpts{Tags: []string{letters(256)}}), warning: "tag"},
		"tag with a colon":     {job: withOpts(river.InsertOpts{Tags: []string{"user:1"}}), warning: "tag"},
		"tag ends in a hyphen": {job: withOpts(river.InsertOpts{Tags: []string{"abc-"}}), warning: "tag"},
		"lowest priority":      {job: withOpts(river.InsertOpts{Priority: 4})},
		"priority too high":    {job: withOpts(river.InsertOpts{Priority: 5}), warning: "priority 5"},
		"negative priority":    {job: withOpts(river.InsertOpts{Priority: -1}), warning: "priority -1"},
		"negative attempts":    {job: withOpts(river.InsertOpts{MaxAttempts: -1}), warning: "MaxAttempts -1", postgresOnly: true},
		"longest kind":         {job: parcel{kind: strings.Repeat("é", 127)}},
		"kind too long":        {job: parcel{kind: letters(128)}, warning: "kind"},
		"no kind":              {job: parcel{}, warning: "kind"},
		"harmless escapes":     {job: withBody(`"\\u0000 \u003c \n \ud83d\ude00 \uD83D\uDE00 \ufffd"`)},
		"NUL":                  {job: withBody(`"a\u0000"`), warning: `\u0000`, postgresOnly: true},
		"NUL after backslash":  {job: withBody(`{"\\\u0000":1}`), warning: `\u0000`, postgresOnly: true},
		"first half of a pair": {job: withBody(`"\ud83d"`), warning: `\ud83d`, postgresOnly: true},
		"last half of a pair":  {job: withBody(`"\ude00\ud83d"`), warning: `\ude00`, postgresOnly: true},
		"invalid UTF-8":        {job: withBody("\"\xff\""), warning: "UTF-8", postgresOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			if !test.postgresOnly || os.Getenv("DATABASE_URL") != "" {
				_, err := c.Insert(t.Context(), test.job, nil)
				require.Equal(t, test.warning != "", err != nil, "River said: %v", err)
			}
			log := runLocally(t, c, test.job, test.job, test.job)
			if test.warning == "" {
				assert.Empty(t, log)
				return
			}
			require.Len(t, log, 1)
			assert.Equal(t, "WARN", log[0].Level)
			assert.Equal(t, test.job.kind, log[0].Kind)
			assert.Contains(t, log[0].Error, test.warning)
		})
	}
}

func TestEachFaultOfEachKindOfJobIsWarnedOfOnce(t *testing.T) {
	log := runLocally(t, new(sink),
		withOpts(river.InsertOpts{}),
		withOpts(river.InsertOpts{Queue: "A", Priority: 9}),
		withOpts(river.InsertOpts{Queue: "B", Priority: 8}),
		parcel{kind: "other", opts: river.InsertOpts{Queue: "C"}})
	require.Len(t, log, 3)
	for i, want := range []string{`queue "A"`, "priority 9", `queue "C"`} {
		assert.Contains(t, log[i].Error, want)
	}
}

func TestAKindThatTheClientDoesNotKnowIsWarnedOfWithoutAnInsert(t *testing.T) {
	db, workers := newDatabase(t), river.NewWorkers()
	river.AddWorker(workers, executorriver.Worker(succeed))
	known, unknown := parcel{kind: "mail"}, parcel{kind: "unknown"}
	for _, skipCheck := range []bool{false, true} {
		hook := river.HookInsertBeginFunc(func(context.Context, *rivertype.JobInsertParams) error {
			t.Error("an insert began")
			return nil
		})
		c, err := db(&river.Config{Workers: workers, SkipUnknownJobCheck: skipCheck, Hooks: []rivertype.Hook{hook}})
		require.NoError(t, err)
		log := runLocally(t, c, known, unknown, known, unknown)
		if skipCheck {
			assert.Empty(t, log)
			continue
		}
		require.Len(t, log, 1)
		assert.Equal(t, "unknown", log[0].Kind)
		assert.Contains(t, log[0].Error, "AddWorker")
	}
}

func TestAZeroClientDoesNotKeepAJobFromRunningLocally(t *testing.T) {
	assert.Empty(t, runLocally(t, new(river.Client[struct{}]), parcel{kind: "parcel"}))
}
