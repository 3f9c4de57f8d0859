package engine

import (
	"context"
	"time"

	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/store"
)

// An Outbox hands values to the host at least once, after they have committed
// with their cause.
type Outbox[T any] struct {
	db      *DB
	queue   string
	deliver func(context.Context, T) error
}

type parcel[T any] struct {
	Value    T   `json:"value"`
	Failures int `json:"failures,omitzero"`
}

const deliveryTimeout = time.Minute

// NewOutbox serves a queue whose values go to deliver, again and again with
// backoff until it returns nil.
func NewOutbox[T any](db *DB, queue string, deliver func(context.Context, T) error) *Outbox[T] {
	o := &Outbox[T]{db, queue, deliver}
	db.Serve(Queue{Name: queue, Drain: time.Second, Handle: o.handle})
	return o
}

// Add stores v under a new key. Choose one that the erasure of v's
// conversation will find.
func (o *Outbox[T]) Add(tx *Tx, key store.Key, v T) {
	tx.Create(key, parcel[T]{Value: v})
	tx.Schedule(key, o.queue, tx.Now)
}

func (o *Outbox[T]) handle(ctx context.Context, j *Job) error {
	var p parcel[T]
	if err := Decode(j.Record, &p); err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	err := contain.Call(func() error { return o.deliver(call, p.Value) })
	if err == nil {
		return expire(ctx, j)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	p.Failures++
	o.db.log.WarnContext(ctx, "turnkeep: delivery to the host failed and will be tried again", "queue", o.queue, "error", err)
	return j.Finish(func(tx *Tx) error {
		tx.Put(j.Key, p)
		tx.Schedule(j.Key, o.queue, tx.Now.Add(Backoff(p.Failures, time.Second, 5*time.Minute)))
		return nil
	})
}
