// Package expect has the assertions that the tests of several packages share.
package expect

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// OK panics on an error. Unlike t.Fatal, that works on any goroutine.
func OK(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns v, or panics on an error.
func Must[T any](v T, err error) T {
	OK(err)
	return v
}

// Failure returns only the error of a call with two results.
func Failure[T any](_ T, err error) error { return err }

// Equal fails the test if got and want differ.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Contains fails the test unless got contains want.
func Contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%.2000q does not contain %q", got, want)
	}
}

// Error ends the test unless err is of a kind, and fails it unless its text has
// all the mentions.
func Error(t testing.TB, err, kind error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v", err, kind)
	}
	for _, text := range mentions {
		Contains(t, err.Error(), text)
	}
}
