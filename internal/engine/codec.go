package engine

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/turnkeep/turnkeep/store"
)

// A record's value is this byte followed by JSON. Adding a field keeps the
// format. A new format is read for one release before any release writes it,
// so that neighbouring releases can share a store during a deploy.
const format = 1

// ErrCorrupt reports a record that cannot be decoded.
var ErrCorrupt = errors.New("undecodable record")

// What others wrote, such as a tool's result, is kept rather than judged. Tags
// and durations mean what they do in encoding/json, which serves the same types.
var lenient = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
	jsonv1.OmitEmptyWithLegacySemantics(true),
	jsonv1.FormatDurationAsNano(true),
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func encode(v any) ([]byte, error) {
	buf := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buf)
	buf.Reset()
	buf.WriteByte(format)
	err := json.MarshalWrite(buf, v, lenient)
	return bytes.Clone(buf.Bytes()), err
}

// Decode reads a record's value into v.
func Decode(r store.Record, v any) error {
	if len(r.Value) > 0 && r.Value[0] > format {
		return fmt.Errorf("record %q has format %d, this release reads %d: %w", Parts(r.Key), r.Value[0], format, store.ErrFormat)
	}
	// The decoder's own error could quote a message's text.
	if len(r.Value) == 0 || r.Value[0] != format || json.Unmarshal(r.Value[1:], v, lenient) != nil {
		return fmt.Errorf("%w %q", ErrCorrupt, Parts(r.Key))
	}
	return nil
}

// An Instant is a time as records keep it: Unix microseconds, or 0 for none.
type Instant int64

// InstantOf converts t, rounding up so that nothing is ever due early.
func InstantOf(t time.Time) Instant {
	if t.IsZero() {
		return 0
	}
	return Instant(t.Add(time.Microsecond - 1).UnixMicro())
}

// Time returns i in UTC, or the zero time.
func (i Instant) Time() time.Time {
	if i == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(i)).UTC()
}

// Add returns i+d, rounding up.
func (i Instant) Add(d time.Duration) Instant {
	return i + Instant(d/time.Microsecond) + Instant(min(max(d%time.Microsecond, 0), 1))
}
