package postgres

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/turnkeep/turnkeep/store"
)

// Claim implements [store.Store].
//
// On a queue that leases over a hundred records a second, a record which
// another process writes with a due time well in the past may be passed over
// for up to a second.
func (s *Store) Claim(ctx context.Context, c store.Claim) (store.Claimed, error) {
	local := s.clock.Now()
	var now []byte
	if !s.serverTime {
		now = bigint(local.UnixMicro())
	}
	floor := s.floor(c.Queue)
	since, busy, ticket := floor.begin(local)
	var reach []byte
	if busy {
		reach = bigint(surveyEvery.Microseconds())
	}
	records, end, err := s.list(ctx, s.sql.claim,
		[]byte(c.Queue), arrayOf(pgtype.ByteaOID, c.Skip), bigint(int64(c.Limit)), bigint(c.Lease.Microseconds()), bigint(since), reach, now)
	if err != nil {
		return store.Claimed{}, fmt.Errorf("postgres: claim: %w", err)
	}
	floor.end(ticket, end, len(records))
	claimed := store.Claimed{Records: records, Now: timeOf(end.now)}
	if end.next != never {
		claimed.Next = timeOf(end.next)
	}
	return claimed, nil
}

const (
	surveyEvery = time.Second
	busyLeases  = 100                    // since the survey before
	floorMargin = 250 * time.Millisecond // for other processes' commits under way
)

// A floor is a time before which a queue holds nothing.
//
// Until the next vacuum, every due time that has passed leaves a dead entry at
// the front of the index, and every lease that was given up leaves one further
// on. So as not to wade through them, the claims of a busy queue start at the
// floor and look only a second ahead. One a second, the survey, starts at the front.
type floor struct {
	mu       sync.Mutex
	at       int64
	claims   int       // the number of the latest
	lowest   int64     // of what this process has committed since it began
	surveyed time.Time // when the latest survey began
	leased   int       // since then
	wasBusy  bool      // before then
}

func (s *Store) floor(queue string) *floor {
	f, ok := s.floors.Load(queue)
	if !ok {
		f, _ = s.floors.LoadOrStore(queue, new(floor))
	}
	return f.(*floor)
}

// begin returns where a claim starts, and its number.
func (f *floor) begin(now time.Time) (since int64, busy bool, ticket int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.claims, f.lowest = f.claims+1, never
	if now.Sub(f.surveyed).Abs() >= surveyEvery {
		f.surveyed, f.wasBusy, f.leased = now, f.leased > busyLeases, 0
		f.at = math.MinInt64
	}
	if f.wasBusy || f.leased > busyLeases {
		return f.at, true, f.claims
	}
	return math.MinInt64, false, f.claims
}

// end takes in the outcome of a claim. The latest one moves the floor.
func (f *floor) end(ticket int, t trailer, leased int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leased += leased
	if ticket == f.claims {
		f.at = min(f.lowest, t.head, t.now-floorMargin.Microseconds())
	}
}

// lower makes room for a due time that this process has committed.
func (f *floor) lower(at int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.at, f.lowest = min(f.at, at), min(f.lowest, at)
}
