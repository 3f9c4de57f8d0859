// Package store is the contract between turnkeep and a database.
//
// A store holds versioned records and knows nothing about conversations: every
// rule lives above it. The packages memory, sqlite and postgres implement the
// contract, and storetest checks any adapter against it.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/turnkeep/turnkeep/clock"
)

// A Store keeps records. It is safe for concurrent use, and every call takes
// effect at one instant between its start and its return.
//
// A store shares no memory with its callers: they may change a value after
// passing or receiving it. Times have microsecond precision. A call whose
// context is already done returns the context's error and changes nothing.
type Store interface {
	// Get reads the records at keys, all at one instant, and the store's time.
	// records[i] belongs to keys[i]; an absent one has only its Key set. keys
	// may be empty or repeat a key.
	Get(ctx context.Context, keys []Key) (records []Record, now time.Time, err error)

	// Scan returns the records in a range, in bytewise order of their keys.
	Scan(ctx context.Context, r Range) ([]Record, error)

	// Commit applies each transaction whose guards all hold, wholly and
	// durably, and leaves no trace of the others. committed[i] belongs to
	// txs[i]; false means a conflict. The transactions are independent: no key
	// appears twice in a call.
	//
	// Input that [Validate] refuses is refused with that error. After any
	// other error the outcome is unknown: each transaction may or may not have
	// been applied.
	Commit(ctx context.Context, txs []Tx) (committed []bool, err error)

	// Claim leases the records of a queue that are due, earliest first,
	// whether or not they were leased before. It gives each a new Version,
	// sets Lease to that version and moves Due.At to the store's time plus
	// c.Lease, atomically and durably, so that no other claim returns the
	// record before then.
	Claim(ctx context.Context, c Claim) (Claimed, error)

	// Clock returns the clock that workers sleep on. It need not show the
	// store's time, only run at its pace.
	Clock() clock.Clock
}

// A Notifier is a Store that tells workers about records that other processes
// have made due. It only shortens delays: workers also poll.
type Notifier interface {
	// Listen calls due with the name of a queue whose next due time may have
	// moved closer, until ctx is done. Hints may be lost, merged or spurious.
	// due must not block.
	Listen(ctx context.Context, due func(queue string)) error
}

// A Key is the address of a record: arbitrary bytes, NUL included, which need
// not be valid UTF-8.
type Key string

// A Version identifies one state of one record. It is positive and never
// repeats for a key, not even after the record is deleted and created again.
type Version int64

// Absent is the version of a record that does not exist.
const Absent Version = 0

// A Record is a value with its address and its place in a queue.
type Record struct {
	Key     Key
	Version Version
	Value   []byte // opaque; nil and empty are the same
	Due     Due

	// Lease is the token of the claim that holds the record, or zero. Unlike
	// Version it survives writes, because writers pass it on.
	Lease Version
}

// Due places a record in a queue. The zero value places it in none.
type Due struct {
	Queue  string // short ASCII
	Tenant string // UTF-8, NUL included; may be empty
	At     time.Time
}

// A Range selects the keys k with Start <= k < End.
type Range struct {
	Start, End Key
	Limit      int  // the most records to return; positive
	Reverse    bool // from the greatest key down
}

// A Tx is a set of operations that apply together or not at all.
type Tx []Op

// An Op guards one record and may change it. The guard holds if the stored
// version equals Version, which is [Absent] to require that there is no record.
type Op struct {
	Kind OpKind
	Record
}

// OpKind says what an [Op] does besides guarding.
type OpKind uint8

const (
	Check  OpKind = iota // change nothing, not even the version
	Put                  // store Value, Due and Lease under a new version
	Delete               // remove the record, if there is one
)

// A Claim asks for due records.
type Claim struct {
	Queue string
	Skip  []string // tenants whose records stay where they are
	Limit int      // the most records to lease; positive
	Lease time.Duration
}

// Claimed is the answer to a [Claim].
type Claimed struct {
	Records []Record  // as the claim left them, in any order
	Now     time.Time // the store's time; a record is due if Due.At is not after it

	// Next is the earliest Due.At after Now that the queue holds once the
	// claim is done, of any tenant, or zero if there is none. A store that had
	// to pass over a due record, or that leases over a hundred records a second,
	// may name an earlier time, still after Now.
	Next time.Time
}

// ErrFormat reports data written by a newer release than the one reading it.
var ErrFormat = errors.New("stored format is too new; upgrade turnkeep")
