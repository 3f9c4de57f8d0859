package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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
	var steps []step
	for i, size := 0, 0; i < len(txs); i++ {
		for j := range txs[i] {
			op := &txs[i][j]
			steps = append(steps, step{op, int32(i)})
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
	tx int32
}

// apply commits whole transactions in one statement, and clears committed for
// those that conflict.
func (s *Store) apply(ctx context.Context, steps []step, committed []bool) error {
	args := s.arguments(steps)
	var (
		failed []int32
		now    int64
	)
	if err := retry(ctx, func() error { return s.pool.QueryRow(ctx, s.sql.commit, args...).Scan(&failed, &now) }); err != nil {
		return err
	}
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

// arguments sorts steps and lays them out as the schema's commit function takes them.
func (s *Store) arguments(steps []step) []any {
	slices.SortFunc(steps, func(a, b step) int {
		switch aNew, bNew := a.Version == store.Absent, b.Version == store.Absent; {
		case aNew == bNew:
			return cmp.Compare(a.Key, b.Key)
		case aNew:
			return 1
		}
		return -1
	})
	var (
		n                     = len(steps)
		held                  int32
		txs, kinds            = make([]int32, n), make([]int32, n)
		guards, leases, dues  = make([]int64, n), make([]int64, n), make([]int64, n)
		keys, tenants, values = make([][]byte, n), make([][]byte, n), make([][]byte, n)
		queues                = make([]string, n)
	)
	for i, st := range steps {
		txs[i], kinds[i], keys[i], guards[i] = st.tx, int32(st.Kind), []byte(st.Key), int64(st.Version)
		if st.Version != store.Absent {
			held++
		}
		if st.Kind != store.Put {
			continue
		}
		values[i], leases[i] = st.Value, int64(st.Lease)
		if st.Due.Queue != "" {
			queues[i], tenants[i], dues[i] = st.Due.Queue, []byte(st.Due.Tenant), st.Due.At.UnixMicro()
		}
	}
	return []any{s.mode, held, txs, kinds, keys, guards, leases, dues, queues, tenants, values}
}
