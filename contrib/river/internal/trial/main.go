// Command trial tries the module on PostgreSQL with several worker processes.
//
//	trial drill       10,000 jobs through a SIGKILL, a SIGTERM and a database crash
//	trial throughput  jobs a second, beside plain River
//
// It works in a temporary schema of the database at DATABASE_URL, and the drill
// runs the program at DATABASE_RESTART. .ci/postgres provides both. It exits
// with status 1 if a job is missing, or if the pool is below 0.9 of plain River.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/executor/executor/contrib/river/internal/scratch"
)

var (
	rounds    = flag.Int("rounds", 5, "throughput: runs for each figure, of which the median is shown")
	processes = flag.Uint("processes", 0, "throughput: the number of worker processes (default 1, 2 and 3 in turn)")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal("trial: ", err)
	}
}

func run() error {
	url := os.Getenv("DATABASE_URL")
	if url == "" {
		return errors.New("DATABASE_URL is not set; run this under .ci/postgres")
	}
	var trial func(context.Context, *pgxpool.Pool) error
	switch args := flag.Args(); {
	case len(args) == 3 && args[0] == "worker":
		return work(url, args[1], role(args[2]))
	case len(args) == 1 && args[0] == "drill":
		trial = drill
	case len(args) == 1 && args[0] == "throughput" && *rounds > 0:
		trial = throughput
	default:
		return errors.New("usage: trial drill | trial [-rounds n] [-processes n] throughput, with n from 1 up")
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(2+*rounds)*time.Minute)
	defer cancel()
	db, remove, err := scratch.Postgres(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(trial(ctx, db), remove())
}

// awaitDrained waits until River has finished with every job.
func awaitDrained(ctx context.Context, db *pgxpool.Pool) error {
	for {
		var busy bool
		err := db.QueryRow(ctx, "SELECT EXISTS (SELECT FROM river_job WHERE finalized_at IS NULL)").Scan(&busy)
		if err != nil || !busy {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
