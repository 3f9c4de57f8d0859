// Package canon gives equal JSON values equal bytes.
package canon

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON returns v without spacing, with sorted keys and with numbers in their
// shortest form (1.0 is 1). Integers stay exact, however large. Empty input
// counts as null.
func JSON(v []byte) ([]byte, error) {
	if len(v) == 0 {
		return []byte("null"), nil
	}
	out := jsontext.Value(bytes.Clone(v))
	err := out.Canonicalize(jsontext.CanonicalizeRawInts(false))
	return out, err
}
