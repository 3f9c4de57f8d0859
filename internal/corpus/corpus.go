// Package corpus gives tests the public data in the folder that the variable
// TURNKEEP_CORPUS names. Tests that need it are skipped when that is unset.
package corpus

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// Read returns a file of the corpus, such as "tau-bench/airline-policy.md".
func Read(tb testing.TB, name string) []byte {
	tb.Helper()
	dir := os.Getenv("TURNKEEP_CORPUS")
	if dir == "" {
		tb.Skip("TURNKEEP_CORPUS is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, filepath.FromSlash(name)))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// Lines decodes a file of the corpus that has one JSON value a line.
func Lines[T any](tb testing.TB, name string) []T {
	tb.Helper()
	var values []T
	for d := json.NewDecoder(bytes.NewReader(Read(tb, name))); d.More(); {
		var v T
		if err := d.Decode(&v); err != nil {
			tb.Fatalf("%s, value %d: %v", name, len(values)+1, err)
		}
		values = append(values, v)
	}
	return values
}
