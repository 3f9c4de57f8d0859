package definition

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/document"
)

type credentialUse struct {
	path, name string
	url        string // empty if it is known only at run time
}

func (c *compiler) usesCredential(path, name, url string) {
	if name != "" {
		c.credentials = append(c.credentials, credentialUse{path, name, url})
	}
}

// Check is [Builder.Validate] for a tenant: it adds a problem for each use of a
// credential that is missing, revoked or bound to another endpoint. An endpoint
// that an expression chooses is checked only at run time. It fails if the vault does.
func (b *Builder) Check(ctx context.Context, tenant string, def *Definition) ([]Problem, error) {
	c := compiler{Builder: b}
	c.program(def)
	problems := c.found()
	for _, use := range c.credentials {
		_, err := agent.ResolveCredential(ctx, b.cfg.Credentials, tenant, use.name, use.url)
		switch {
		case err == nil || use.url == "" && errors.Is(err, agent.ErrCredentialEndpoint):
		case unusable(err):
			problems = append(problems, Problem{Path: use.path, Message: err.Error()})
		default:
			return nil, err
		}
	}
	return problems, nil
}

func unusable(err error) bool {
	return errors.Is(err, agent.ErrCredentialMissing) || errors.Is(err, agent.ErrCredentialRevoked) || errors.Is(err, agent.ErrCredentialEndpoint)
}

// A HeaderUse is one header of a step or an MCP server.
type HeaderUse struct {
	Path string // such as tools[0].steps[1].input.headers.X-Key

	// Owner is the list that the step is in, or the server, wherever that has
	// moved to: "tool NAME", "preActions", "structuredOutput" or "mcp NAME".
	Owner string

	Endpoint string          // the URL, or the JSON of its expression
	Name     string          // empty if one value stands for all the headers
	Value    json.RawMessage // may be an expression
}

// MapHeaders returns a copy of d in which f has replaced each header's value,
// to hide it or to put it back. d need not be valid.
func (d *Definition) MapHeaders(f func(HeaderUse) (json.RawMessage, error)) (*Definition, error) {
	m, out := headerMapper{f: f}, *d
	out.PreActions = m.steps("preActions", "preActions", d.PreActions)
	out.Tools = slices.Clone(d.Tools)
	for i, tool := range d.Tools {
		out.Tools[i].Steps = m.steps(document.Index("tools", i)+".steps", "tool "+tool.Name, tool.Steps)
	}
	if s := d.StructuredOutput; s != nil {
		out.StructuredOutput = &StructuredOutput{s.Schema, m.steps("structuredOutput.steps", "structuredOutput", s.Steps)}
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
	f   func(HeaderUse) (json.RawMessage, error)
	err error
}

func (m *headerMapper) value(use HeaderUse) (out json.RawMessage) {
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

func (m *headerMapper) steps(path, owner string, steps []Step) []Step {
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
		if headers.Kind == '{' && !isExpr(headers) {
			for _, h := range headers.Children {
				h.Raw = m.value(HeaderUse{document.Join(at, h.Key), owner, endpoint, h.Key, h.JSON()})
			}
		} else {
			headers.Raw = m.value(HeaderUse{at, owner, endpoint, "", headers.JSON()})
		}
		raw = input.JSON()
	}
	return raw
}

func (m *headerMapper) server(path string, s MCPServer) map[string]string {
	headers := maps.Clone(s.Headers)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		at, text := document.Join(path, name), headers[name]
		value, _ := json.Marshal(text) // a string always encodes
		if json.Unmarshal(m.value(HeaderUse{at, "mcp " + s.Name, s.URL, name, value}), &text) != nil {
			m.fail(at, "text")
		}
		headers[name] = text
	}
	return headers
}
