package postgres_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/pgtest"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
)

// A meter is a store on one connection, whose work is counted in pages read.
type meter struct {
	*postgres.Store
	t     *testing.T
	pool  *pgxpool.Pool
	clock *clock.Manual
	table string
}

func newMeter(t *testing.T, url, schema string) *meter {
	cfg, err := pgxpool.ParseConfig(url)
	must(t, err)
	cfg.MaxConns = 1
	m := &meter{t: t, clock: clock.NewManual(start), table: schema + ".records"}
	m.Store, m.pool = borrow(t, postgres.Options{Schema: schema, Clock: m.clock}, func(c *pgxpool.Config) { *c = *cfg })
	exec(t, m.pool, "ALTER TABLE %s SET (autovacuum_enabled = off)", m.table)
	return m
}

func (m *meter) number(sql string) (n int) {
	must(m.t, m.pool.QueryRow(m.t.Context(), sql, pgx.QueryExecModeExec).Scan(&n))
	return n
}

func (m *meter) pages(work func()) int {
	if m.number("SELECT current_setting('server_version_num')::int") < 150000 {
		m.t.Skip("counting pages needs PostgreSQL 15")
	}
	total := func() int {
		exec(m.t, m.pool, "SELECT pg_stat_force_next_flush()")
		return m.number("SELECT heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read FROM pg_statio_user_tables WHERE relid = '" + m.table + "'::regclass")
	}
	before := total()
	work()
	return total() - before
}

// everything makes each kind of call, on two records.
func (m *meter) everything() {
	t, never := m.t, time.Time{}
	commit(t, m, put("a", store.Absent, start), put("b", store.Absent, never), store.Op{Record: store.Record{Key: "c"}})
	_, err := m.Commit(t.Context(), []store.Tx{{put("a", store.Absent, never), put("c", store.Absent, never)}})
	must(t, err)
	commit(t, m, put("a", claim(t, m, 10).Records[0].Version, start))
	for _, reverse := range []bool{false, true} {
		_, err := m.Scan(t.Context(), store.Range{Start: "a", End: "z", Limit: 2, Reverse: reverse})
		must(t, err)
	}
	records, _, err := m.Get(t.Context(), []store.Key{"a", "b"})
	must(t, err)
	commit(t, m, store.Op{Kind: store.Delete, Record: records[0]}, store.Op{Kind: store.Delete, Record: records[1]})
}

func TestPlansMadeOnASmallTableSuitALargeOne(t *testing.T) {
	for name, prepare := range map[string]string{
		"never analysed": "-- %s",
		"analysed empty": "VACUUM ANALYZE %s",
		"analysed small": "INSERT INTO %[1]s VALUES (1, 0, 0, 'x', 'other'); ANALYZE %[1]s",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMeter(t, pgtest.URL(t), pgtest.Schema(t))
			exec(t, m.pool, prepare, m.table)
			for range 10 {
				m.everything()
			}
			exec(t, m.pool, `INSERT INTO %s SELECT 1, 0, 4e15::bigint + i, ('k' || lpad(i::text, 100))::bytea, 'q', '', ''
				FROM generate_series(1, 50000) i`, m.table)
			if got := m.pages(m.everything); got == 0 || got > 200 {
				t.Errorf("read %d pages of a table of over 1,000, want 1 to 200", got)
			}
		})
	}
}

func TestClaimsOfABusyQueueSkipItsDeadEntries(t *testing.T) {
	m := newMeter(t, pgtest.URL(t), pgtest.Schema(t))
	exec(t, m.pool, `INSERT INTO %[1]s SELECT 1, 0, i, i::text::bytea, 'q', '', '' FROM generate_series(1, 50000) i;
		DELETE FROM %[1]s WHERE due > 200`, m.table)
	claim(t, m, 200)
	m.clock.Advance(time.Second)
	claim(t, m, 1)
	if got := m.pages(func() { claim(t, m, 1) }); got > 20 {
		t.Errorf("read %d pages to find that nothing is due, want at most 20", got)
	}

	commit(t, m, put("ours", store.Absent, start.Add(-time.Hour)))
	if got := claim(t, m, 1); len(got.Records) != 1 {
		t.Error("a record that this process backdated was not claimed at once")
	}
	exec(t, m.pool, "INSERT INTO %s VALUES (1, 0, 7, 'theirs', 'q')", m.table)
	m.clock.Advance(time.Second)
	if got := claim(t, m, 1); len(got.Records) != 1 {
		t.Error("a record that another process backdated was not claimed after a second")
	}
}

