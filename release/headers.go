package release

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/document"
)

// A headerUse is one header of a step or an MCP server.
type headerUse struct {
	Path string // such as tools[0].steps[1].input.headers.X-Key

	// Owner is the list that the step is in, or the server, wherever that has
	// moved to: "tool NAME", "preActions", "structuredOutput" or "mcp NAME".
	Owner string

	Endpoint string          // the URL, or the JSON of its expression
	Name     string          // empty if one value stands for all the headers
	Value    json.RawMessage // may be an expression
}

// mapHeaders returns a copy of d in which f has replaced each header's value,
// to hide it or to put it back. d need not be valid.
func mapHeaders(d *definition.Definition, f func(headerUse) (json.RawMessage, error)) (*definition.Definition, error) {
	m, out := headerMapper{f: f}, *d
	out.PreActions = m.steps("preActions", "preActions", d.PreActions)
	out.Tools = slices.Clone(d.Tools)
	for i, tool := range d.Tools {
		out.Tools[i].Steps = m.steps(document.Index("tools", i)+".steps", "tool "+tool.Name, tool.Steps)
	}
	if s := d.StructuredOutput; s != nil {
		out.StructuredOutput = &definition.StructuredOutput{Schema: s.Schema, Steps: m.steps("structuredOutput.steps", "structuredOutput", s.Steps)}
	}
	out.MCPServers = slices.Clone(d.MCPServers)
	for i, s := range d.MCPServers {
		out.MCPServers[i].Headers = m.server(document.Index("mcpServers", i)+".headers", s)
	}
	if m.err != nil {
		return nil, m.err
	}
	return &out, nil
}

// A headerMapper keeps its first error and does nothing after it.
type headerMapper struct {
	f   func(headerUse) (json.RawMessage, error)
	err error
}

func (m *headerMapper) value(use headerUse) (out json.RawMessage) {
	if m.err == nil {
		if out, m.err = m.f(use); m.err == nil && !json.Valid(out) {
			m.fail(use.Path, "JSON")
		}
	}
	return out
}

func (m *headerMapper) fail(path, want string) {
	if m.err == nil {
		m.err = fmt.Errorf("%w: %s: want %s", agent.ErrInvalid, path, want)
	}
}

func (m *headerMapper) steps(path, owner string, steps []definition.Step) []definition.Step {
	steps = slices.Clone(steps)
	for i, s := range steps {
		if len(s.Input) > 0 {
			steps[i].Input = m.input(document.Index(path, i)+".input", owner, s.Input)
		}
	}
	return steps
}

func (m *headerMapper) input(path, owner string, raw json.RawMessage) json.RawMessage {
	input, err := document.ReadJSON(raw)
	if err != nil {
		m.fail(path, "valid JSON without duplicate keys")
		return nil
	}
	endpoint, literal := input.Field("url").Text()
	if url := input.Field("url"); url != nil && !literal {
		text, _ := canon.JSON(url.JSON()) // it has just been read
		endpoint = string(text)
	}
	for _, headers := range input.Children {
		if !strings.EqualFold(headers.Key, "headers") { // a draft with a typo has secrets too
			continue
		}
		at := document.Join(path, headers.Key)
		if headers.Kind == '{' && !headers.IsExpr() {
			for _, h := range headers.Children {
				h.Raw = m.value(headerUse{document.Join(at, h.Key), owner, endpoint, h.Key, h.JSON()})
			}
		} else {
			headers.Raw = m.value(headerUse{at, owner, endpoint, "", headers.JSON()})
		}
		raw = input.JSON()
	}
	return raw
}

func (m *headerMapper) server(path string, s definition.MCPServer) map[string]string {
	headers := maps.Clone(s.Headers)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		at, text := document.Join(path, name), headers[name]
		value, _ := json.Marshal(text) // a string always encodes
		if json.Unmarshal(m.value(headerUse{at, "mcp " + s.Name, s.URL, name, value}), &text) != nil {
			m.fail(at, "text")
		}
		headers[name] = text
	}
	return headers
}
