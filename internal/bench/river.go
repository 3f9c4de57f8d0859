package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

var peerLog = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

// newRiver migrates a database and returns a client, tuned for short jobs, that
// has not been started.
func newRiver[Tx any, Args river.JobArgs](ctx context.Context, driver riverdriver.Driver[Tx], work func(context.Context, *river.Job[Args]) error) (*river.Client[Tx], error) {
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: peerLog})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(work))
	return river.NewClient(driver, &river.Config{
		FetchCooldown:     2 * time.Millisecond,
		FetchPollInterval: 20 * time.Millisecond,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
		Workers:           workers,
		Logger:            peerLog,
	})
}

// A turnJob owns a conversation from its first pending message until none is left.
type turnJob struct{ Conversation, Message string }

func (turnJob) Kind() string { return "turn" }

type riverSystem struct {
	pool   *pgxpool.Pool
	client *river.Client[pgx.Tx]
	window time.Duration
}

func startRiver(ctx context.Context, url string, window time.Duration, l *ledger) (system, error) {
	pool, err := openInbox(ctx, url)
	if err != nil {
		return nil, err
	}
	client, err := newRiver(ctx, riverpgxv5.New(pool), func(ctx context.Context, job *river.Job[turnJob]) error {
		return riverTurns(ctx, pool, job.Args.Conversation, l)
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &riverSystem{pool, client, window}, nil
}

func (r *riverSystem) Receive(ctx context.Context, conversation, id, text string) error {
	return pgx.BeginFunc(ctx, r.pool, func(tx pgx.Tx) error {
		first, err := accept(ctx, tx, conversation, id, text, r.window)
		if first && err == nil {
			_, err = r.client.InsertTx(ctx, tx, turnJob{conversation, id}, &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}})
		}
		return err
	})
}

// riverTurns waits out the window by snoozing, and by sleeping when little is
// left. A job inserted with ScheduledAt would wait for a 5 s tick.
func riverTurns(ctx context.Context, pool *pgxpool.Pool, conversation string, l *ledger) error {
	for {
		b, err := pending(ctx, pool, conversation)
		switch {
		case err != nil || len(b.ids) == 0:
			return err
		case b.wait >= 250*time.Millisecond:
			return river.JobSnooze(b.wait)
		case b.wait > 0:
			time.Sleep(b.wait)
		default:
			if more, err := b.answer(ctx, pool, l); err != nil || !more {
				return err
			}
		}
	}
}

// Settle has nothing to wait for: the ledger hears of a turn after its commit.
func (*riverSystem) Settle() error { return nil }

func (r *riverSystem) Close() error {
	defer r.pool.Close()
	return r.client.Stop(context.Background())
}
