//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/executor/executor/contrib/river/internal/scratch"
)

// With this variable set, the test binary is the program.
const beTheProgram = "EXECUTOR_RUN_EXAMPLE"

// Two values of -grace: enough for every email in the pool, and too little for one.
const long, short = "20s", "100ms"

func TestMain(m *testing.M) {
	if os.Getenv(beTheProgram) != "" {
		main()
		return
	}
	m.Run()
}

// emptySchema returns connections to a new schema that has no tables.
func emptySchema(t *testing.T) *pgxpool.Pool {
	url := os.Getenv("DATABASE_URL")
	if url == "" {
		t.Skip("DATABASE_URL is not set; run this under .ci/postgres")
	}
	db, remove, err := scratch.Postgres(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, remove()) })
	_, err = db.Exec(t.Context(), fmt.Sprintf("DROP SCHEMA %s CASCADE; CREATE SCHEMA %[1]s", scratch.Schema(db)))
	require.NoError(t, err)
	return db
}

// terminate runs the program, sends it SIGTERM once it has printed n lines that
// start with prefix, and returns the addresses that it has sent to.
func terminate(t *testing.T, db *pgxpool.Pool, grace, prefix string, n int) (sent []string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, os.Args[0], "-grace", grace)
	cmd.Env = append(os.Environ(), beTheProgram+"=1", "PGOPTIONS=-c search_path="+scratch.Schema(db))
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if to, ok := strings.CutPrefix(lines.Text(), "sent to "); ok {
			sent = append(sent, to)
		}
		if strings.HasPrefix(lines.Text(), prefix) {
			if n--; n == 0 {
				require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			}
		}
	}
	if err := cmd.Wait(); err != nil {
		// On a busy machine, even an idle River can outlast a short grace.
		assert.Equal(t, short, grace, stderr.String())
		assert.Equal(t, 1, cmd.ProcessState.ExitCode())
		assert.Regexp(t, `^[\d/: ]+context deadline exceeded\n$`, stderr.String())
	}
	return sent
}

func TestAfterSIGTERMEveryEmailIsSentOrStored(t *testing.T) {
	var all []string
	for i := range 10 {
		all = append(all, fmt.Sprintf("user%d@example.com", i))
	}
	for name, test := range map[string]struct {
		grace, prefix string
		lines         int
		minSent       int
	}{
		"local jobs have time to finish":   {long, "dispatched", 1, 4},
		"local jobs run out of time":       {short, "dispatched", 1, 0},
		"fetched jobs have time to finish": {long, "sending", 5, 5},
		"fetched jobs run out of time":     {short, "sending", 5, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := emptySchema(t)
			sent := terminate(t, db, test.grace, test.prefix, test.lines)
			assert.GreaterOrEqual(t, len(sent), test.minSent)

			rows, err := db.Query(t.Context(), "SELECT args->>'to' FROM river_job WHERE state IN ('available', 'running')")
			require.NoError(t, err)
			stored, err := pgx.CollectRows(rows, pgx.RowTo[string])
			require.NoError(t, err)
			assert.Subset(t, append(sent, stored...), all)

			var failed int
			require.NoError(t, db.QueryRow(t.Context(), "SELECT count(*) FROM river_job WHERE cardinality(errors) > 0").Scan(&failed))
			assert.Zero(t, failed, "jobs that the stop cost an attempt")
		})
	}
}
