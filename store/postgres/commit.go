package postgres

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/turnkeep/turnkeep/store"
)

// A commit is split into statements of about this size, far below the 1 GB that
// the protocol allows.
const (
	statementTxs   = 1000
	statementBytes = 2 * store.MaxTxBytes
)

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if err := cmp.Or(ctx.Err(), store.Validate(txs)); err != nil {
		return nil, err
	}
	committed := slices.Repeat([]bool{true}, len(txs))
	steps := make([]step, 0, 3*len(txs))
	for i, size := 0, 0; i < len(txs); i++ {
		for j := range txs[i] {
			op := &txs[i][j]
			if op.Kind != store.Put {
				op = &store.Op{Kind: op.Kind, Record: store.Record{Key: op.Key, Version: op.Version}}
			}
			steps = append(steps, step{op, i})
			size += len(op.Key) + len(op.Value)
		}
		full := (i+1)%statementTxs == 0 || size >= statementBytes
		if len(steps) > 0 && (full || i == len(txs)-1) {
			if err := s.apply(ctx, steps, committed); err != nil {
				return nil, fmt.Errorf("postgres: commit: %w", err)
			}
			steps, size = steps[:0], 0
		}
	}
	return committed, nil
}

// A step is an operation and the number of its transaction.
type step struct {
	*store.Op
	tx int
}

// apply commits whole transactions in one statement, and clears committed for
// those that conflict.
func (s *Store) apply(ctx context.Context, steps []step, committed []bool) error {
	c := spareColumns.Get().(*columns)
	defer spareColumns.Put(c)
	var answer []int64
	err := s.call(ctx, s.sql.commit, c.parameters(steps), func(rows *pgconn.ResultReader) {
		if rows.NextRow() {
			answer = bigintsOf(rows.Values()[0])
		}
	})
	if err != nil {
		return err
	}
	now, failed := answer[0], answer[1:]
	for _, tx := range failed {
		committed[tx] = false
	}

	earliest := map[string]int64{}
	for _, st := range steps {
		if st.Kind == store.Put && st.Due.Queue != "" && committed[st.tx] {
			at := st.Due.At.UnixMicro()
			if least, ok := earliest[st.Due.Queue]; !ok || at < least {
				earliest[st.Due.Queue] = at
			}
		}
	}
	for queue, at := range earliest {
		s.floor(queue).lower(at)
		if at < s.now(now)+hintHorizon.Microseconds() {
			s.announcer.add(queue)
		}
	}
	return nil
}

// columns are steps as the schema's commit function takes them.
type columns struct{ txs, kinds, keys, guards, leases, dues, queues, tenants, values array }

var spareColumns = sync.Pool{New: func() any { return new(columns) }}

// parameters sorts steps and lays them out in c.
func (c *columns) parameters(steps []step) [][]byte {
	slices.SortFunc(steps, func(a, b step) int {
		switch aNew, bNew := a.Version == store.Absent, b.Version == store.Absent; {
		case aNew == bNew:
			return cmp.Compare(a.Key, b.Key)
		case aNew:
			return 1
		}
		return -1
	})
	n, held, keyBytes, valueBytes := len(steps), uint32(0), 0, 0
	for _, st := range steps {
		keyBytes, valueBytes = keyBytes+len(st.Key), valueBytes+len(st.Value)
		if st.Version != store.Absent {
			held++
		}
	}
	for _, a := range [...]*array{&c.txs, &c.kinds, &c.guards, &c.leases, &c.dues} {
		a.start(pgtype.Int8OID, n, 8*n)
	}
	c.keys.start(pgtype.ByteaOID, n, keyBytes)
	c.values.start(pgtype.ByteaOID, n, valueBytes)
	c.queues.start(pgtype.TextOID, n, 8*n)
	c.tenants.start(pgtype.ByteaOID, n, 8*n)
	for _, st := range steps {
		c.txs.addBigint(int64(st.tx))
		c.kinds.addBigint(int64(st.Kind))
		addBytes(&c.keys, st.Key)
		c.guards.addBigint(int64(st.Version))
		c.leases.addBigint(int64(st.Lease))
		c.dues.addBigint(st.Due.At.UnixMicro())
		addBytes(&c.queues, st.Due.Queue)
		addBytes(&c.tenants, st.Due.Tenant)
		addBytes(&c.values, st.Value)
	}
	return [][]byte{binary.BigEndian.AppendUint32(nil, held), c.txs, c.kinds, c.keys, c.guards, c.leases, c.dues, c.queues, c.tenants, c.values}
}
