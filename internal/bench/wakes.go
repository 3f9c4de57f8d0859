package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
)

// A waker arms a watch in each of the ledger's conversations, whose names are 0
// to n-1, and lets them all fall due while it is not running. It then has
// timed run it, from its start until the last turn is durably done.
type waker func(ctx context.Context, address string, l *ledger, timed stopwatch) error

type stopwatch func(work func() error) error

const note = "Ask whether the parcel has arrived"

func wakesOnPostgres(ctx context.Context, l *lab) (result, error) {
	return l.wakes(ctx, wakeOurs(openPostgres), wakeRiver, func() (string, error) {
		u, err := l.fresh(ctx)
		return fmt.Sprint(u), err
	})
}

func wakesOnSQLite(ctx context.Context, l *lab) (result, error) {
	// The cluster's directory is on the same disk, and is removed with it.
	return l.wakes(ctx, wakeOurs(openSQLite), wakeRiverOnSQLite, func() (string, error) {
		f, err := os.CreateTemp(l.cluster.Dir, "*.db")
		if err != nil {
			return "", err
		}
		return f.Name(), f.Close()
	})
}

func (l *lab) wakes(ctx context.Context, ours, peer waker, fresh func() (string, error)) (result, error) {
	n := pick(l.options, 20_000, 10_000)
	on := func(wake waker) func() (float64, error) {
		return func() (float64, error) {
			address, err := fresh()
			if err != nil {
				return 0, err
			}
			var took time.Duration
			ledger := newLedger(n)
			err = wake(ctx, address, ledger, func(work func() error) error {
				cost := l.meter()
				began := time.Now()
				err := work()
				took = time.Since(began)
				log.Printf("    finished in %.2f s; %s", took.Seconds(), cost(n))
				return err
			})
			if err != nil {
				return 0, err
			}
			return float64(n) / took.Seconds(), ledger.audit()
		}
	}
	return l.compare(higher, contender{"ours", on(ours)}, contender{"river", on(peer)})
}

// A wakeJob fires a watch and runs the turn, which spares River a second job.
type wakeJob struct{ Watch string }

func (wakeJob) Kind() string { return "wake" }

// raceWakeJobs enqueues a job for each watch, and times the client on them.
func raceWakeJobs[Tx any](ctx context.Context, client *river.Client[Tx], l *ledger, timed stopwatch) error {
	jobs := make([]river.InsertManyParams, len(l.turns))
	for n := range jobs {
		jobs[n].Args = wakeJob{strconv.Itoa(n)}
	}
	for chunk := range slices.Chunk(jobs, 1000) {
		if _, err := client.InsertMany(ctx, chunk); err != nil {
			return err
		}
	}
	err := timed(func() error {
		if err := client.Start(ctx); err != nil {
			return err
		}
		return l.wait(ctx)
	})
	return errors.Join(err, client.Stop(context.Background()))
}

func wakeRiver(ctx context.Context, url string, l *ledger, timed stopwatch) error {
	pool, err := openInbox(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, "INSERT INTO watches SELECT n, n, $2, 'armed' FROM generate_series(0, $1::int - 1) n", len(l.turns), note); err != nil {
		return err
	}
	client, err := newRiver(ctx, riverpgxv5.New(pool), func(ctx context.Context, job *river.Job[wakeJob]) error {
		if _, err := pool.Exec(ctx, `
			WITH w AS (UPDATE watches SET state = 'fired' WHERE id = $1 AND state = 'armed' RETURNING conversation, note),
			c AS (
				INSERT INTO conversations AS c SELECT conversation, 1, 0, now() FROM w
				ON CONFLICT (id) DO UPDATE SET received = c.received + 1, deadline = now() RETURNING received
			)
			INSERT INTO messages SELECT conversation, received, $1, note, now() FROM w, c`, job.Args.Watch); err != nil {
			return err
		}
		return riverTurns(ctx, pool, job.Args.Watch, l)
	})
	if err != nil {
		return err
	}
	return raceWakeJobs(ctx, client, l, timed)
}

// wakeRiverOnSQLite does the same as wakeRiver, with the SQLite driver and
// settings that turnkeep uses and the one connection that River recommends.
func wakeRiverOnSQLite(ctx context.Context, path string, l *ledger, timed stopwatch) error {
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-16384)&_pragma=wal_autocheckpoint(8192)")
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, inboxSchema+`;
		WITH RECURSIVE ns(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ns WHERE n + 1 < ?1)
		INSERT INTO watches SELECT n, n, ?2, 'armed' FROM ns`, len(l.turns), note); err != nil {
		return err
	}
	var steps [6]*sql.Stmt
	for i, text := range [...]string{
		"UPDATE watches SET state = 'fired' WHERE id = ?1 AND state = 'armed'",
		"INSERT INTO conversations VALUES (?1, 1, 0, unixepoch()) ON CONFLICT (id) DO UPDATE SET received = received + 1",
		"INSERT INTO messages SELECT c.id, received, w.id, note, unixepoch() FROM watches w JOIN conversations c ON c.id = conversation WHERE w.id = ?1",
		"SELECT m.id, body FROM conversations c JOIN messages m ON conversation = c.id AND seq > handled WHERE c.id = ?1",
		"INSERT INTO turns SELECT id, handled + 1, received, unixepoch() FROM conversations WHERE id = ?1",
		"UPDATE conversations SET handled = received WHERE id = ?1",
	} {
		if steps[i], err = db.PrepareContext(ctx, text); err != nil {
			return err
		}
	}
	fire, read, finish := steps[:3], steps[3], steps[4:]
	client, err := newRiver(ctx, riversqlite.New(db), func(ctx context.Context, job *river.Job[wakeJob]) error {
		if err := transact(ctx, db, fire, job.Args.Watch); err != nil {
			return err
		}
		var id, body string
		if err := read.QueryRowContext(ctx, job.Args.Watch).Scan(&id, &body); err != nil {
			return err
		}
		if err := transact(ctx, db, finish, job.Args.Watch); err != nil {
			return err
		}
		l.handled(time.Now(), id)
		return nil
	})
	if err != nil {
		return err
	}
	return raceWakeJobs(ctx, client, l, timed)
}

func transact(ctx context.Context, db *sql.DB, steps []*sql.Stmt, id string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, step := range steps {
		if _, err := tx.StmtContext(ctx, step).ExecContext(ctx, id); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}
