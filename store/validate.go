package store

import (
	"errors"
	"fmt"
)

// Every store accepts input up to these limits.
const (
	MaxKeyBytes   = 2048     // in one key
	MaxValueBytes = 4 << 20  // in one value
	MaxTxOps      = 1000     // in one transaction
	MaxTxBytes    = 16 << 20 // keys and values of one transaction
)

// ErrInvalid reports a commit that breaks the contract. Nothing was applied.
var ErrInvalid = errors.New("invalid transaction")

// Validate checks the input of [Store.Commit]. Adapters call it first.
func Validate(txs []Tx) error {
	ops := 0
	for _, tx := range txs {
		ops += len(tx)
	}
	seen := make(map[Key]struct{}, ops)
	for _, tx := range txs {
		size := 0
		for _, op := range tx {
			size += len(op.Key) + len(op.Value)
			_, repeated := seen[op.Key]
			seen[op.Key] = struct{}{}
			switch {
			case repeated:
				return fmt.Errorf("%w: key %q appears twice in one commit", ErrInvalid, op.Key)
			case op.Kind > Delete:
				return fmt.Errorf("%w: unknown operation %d", ErrInvalid, op.Kind)
			case op.Key == "" || len(op.Key) > MaxKeyBytes:
				return fmt.Errorf("%w: a key has %d bytes, want 1 to %d", ErrInvalid, len(op.Key), MaxKeyBytes)
			case len(op.Value) > MaxValueBytes:
				return fmt.Errorf("%w: a value has %d bytes, want at most %d", ErrInvalid, len(op.Value), MaxValueBytes)
			}
		}
		if len(tx) > MaxTxOps || size > MaxTxBytes {
			return fmt.Errorf("%w: %d operations and %d bytes, want at most %d and %d", ErrInvalid, len(tx), size, MaxTxOps, MaxTxBytes)
		}
	}
	return nil
}
