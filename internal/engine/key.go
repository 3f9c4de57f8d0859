package engine

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/store"
)

// MaxIDBytes bounds an id, so that a key of three ids fits any store.
const MaxIDBytes = 256

// Each part of a key ends in a terminator that no escaped part contains and
// that sorts before all of them, so keys sort as their parts do.
const (
	terminator = "\x00\x01"
	escapedNUL = "\x00\xff"
)

// Key returns the key of a record. By convention the first part is a short
// name for the kind of record. A key is a prefix of those with more parts.
func Key(tenant string, parts ...string) store.Key {
	size := len(tenant) + len(terminator)
	for _, p := range parts {
		size += len(p) + len(terminator)
	}
	var b strings.Builder
	b.Grow(size)
	add := func(part string) {
		b.WriteString(strings.ReplaceAll(part, "\x00", escapedNUL))
		b.WriteString(terminator)
	}
	add(tenant)
	for _, p := range parts {
		add(p)
	}
	return store.Key(b.String())
}

// Parts undoes [Key]. The tenant comes first.
func Parts(k store.Key) []string {
	parts := strings.Split(strings.TrimSuffix(string(k), terminator), terminator)
	for i, p := range parts {
		parts[i] = strings.ReplaceAll(p, escapedNUL, "\x00")
	}
	return parts
}

// Num returns a part that sorts as n does. n must not be negative.
func Num(n int64) string {
	var buf [16]byte
	b := strconv.AppendInt(buf[:1], n, 36)
	b[0] = 'a' + byte(len(b)-2) // the length decides first
	return string(b)
}

// Under returns the range of the keys that start with prefix, which comes from [Key].
func Under(prefix store.Key, limit int) store.Range {
	return store.Range{Start: prefix, End: prefix[:len(prefix)-1] + "\x02", Limit: limit}
}

// CheckID refuses an id that is empty, too long or not UTF-8.
func CheckID(field, id string) error {
	switch {
	case id == "":
		return fmt.Errorf("%w: %s is empty", agent.ErrInvalid, field)
	case len(id) > MaxIDBytes:
		return fmt.Errorf("%w: %s has %d bytes, want at most %d", agent.ErrInvalid, field, len(id), MaxIDBytes)
	case !utf8.ValidString(id):
		return fmt.Errorf("%w: %s is not valid UTF-8", agent.ErrInvalid, field)
	}
	return nil
}

// CheckTenant is [CheckID] for a tenant, which may be empty.
func CheckTenant(tenant string) error {
	if tenant == "" {
		return nil
	}
	return CheckID("tenant", tenant)
}

// CheckRef is [CheckID] for a conversation.
func CheckRef(ref agent.Ref) error {
	if err := CheckTenant(ref.Tenant); err != nil {
		return err
	}
	return CheckID("conversation", ref.Conversation)
}
