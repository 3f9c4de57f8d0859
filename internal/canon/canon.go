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

// Compact returns v as a record keeps it: without spacing or needless escapes,
// and with invalid UTF-8 replaced. Keys and numbers stay as they are.
func Compact(v []byte) ([]byte, error) {
	return jsontext.AppendFormat(nil, v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}
