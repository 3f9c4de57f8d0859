package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/store"
)

const (
	expireQueue = "expire"
	eraseQueue  = "erase"
)

// ErasureHandover is how long an erasure is left to its caller before a worker
// takes it up too.
const ErasureHandover = 15 * time.Second

// ErrErasing refuses work on a tenant or a conversation while it is erased.
var ErrErasing = fmt.Errorf("%w: the conversation or its tenant is being erased", agent.ErrConflict)

// Every transition reads its tenant's tombstone but is not guarded by it, which
// would make all of a tenant's commits contend. One that slips past is either
// caught by the erasure's next pass or comes wholly after the last.
func tombstoneKey(tenant string) store.Key { return Key(tenant, "erasing") }

func expire(_ context.Context, j *Job) error {
	return j.Finish(func(tx *Tx) error {
		tx.Delete(j.Key)
		return nil
	})
}

// EraseTenant fences all of a tenant's work and removes its records. Once
// begun, a worker finishes it if the caller does not.
func (db *DB) EraseTenant(ctx context.Context, tenant string) error {
	key := tombstoneKey(tenant)
	err := db.Do(ctx, On{Tenant: tenant, Keys: []store.Key{key}, erasing: true}, func(tx *Tx) error {
		tx.Put(key, struct{}{})
		tx.Schedule(key, eraseQueue, tx.Now.Add(ErasureHandover))
		return nil
	})
	if err != nil {
		return err
	}
	return db.finishErasure(ctx, tenant)
}

func (db *DB) resumeErasure(ctx context.Context, j *Job) error {
	return db.finishErasure(ctx, j.Tenant())
}

func (db *DB) finishErasure(ctx context.Context, tenant string) error {
	key := tombstoneKey(tenant)
	if err := db.Purge(ctx, key, Key(tenant)); err != nil {
		return err
	}
	return db.Do(ctx, On{Tenant: tenant, Keys: []store.Key{key}, erasing: true}, func(tx *Tx) error {
		tx.Delete(key)
		return nil
	})
}

// Purge deletes the records under the prefixes, in batches, until a pass finds
// none. If marker is not empty it spares that record, and deletes only while it
// exists, so that a slow eraser cannot take what came after a quick one.
func (db *DB) Purge(ctx context.Context, marker store.Key, prefixes ...store.Key) error {
	for found := true; found; {
		found = false
		for _, prefix := range prefixes {
			err := db.Each(ctx, Under(prefix, 0), func(records []store.Record) (bool, error) {
				some, err := db.DeleteAll(ctx, marker, records)
				found = found || some
				return some, err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// DeleteAll deletes those of the records that have not changed since they were
// read, and reports whether there were any to try. marker is as for [DB.Purge].
// Without one, the guard of ctx must pass; see [DB.WithGuard].
func (db *DB) DeleteAll(ctx context.Context, marker store.Key, records []store.Record) (bool, error) {
	if marker != "" {
		got, _, err := db.Get(ctx, []store.Key{marker})
		if err != nil {
			return false, Unavailable(err)
		}
		if got[0].Version == store.Absent {
			return false, nil
		}
	} else if g, ok := ctx.Value(guardKey{db}).(*guard); ok && len(records) > 0 {
		if err := db.Do(ctx, On{Tenant: g.tenant}, g.check); err != nil {
			return false, err
		}
	}
	var txs []store.Tx
	for _, r := range records {
		if r.Key != marker {
			txs = append(txs, store.Tx{{Kind: store.Delete, Record: store.Record{Key: r.Key, Version: r.Version}}})
		}
	}
	if len(txs) == 0 {
		return false, nil
	}
	if _, err := db.Commit(ctx, txs); err != nil {
		return false, Unavailable(err)
	}
	return true, nil
}
