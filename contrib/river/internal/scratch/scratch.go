// Package scratch makes throwaway River databases for the tests, the example and the trials.
package scratch

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// Postgres returns connections to a new schema with River's tables, and what
// removes it. The rest of the database is left alone.
func Postgres(ctx context.Context, url string) (db *pgxpool.Pool, remove func() error, err error) {
	schema := "scratch_" + strings.ToLower(rand.Text()[:12])
	if db, err = Connect(ctx, url, schema); err != nil {
		return nil, nil, err
	}
	if _, err := db.Exec(ctx, "CREATE SCHEMA "+schema); err != nil {
		db.Close()
		return nil, nil, err
	}
	remove = func() error {
		defer db.Close()
		_, err := db.Exec(context.WithoutCancel(ctx), "DROP SCHEMA "+schema+" CASCADE")
		return err
	}
	if err := migrate(ctx, riverpgxv5.New(db)); err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	return db, remove, nil
}

// Connect returns connections whose search path is schema.
func Connect(ctx context.Context, url, schema string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.RuntimeParams["search_path"] = schema
	return pgxpool.NewWithConfig(ctx, config)
}

// Schema returns the schema of connections from [Postgres].
func Schema(db *pgxpool.Pool) string { return db.Config().ConnConfig.RuntimeParams["search_path"] }

func migrate[Tx any](ctx context.Context, driver riverdriver.Driver[Tx]) error {
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}
