package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/turnkeep/turnkeep/store"
)

//go:embed schema.sql
var firstFormat string

// migrations[i] takes a schema from format i to i+1 and records that in the
// format table. It must keep the release before it working: add columns and
// functions, and raise "oldest" only when it removes what older ones use.
var migrations = []string{firstFormat}

const planSettings = "SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off"

// expand fills in the placeholders that schema.sql describes.
func (s *Store) expand(sql string) string {
	return strings.NewReplacer("{schema}", pgx.Identifier{s.schema}.Sanitize(), "{plans}", planSettings).Replace(sql)
}

// migrate brings the schema up to this release's format. A schema that is
// current needs no right to create anything.
func (s *Store) migrate(ctx context.Context) error {
	// Read committed lets a replica that waited for the lock see what the first one did.
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		// A replica that freezes here must not keep the others from starting.
		if _, err := tx.Exec(ctx, s.expand(`SET LOCAL idle_in_transaction_session_timeout = '10s';
			SELECT pg_advisory_xact_lock(hashtextextended('turnkeep {schema}', 0))`)); err != nil {
			return err
		}
		var hasSchema, hasFormat bool
		if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
			EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'format')`,
			pgx.QueryExecModeExec, s.schema).Scan(&hasSchema, &hasFormat); err != nil {
			return err
		}
		var version, oldest int
		if hasFormat {
			if err := tx.QueryRow(ctx, s.expand("SELECT version, oldest FROM {schema}.format"), pgx.QueryExecModeExec).Scan(&version, &oldest); err != nil {
				return err
			}
		}
		if oldest > len(migrations) {
			return fmt.Errorf("%w: it has format %d, and this release has format %d", store.ErrFormat, version, len(migrations))
		}
		if version >= len(migrations) {
			return nil
		}
		script := strings.Join(migrations[version:], "\n")
		if !hasSchema {
			script = "CREATE SCHEMA {schema};\n" + script
		}
		_, err := tx.Exec(ctx, s.expand(script))
		return err
	})
}
