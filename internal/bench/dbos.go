package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"
)

// dbosSystem uses DBOS's own Debouncer. That keeps only the latest input, so
// messages go to the inbox first, in a transaction of their own.
type dbosSystem struct {
	pool      *pgxpool.Pool
	ctx       dbos.Context
	debouncer *dbos.Debouncer[bool, string]
	window    time.Duration
	ledger    *ledger
}

func startDBOS(ctx context.Context, url string, window time.Duration, l *ledger) (system, error) {
	// With no key configured, only this variable makes DBOS call its vendor.
	if err := os.Unsetenv("DBOS__CLOUD"); err != nil {
		return nil, err
	}
	pool, err := openInbox(ctx, url)
	if err != nil {
		return nil, err
	}
	quiet := slog.New(slog.DiscardHandler) // it logs as errors the races that it then retries
	d := &dbosSystem{pool: pool, window: window, ledger: l}
	if d.ctx, err = dbos.NewContext(ctx, dbos.Config{AppName: "bench", ApplicationVersion: "1", SystemDBPool: pool, Logger: quiet}); err != nil {
		pool.Close()
		return nil, err
	}
	if err := d.launch(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *dbosSystem) launch() (err error) {
	dbos.RegisterWorkflow(d.ctx, d.turn)
	if _, err := dbos.RegisterQueue(d.ctx, "turns", dbos.WithQueueBasePollingInterval(20*time.Millisecond)); err != nil {
		return err
	}
	if d.debouncer, err = dbos.NewDebouncer(d.ctx, d.turn, dbos.WithDebouncerQueue("turns")); err != nil {
		return err
	}
	return dbos.Launch(d.ctx)
}

func (d *dbosSystem) Receive(ctx context.Context, conversation, id, text string) error {
	if _, err := accept(ctx, d.pool, conversation, id, text, d.window); err != nil {
		return err
	}
	_, err := d.debouncer.Debounce(d.ctx, conversation, d.window, conversation)
	return err
}

// turn needs no checkpointed step, because the inbox makes it idempotent.
func (d *dbosSystem) turn(ctx dbos.Context, conversation string) (bool, error) {
	for {
		b, err := pending(ctx, d.pool, conversation)
		switch {
		case err != nil || len(b.ids) == 0 || b.wait > 5*time.Millisecond: // a later workflow has it
			return false, err
		case b.wait > 0: // DBOS rounds its delay to milliseconds
			time.Sleep(b.wait)
		default:
			if more, err := b.answer(ctx, d.pool, d.ledger); err != nil || !more {
				return true, err
			}
		}
	}
}

// Settle has nothing to wait for: the ledger hears of a turn after its commit.
func (*dbosSystem) Settle() error { return nil }

func (d *dbosSystem) Close() error {
	defer d.pool.Close()
	return dbos.Shutdown(d.ctx, 30*time.Second)
}
