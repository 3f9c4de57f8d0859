package debounce

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

const maxMetadataBytes = 16 << 10

// checkMessage refuses a message that could not be stored as it is.
func (d *Debouncer) checkMessage(m agent.Message) error {
	if err := engine.CheckRef(m.Ref()); err != nil {
		return err
	}
	if n := sizeOfMetadata(m); n > maxMetadataBytes {
		return fmt.Errorf("%w: the metadata has %d bytes, want at most %d", agent.ErrTooLarge, n, maxMetadataBytes)
	}
	if n := sizeOf(m); n > d.cfg.MaxMessageBytes {
		return fmt.Errorf("%w: the message has %d bytes, want at most %d; pass media by reference", agent.ErrTooLarge, n, d.cfg.MaxMessageBytes)
	}
	if !utf8.ValidString(m.Text) {
		return fmt.Errorf("%w: text is not valid UTF-8", agent.ErrInvalid)
	}
	for k, v := range m.Metadata {
		if !utf8.ValidString(k) || !utf8.ValidString(v) {
			return fmt.Errorf("%w: metadata %q is not valid UTF-8", agent.ErrInvalid, k)
		}
	}
	for i, p := range m.Parts {
		if p.Kind == "" {
			return fmt.Errorf("%w: parts[%d] has no kind", agent.ErrInvalid, i)
		}
		if len(p.Data) > 0 && !json.Valid(p.Data) {
			return fmt.Errorf("%w: parts[%d].data is not JSON", agent.ErrInvalid, i)
		}
	}
	return nil
}

// itemBytes is charged per part, option and key, so that empty ones count too.
const itemBytes = 8

func sizeOf(m agent.Message) int {
	n := len(m.Text) + len(m.Speaker) + len(m.EchoOf) + sizeOfMetadata(m)
	for _, p := range m.Parts {
		n += itemBytes + len(p.Kind) + len(p.URL) + len(p.MIMEType) + len(p.Name) + len(p.Data)
		for _, o := range p.Options {
			n += itemBytes + len(o.ID) + len(o.Label)
		}
	}
	return n
}

func sizeOfMetadata(m agent.Message) (n int) {
	for k, v := range m.Metadata {
		n += itemBytes + len(k) + len(v)
	}
	return n
}
