package release

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/engine"
)

const (
	maxDefinitionBytes = 3 << 20
	maxAppTools        = 128
	maxNameBytes       = 1000 // each turn reads it
)

// content is a definition taken apart for saving.
type content struct {
	labels        labels
	definition    json.RawMessage // without the labels
	digest, tests string
	tools         []string
}

func newContent(def definition.Definition) (*content, error) {
	c := &content{labels: labels{def.Name, def.LogLevel}}
	def.Name, def.LogLevel = "", ""
	if len(c.labels.Name) > maxNameBytes {
		return nil, fmt.Errorf("%w: name has %d bytes, want at most %d", agent.ErrInvalid, len(c.labels.Name), maxNameBytes)
	}
	// Publishing cannot catch this one, because it applies at once.
	if levels := []string{"", "debug", "info", "warn", "error", "off"}; !slices.Contains(levels, c.labels.LogLevel) {
		return nil, fmt.Errorf("%w: logLevel is %.40q, want one of %q", agent.ErrInvalid, c.labels.LogLevel, levels[1:])
	}
	var err error
	if c.tools, err = parseAppTools(def.AppTools); err != nil {
		return nil, err
	}
	var tests []json.RawMessage
	if len(def.Tests) > 0 && json.Unmarshal(def.Tests, &tests) != nil {
		return nil, fmt.Errorf("%w: tests must be a list", agent.ErrInvalid)
	}
	// An empty list and no list are the same content.
	if len(c.tools) == 0 {
		def.AppTools = nil
	}
	if len(tests) == 0 {
		def.Tests = nil
	} else if c.tests, err = digest(def.Tests); err != nil {
		return nil, err
	}
	if c.definition, err = marshal(def); err != nil {
		return nil, err
	}
	if len(c.definition) > maxDefinitionBytes {
		return nil, fmt.Errorf("%w: the definition has %d bytes, want at most %d", agent.ErrTooLarge, len(c.definition), maxDefinitionBytes)
	}
	if c.digest, err = digest(c.definition); err != nil {
		return nil, err
	}
	// What could not be hidden could not be read back.
	_, err = mapHeaders(&def, func(u headerUse) (json.RawMessage, error) { return u.Value, nil })
	return c, err
}

func parseAppTools(raw json.RawMessage) ([]string, error) {
	var ids []string
	if len(raw) > 0 && json.Unmarshal(raw, &ids) != nil {
		return nil, fmt.Errorf("%w: appTools must be a list of tool ids", agent.ErrInvalid)
	}
	if len(ids) > maxAppTools {
		return nil, fmt.Errorf("%w: appTools has %d tools, want at most %d", agent.ErrInvalid, len(ids), maxAppTools)
	}
	for i, id := range ids {
		if err := engine.CheckID(appToolPath(i), id); err != nil {
			return nil, err
		}
		if slices.Contains(ids[:i], id) {
			return nil, fmt.Errorf("%w: appTools lists %q twice", agent.ErrInvalid, id)
		}
	}
	return ids, nil
}

func appToolPath(i int) string { return fmt.Sprintf("appTools[%d]", i) }

// marshal leaves the < > & of expressions readable.
func marshal(v any) (json.RawMessage, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if enc.Encode(v) != nil { // the cause could quote a header's value
		return nil, fmt.Errorf("%w: the definition holds a value that is not JSON", agent.ErrInvalid)
	}
	return bytes.TrimSpace(buf.Bytes()), nil
}

// decode returns a version's definition, with real header values.
func (v version) decode(l labels) (*definition.Definition, error) {
	def := &definition.Definition{Name: l.Name, LogLevel: l.LogLevel}
	if json.Unmarshal(v.Definition, def) != nil {
		return nil, fmt.Errorf("%w: a stored definition", engine.ErrCorrupt)
	}
	return def, nil
}
