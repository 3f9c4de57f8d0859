package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// The peers run jobs, so they need tables for the rest of the work: a durable,
// deduplicated message, a window per conversation, and a record of each turn.
// As in turnkeep, a message is written once and never updated.
const inboxSchema = `
CREATE TABLE conversations (id text PRIMARY KEY, received int NOT NULL, handled int NOT NULL, deadline timestamptz NOT NULL);
CREATE TABLE messages (conversation text, seq int, id text NOT NULL, body text NOT NULL, at timestamptz NOT NULL,
	PRIMARY KEY (conversation, seq), UNIQUE (conversation, id));
CREATE TABLE turns (conversation text, first int, last int NOT NULL, at timestamptz NOT NULL, PRIMARY KEY (conversation, first));
CREATE TABLE watches (id text PRIMARY KEY, conversation text NOT NULL, note text NOT NULL, state text NOT NULL)`

const peerConns = 32

func openInbox(ctx context.Context, url string) (*pgxpool.Pool, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	cfg.MaxConns = peerConns
	// The tables start empty, and plans made then must suit them when full.
	cfg.ConnConfig.RuntimeParams["enable_seqscan"] = "off"
	cfg.ConnConfig.RuntimeParams["jit"] = "off"
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, inboxSchema); err != nil {
		pool.Close()
		return nil, err
	}
	return pool, nil
}

// A querier is a pool or a transaction.
type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// accept stores a message and restarts its window. It reports whether no other
// message was pending. A redelivery would fail on the unique id.
func accept(ctx context.Context, db querier, conversation, id, text string, window time.Duration) (first bool, err error) {
	err = db.QueryRow(ctx, `
		WITH c AS (
			INSERT INTO conversations AS c VALUES ($1, 1, 0, clock_timestamp() + $4)
			ON CONFLICT (id) DO UPDATE SET received = c.received + 1, deadline = clock_timestamp() + $4
			RETURNING received, handled
		), m AS (INSERT INTO messages SELECT $1, received, $2, $3, now() FROM c)
		SELECT received = handled + 1 FROM c`, conversation, id, text, window).Scan(&first)
	return first, err
}

// A backlog is a conversation's pending messages.
type backlog struct {
	conversation string
	first, last  int
	ids, texts   []string
	wait         time.Duration // until the window ends
	read         time.Time
}

func pending(ctx context.Context, db querier, conversation string) (backlog, error) {
	b := backlog{conversation: conversation}
	err := db.QueryRow(ctx, `
		SELECT handled + 1, received, ids, texts, deadline - clock_timestamp() FROM conversations c,
		LATERAL (SELECT array_agg(id) ids, array_agg(body) texts FROM messages WHERE conversation = c.id AND seq > handled) m
		WHERE c.id = $1`, conversation).Scan(&b.first, &b.last, &b.ids, &b.texts, &b.wait)
	b.read = time.Now()
	return b, err
}

// answer records the turn that handled the backlog, unless another has, and
// reports whether more is pending.
func (b backlog) answer(ctx context.Context, db querier, l *ledger) (more bool, err error) {
	err = db.QueryRow(ctx, `
		WITH c AS (UPDATE conversations SET handled = $3 WHERE id = $1 AND handled = $2 - 1 RETURNING received),
		t AS (INSERT INTO turns SELECT $1, $2, $3, now() FROM c)
		SELECT received > $3 FROM c`, b.conversation, b.first, b.last).Scan(&more)
	if errors.Is(err, pgx.ErrNoRows) {
		return true, nil
	}
	if err == nil {
		l.handled(b.read, b.ids...)
	}
	return more, err
}
