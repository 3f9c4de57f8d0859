package store

import (
	"context"
	"time"
)

// A Counter is a [Store] that can say how far behind a queue is. Only metrics
// need it.
type Counter interface {
	// Count measures what a claim could take from a queue now, and changes
	// nothing. It counts up to limit, which is positive, and its cost does not
	// grow with the records that are not due.
	Count(ctx context.Context, queue string, limit int) (Backlog, error)
}

// A Backlog is the work that is due and waits for a worker.
type Backlog struct {
	Due int           // records
	Age time.Duration // how long the earliest has been due
}
