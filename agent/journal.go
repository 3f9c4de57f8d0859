package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"sync"
)

// An EffectOption adjusts a send or a call.
type EffectOption struct{ key string }

// Key identifies an effect within its turn, or within the call that makes it,
// in place of its content. A second effect with the same key returns the first
// one's result, even if it is worded differently.
func Key(key string) EffectOption { return EffectOption{key} }

const maxKey = 256

// A journal gives each effect of a turn an identity and answers the known ones.
type journal struct {
	mu       sync.Mutex
	known    map[string]*outcome // by effect id
	seen     map[string]int      // occurrences, by content
	owed     map[string]bool     // earlier sends and writes that this attempt has not repeated
	diverged bool
	sent     bool
}

type outcome struct {
	ready chan struct{} // closed once the fields below are set; nil if they always were
	out   json.RawMessage
	err   error
}

func (j *journal) load(earlier []Entry) {
	if len(earlier) == 0 {
		return
	}
	j.known, j.owed = map[string]*outcome{}, map[string]bool{}
	for _, entry := range earlier {
		e := entry.Effect
		if e.Guarded {
			j.owed[e.ID] = true
		}
		if e.Status == StatusBegun && e.Idempotent {
			continue
		}
		out, err := e.result()
		j.known[e.ID] = &outcome{out: out, err: err}
		j.sent = j.sent || entry.Kind == KindMessage && err == nil
	}
}

// once names e and returns its known result, or else that of run, which
// reports whether its result is final.
func (j *journal) once(ctx context.Context, scope string, e *Effect, content []byte, opts []EffectOption,
	run func() (out json.RawMessage, final bool, err error),
) (json.RawMessage, error) {
	for _, o := range opts {
		e.Key = o.key
	}
	if len(e.Key) > maxKey {
		return nil, fmt.Errorf("%w: the key has %d bytes, want at most %d", ErrInvalid, len(e.Key), maxKey)
	}
	e.Nested = scope != ""
	stem := scope + digest(e, content)

	j.mu.Lock()
	if j.seen == nil {
		j.seen = map[string]int{}
	}
	if j.known == nil {
		j.known = map[string]*outcome{}
	}
	nth := j.seen[stem]
	if e.ID = stem; e.Key == "" {
		e.ID += "." + strconv.Itoa(nth)
		j.seen[stem]++
	}
	if o := j.known[e.ID]; o != nil {
		// Repeating a call repeats everything that was done inside it.
		maps.DeleteFunc(j.owed, func(id string, _ bool) bool { return id == e.ID || strings.HasPrefix(id, e.ID+"/") })
		j.mu.Unlock()
		return o.wait(ctx)
	}
	if e.Guarded && len(j.owed) > 0 && !j.owed[e.ID] {
		j.diverged = true
		j.rewind(stem, nth)
		j.mu.Unlock()
		return nil, ErrDiverged
	}
	delete(j.owed, e.ID)
	o := &outcome{ready: make(chan struct{})}
	j.known[e.ID] = o
	j.mu.Unlock()

	var final bool
	o.out, final, o.err = run()
	close(o.ready)

	j.mu.Lock()
	defer j.mu.Unlock()
	j.sent = j.sent || e.Class == Send && o.err == nil
	if !final {
		// The next try takes this one's identity, and so finds what was done inside it.
		delete(j.known, e.ID)
		j.rewind(stem, nth)
		maps.DeleteFunc(j.seen, func(s string, _ int) bool { return strings.HasPrefix(s, e.ID+"/") })
	}
	return o.out, o.err
}

// rewind gives back the nth occurrence of stem, if it is still the last.
func (j *journal) rewind(stem string, nth int) {
	if j.seen[stem] == nth+1 {
		j.seen[stem] = nth
	}
}

func (o *outcome) wait(ctx context.Context) (json.RawMessage, error) {
	if o.ready != nil {
		select {
		case <-o.ready:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return o.out, o.err
}

// digest names an effect by its key, or else by its action and content.
func digest(e *Effect, content []byte) string {
	kind := string(e.Class) + ":" + url.PathEscape(e.Name) + ":"
	if e.Key != "" {
		kind, content = kind+"key:", []byte(e.Key)
	}
	sum := sha256.Sum256(append([]byte(kind), content...))
	return hex.EncodeToString(sum[:12])
}

func (j *journal) acknowledge() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.owed, j.diverged = nil, false
}

// verdict fails an attempt that swallowed a refusal and left the contact with nothing.
func (j *journal) verdict() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.diverged && !j.sent {
		return ErrDiverged
	}
	return nil
}
