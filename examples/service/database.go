package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

// A database is one SQLite file or PostgreSQL database, opened twice.
type database struct {
	store interface { // for turnkeep's tables
		store.Store
		Close() error
	}
	own *sql.DB // for the host's
}

func open(ctx context.Context, name string) (db database, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	switch scheme, _, isURL := strings.Cut(name, "://"); {
	case scheme == "postgres" && isURL, scheme == "postgresql" && isURL:
		if db.store, err = postgres.Open(ctx, name); err != nil {
			return db, err
		}
		db.own, err = openPostgres(name)
	case isURL, strings.Contains(name, "host="):
		return db, errors.New("-db wants the name of a SQLite file or a postgres:// URL")
	default:
		if db.store, err = sqlite.Open(ctx, name); err != nil {
			return db, err
		}
		db.own, err = sql.Open("sqlite", "file:"+url.PathEscape(name)+"?_pragma=busy_timeout(30000)&_pragma=secure_delete(on)")
	}
	if err != nil {
		return db, errors.Join(err, db.store.Close())
	}
	db.own.SetMaxOpenConns(4)
	db.own.SetMaxIdleConns(4)
	if _, err = db.own.ExecContext(ctx, createRecords); err != nil {
		// Of replicas that start together, PostgreSQL fails all but the first.
		_, err = db.own.ExecContext(ctx, createRecords)
	}
	if err != nil {
		return db, errors.Join(err, db.Close())
	}
	return db, nil
}

func openPostgres(url string) (*sql.DB, error) {
	cfg, err := pgxpool.ParseConfig(url) // which takes out the pool's settings
	if err != nil {
		return nil, err
	}
	cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // works through PgBouncer
	return stdlib.OpenDB(*cfg.ConnConfig), nil
}

func (db database) Close() error { return errors.Join(db.own.Close(), db.store.Close()) }
