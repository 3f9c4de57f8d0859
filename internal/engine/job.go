package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/store"
)

// ErrShutdown is the cause with which a job's context ends once the drain is over.
var ErrShutdown = errors.New("shutting down")

// A Job is a leased record. Its lease is renewed until its handler returns.
type Job struct {
	store.Record           // as it was claimed; Lease is the fence
	Now          time.Time // the store's time of the claim

	db     *DB
	lease  time.Duration
	settle context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	expires time.Time // local and early, so never later than in the store
	watch   func(store.Record)
	timer   *time.Timer
	stop    context.CancelFunc // of the renewal under way
	ended   bool
}

// Tenant returns the record's tenant.
func (j *Job) Tenant() string { return j.Due.Tenant }

// On returns the [On] of a transition on the job's record that waits out outages.
func (j *Job) On(also ...store.Key) On {
	return On{Tenant: j.Tenant(), Keys: []store.Key{j.Key}, Also: also, Persist: true}
}

// Settle returns a context that outlasts the handler's by a few seconds at
// shutdown and does not end with the lease. It is for recording what happened.
func (j *Job) Settle() context.Context { return j.settle }

// Fence fails with [agent.ErrFenced] unless the job still holds its record.
func (j *Job) Fence(tx *Tx) error {
	if tx.Lease(j.Key) != j.Lease {
		return agent.ErrFenced
	}
	return nil
}

// Release is [Job.Fence], and then gives up the lease. The record is due in no
// queue until the transition schedules it.
func (j *Job) Release(tx *Tx) error {
	if err := j.Fence(tx); err != nil {
		return err
	}
	r := tx.write(j.Key)
	r.Lease, r.Due = 0, store.Due{}
	return nil
}

// Finish runs f after [Job.Release], even at shutdown. If the answer to its
// commit is lost, it finds the lease gone and returns [agent.ErrFenced].
func (j *Job) Finish(f func(*Tx) error, also ...store.Key) error {
	return j.db.Do(j.settle, j.On(also...), func(tx *Tx) error {
		if err := j.Release(tx); err != nil {
			return err
		}
		return f(tx)
	})
}

// Watch has f called with the record each time that the lease is renewed, which
// is how a handler learns what other processes have written to it.
func (j *Job) Watch(f func(store.Record)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.watch = f
}

// Expires returns the local time until which the lease surely holds.
func (j *Job) Expires() time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.expires
}

// leased notes a lease that was asked for at a local time, and plans its renewal.
func (j *Job) leased(at time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.ended {
		j.expires = at.Add(j.lease)
		j.timer = time.AfterFunc(time.Until(at.Add(j.lease/3)), j.renew)
	}
}

// renew extends the lease, and cancels the job if that cannot be done in time.
func (j *Job) renew() {
	j.mu.Lock()
	ctx, stop := context.WithDeadline(j.settle, j.expires)
	defer stop()
	j.stop = stop
	watch, ended := j.watch, j.ended
	j.mu.Unlock()
	if ended {
		return
	}
	asked := time.Now()
	on := j.On()
	on.erasing = j.Due.Queue == eraseQueue
	record, err := Update(ctx, j.db, on, func(tx *Tx) (store.Record, error) {
		r := tx.write(j.Key)
		r.Due.At = tx.Now.Add(j.lease)
		return r.Record, j.Fence(tx)
	})
	if errors.Is(err, context.DeadlineExceeded) {
		j.db.noteFailure()
	}
	if err != nil {
		j.cancel(agent.ErrFenced)
		return
	}
	if watch != nil {
		watch(record)
	}
	j.leased(asked)
}

func (j *Job) end() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ended = true
	j.timer.Stop()
	if j.stop != nil {
		j.stop()
	}
	j.cancel(agent.ErrFenced)
}
