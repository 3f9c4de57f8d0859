package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const reconnectDelay = 500 * time.Millisecond

// listeners are the calls of Listen under way. They share one connection, which
// whichever of them holds the turn keeps.
type listeners struct {
	connect func(context.Context) (*pgx.Conn, error)
	turn    chan struct{} // nil if there is no way to listen
	funcs   sync.Map      // set of *func(queue string)
}

func (l *listeners) init(pool *pgxpool.Pool, pooled bool, url string) error {
	switch {
	case url != "":
		cfg, err := pgxpool.ParseConfig(url)
		if err != nil {
			return err
		}
		l.connect = func(ctx context.Context) (*pgx.Conn, error) { return pgx.ConnectConfig(ctx, cfg.ConnConfig) }
	case pooled:
		// The session that listened would go on to serve other clients.
		return nil
	default:
		// Going through the pool runs the host's hooks, such as one that fetches a password.
		l.connect = func(ctx context.Context) (*pgx.Conn, error) {
			conn, err := pool.Acquire(ctx)
			if err != nil {
				return nil, err
			}
			return conn.Hijack(), nil
		}
	}
	l.turn = make(chan struct{}, 1)
	return nil
}

// Listen implements [store.Notifier]. It uses one connection beyond the pool's
// size, replaces it when it fails, and returns only the context's error.
func (s *Store) Listen(ctx context.Context, due func(queue string)) error {
	l := &s.listeners
	l.funcs.Store(&due, nil)
	defer l.funcs.Delete(&due)
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		l.relay(ctx, s.schema)
		select {
		case <-time.After(reconnectDelay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// relay passes hints on for as long as one connection lasts. Why it ended is of
// no use: if the server is down, the workers' polls report that.
func (l *listeners) relay(ctx context.Context, channel string) {
	conn, err := l.connect(ctx)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
		return
	}
	for {
		n, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		// n is nil if the host's pool takes notifications for itself.
		if n != nil && n.Channel == channel {
			for due := range l.funcs.Range {
				(*due.(*func(string)))(n.Payload)
			}
		}
	}
}