func TestClaimsOfABusyQueueSkipTheLeasesThatWereGivenUp(t *testing.T) {
	m := newMeter(t, pgtest.URL(t), pgtest.Schema(t))
	exec(t, m.pool, `INSERT INTO %[1]s SELECT 1, 0, CASE WHEN i <= 202 THEN %[2]d ELSE %[3]d + i END, i::text::bytea, 'q', '', ''
		FROM generate_series(1, 50000) i`, m.table, start.UnixMicro(), start.Add(2*time.Second).UnixMicro())
	exec(t, m.pool, "DELETE FROM %s WHERE due > %d", m.table, start.UnixMicro())
	leased := claim(t, m, 200).Records[0].Due.At
	claim(t, m, 1)
	if got := m.pages(func() { claim(t, m, 1) }); got > 50 {
		t.Errorf("read %d pages to lease one record, want at most 50", got)
	}
	if got := claim(t, m, 1).Next; !got.Equal(leased) {
		t.Errorf("a claim that found nothing names %v as next, want %v", got, leased)
	}
}

// Vacuum runs by hand here, on a server where no other test's snapshot holds it back.
func TestChurnDoesNotGrowTheTable(t *testing.T) {
	m := newMeter(t, pgtest.Private(t).URL, "churn")
	var ops []store.Op
	for i := range 500 {
		ops = append(ops, put(fmt.Sprint("conversation", i), store.Absent, start))
	}
	commit(t, m, ops...)
	churn := func() (bytes int) {
		for round := range 20 {
			ops = ops[:0]
			for _, r := range claim(t, m, 500).Records {
				ops = append(ops, put(string(r.Key), r.Version, m.clock.Now().Add(time.Second)))
			}
			commit(t, m, ops...)
			m.clock.Advance(time.Second)
			if round%2 == 0 {
				exec(t, m.pool, "VACUUM %s", m.table)
			}
		}
		return m.number("SELECT pg_total_relation_size('" + m.table + "')")
	}
	if warm, later := churn(), churn(); len(ops) != 500 || later > warm*11/10 {
		t.Errorf("rewriting %d records grew the table from %d to %d bytes", len(ops), warm, later)
	}
}

// BenchmarkIntake is the store's part in accepting messages: a read, then a
// commit that rewrites each conversation and adds two small records.
func BenchmarkIntake(b *testing.B) {
	cluster := pgtest.Private(b, "fsync=on")
	for _, group := range []int{1, 32, 256} {
		b.Run(fmt.Sprint("group=", group), func(b *testing.B) {
			s := open(b, cluster.URL, postgres.Options{Schema: fmt.Sprint("s", group)})
			messages := 0
			for b.Loop() {
				var keys []store.Key
				for i := range group {
					conversation := fmt.Sprint(messages/group/5*group+i, "/")
					keys = append(keys, store.Key(conversation), store.Key(fmt.Sprint(conversation, messages+i)))
				}
				records, now, err := s.Get(b.Context(), keys)
				must(b, err)
				txs := make([]store.Tx, group)
				for i := range txs {
					conversation, id := records[2*i], keys[2*i+1]
					txs[i] = store.Tx{
						put(string(conversation.Key), conversation.Version, now.Add(3*time.Second)),
						{Kind: store.Put, Record: store.Record{Key: id, Value: make([]byte, 8)}},
						{Kind: store.Put, Record: store.Record{Key: id + "m", Value: make([]byte, 80)}},
					}
				}
				committed, err := s.Commit(b.Context(), txs)
				must(b, err)
				if slices.Contains(committed, false) {
					b.Fatal("a commit conflicted")
				}
				messages += group
			}
			b.ReportMetric(float64(messages)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
