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
	since, survey := floor.begin(local)
	records, end, err := s.list(ctx, s.sql.claim,
		[]byte(c.Queue), arrayOf(pgtype.ByteaOID, c.Skip), bigint(int64(c.Limit)), bigint(c.Lease.Microseconds()), bigint(since), now)
	if err != nil {
		return store.Claimed{}, fmt.Errorf("postgres: claim: %w", err)
	}
	floor.end(survey, end, len(records))
	claimed := store.Claimed{Records: records, Now: timeOf(end.now)}
	if end.next != never {
		claimed.Next = timeOf(end.next)
	}
	return claimed, nil
}

const (
	surveyEvery = time.Second
	busyLeases  = 100                    // since the survey before
	floorMargin = 500 * time.Millisecond // for other processes' commits under way
)

// A floor is a time before which a queue holds nothing. Every due time that has
// passed leaves an entry at the front of the index until the next vacuum, and
// the claims of a busy queue start at the floor so as not to wade through them.
// One claim a second, the survey, starts at the front and sets the floor anew.
type floor struct {
	mu       sync.Mutex
	at       int64
	known    bool
	surveyed time.Time // when the latest survey began
	survey   int       // its number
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

// begin returns where a claim starts and, if it is a survey, its number.
func (f *floor) begin(now time.Time) (since int64, survey int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Sub(f.surveyed).Abs() >= surveyEvery {
		f.survey++
		f.at, f.known, f.surveyed = never, false, now
		f.wasBusy, f.leased = f.leased > busyLeases, 0
		return math.MinInt64, f.survey
	}
	if f.known && (f.wasBusy || f.leased > busyLeases) {
		return f.at, 0
	}
	return math.MinInt64, 0
}

// end takes in the outcome of a claim.
func (f *floor) end(survey int, t trailer, leased int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leased += leased
	if survey == f.survey {
		f.at, f.known = min(f.at, t.head, t.now-floorMargin.Microseconds()), true
	}
}

// lower makes room for a due time that this process has committed.
func (f *floor) lower(at int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.at = min(f.at, at)
}
