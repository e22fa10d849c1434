//go:build !(386 || arm || mips || mipsle)

package scratch

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite" // registers "sqlite"
)

// SQLite returns the driver of a temporary database with River's tables, and what removes it.
func SQLite(ctx context.Context) (driver riverdriver.Driver[*sql.Tx], remove func() error, err error) {
	dir, err := os.MkdirTemp("", "river")
	if err != nil {
		return nil, nil, err
	}
	db, err := sql.Open("sqlite", filepath.Join(dir, "river.db")+"?_pragma=synchronous(off)&_pragma=busy_timeout(5000)")
	if err != nil {
		return nil, nil, errors.Join(err, os.Remove(dir))
	}
	db.SetMaxOpenConns(1) // as River's driver advises
	remove = func() error { return errors.Join(db.Close(), os.RemoveAll(dir)) }
	driver = riversqlite.New(db)
	if err := migrate(ctx, driver); err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	return driver, remove, nil
}
