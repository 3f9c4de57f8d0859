package otel

import (
	"strings"
	"sync"
)

const (
	other = "_OTHER" // as the conventions spell it

	maxWords     = 100
	maxWordBytes = 128
)

// A vocabulary bounds the values of a metric's attribute that tenants or
// providers choose: the first ones keep their names, and the rest share one.
type vocabulary struct {
	mu    sync.Mutex
	words map[string]bool
}

func (v *vocabulary) admit(word string) string {
	word = clip(word)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.words[word] {
		return word
	}
	if len(v.words) == maxWords {
		return other
	}
	if v.words == nil {
		v.words = map[string]bool{}
	}
	v.words[strings.Clone(word)] = true
	return word
}

// clip makes a name short and valid UTF-8, without which OTLP refuses a whole batch.
func clip(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxWordBytes)], "")
}
