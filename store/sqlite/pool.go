package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	readers = 4

	// lockTimeout is how long a call waits for another process to let go of
	// the file.
	lockTimeout = 30 * time.Second

	// What every write needs: a sync at each commit, and zeros over deleted data.
	writeSettings = `PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;`

	// What connections of our own get besides. A long log spares the pages
	// that change often from being copied to the database as often.
	ownSettings = writeSettings + `
		PRAGMA fullfsync = ON;
		PRAGMA temp_store = MEMORY;
		PRAGMA cache_size = -16384;
		PRAGMA wal_autocheckpoint = 8192;
		PRAGMA journal_size_limit = 67108864`
)

var errClosed = errors.New("the store is closed")

// A pool hands out sessions: one that writes, so that this process's writers
// queue in order instead of polling for SQLite's lock, and a few that read.
type pool struct {
	db  *sql.DB
	own bool // sessions keep their connections; the host's are returned after each call

	writer, readers chan *session
	closed          chan struct{}
}

func newPool(db *sql.DB, own bool) *pool {
	return &pool{db: db, own: own, writer: sessions(1), readers: sessions(readers), closed: make(chan struct{})}
}

func sessions(n int) chan *session {
	idle := make(chan *session, n)
	for range n {
		idle <- &session{statements: map[string]*sql.Stmt{}}
	}
	return idle
}

// read runs f, perhaps more than once. It prefers the writer's session, because
// each commit empties the page cache of every other connection.
func (p *pool) read(ctx context.Context, f func(*session) error) error {
	select {
	case c := <-p.writer:
		defer func() { p.writer <- c }()
		return p.retry(ctx, c, f)
	default:
		return p.use(ctx, p.readers, f)
	}
}

// write runs f in a durable transaction, again if that had to be rolled back.
func (p *pool) write(ctx context.Context, f func(*session) error) error {
	return p.use(ctx, p.writer, func(c *session) error {
		if p.own {
			return c.transact(f)
		}
		var synchronous, secureDelete int
		if err := errors.Join(c.row(`PRAGMA synchronous`, nil, &synchronous), c.row(`PRAGMA secure_delete`, nil, &secureDelete)); err != nil {
			return err
		}
		defer func() {
			restore := fmt.Sprintf(`PRAGMA synchronous = %d; PRAGMA secure_delete = %s`, synchronous, [...]string{"OFF", "ON", "FAST"}[secureDelete])
			if c.conn != nil && c.exec(restore) != nil {
				c.discard()
			}
		}()
		if err := c.exec(writeSettings); err != nil {
			return err
		}
		return c.transact(f)
	})
}

func (p *pool) use(ctx context.Context, idle chan *session, f func(*session) error) error {
	select {
	case c := <-idle:
		defer func() { idle <- c }()
		return p.retry(ctx, c, f)
	case <-ctx.Done():
		return ctx.Err()
	case <-p.closed:
		return errClosed
	}
}

// retry runs f until it finds the file unlocked. SQLite's own busy handler
// would back off to 100 ms, which starves a process that shares the file with
// a busy one, and is not called for every kind of lock.
func (p *pool) retry(ctx context.Context, c *session, f func(*session) error) error {
	for began := time.Now(); ; {
		err := p.attempt(ctx, c, f)
		if codeOf(err) != sqlite3.SQLITE_BUSY && !errors.Is(err, errLogInUse) {
			return err
		}
		if time.Since(began) > lockTimeout {
			return fmt.Errorf("another connection has held the file for %v: %w", lockTimeout, err)
		}
		time.Sleep(rand.N(2 * time.Millisecond))
	}
}

// codeOf returns the primary result code of an error from SQLite, or zero.
func codeOf(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

func (p *pool) attempt(ctx context.Context, c *session, f func(*session) error) (err error) {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-p.closed:
		return errClosed
	default:
	}
	if c.conn == nil {
		if c.conn, err = p.db.Conn(ctx); err != nil {
			return err
		}
		if !p.own {
			defer c.release() //nolint:errcheck // the call's outcome does not depend on it
		} else if err := c.exec(ownSettings); err != nil {
			return errors.Join(err, c.release())
		}
	}
	return f(c)
}

func (p *pool) close() (err error) {
	close(p.closed)
	for range readers {
		err = errors.Join(err, (<-p.readers).release())
	}
	err = errors.Join(err, (<-p.writer).release())
	if p.own {
		err = errors.Join(err, p.db.Close())
	}
	return err
}
