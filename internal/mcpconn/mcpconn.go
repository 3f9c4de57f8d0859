// Package mcpconn lists and calls the tools of an MCP server over streamable HTTP.
//
// Each operation has a session of its own. So nothing runs in the background,
// a credential is used only for the operation that resolved it, and no state
// passes between conversations.
package mcpconn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnkeep/turnkeep/agent"
)

const maxTools = 1000

// A Server is an MCP endpoint and the means to reach it.
type Server struct {
	URL    string
	Client *http.Client // nil means [http.DefaultClient]
	Header http.Header  // its values are removed from results and errors
}

// A Tool is as its server describes it. The hints are not to be trusted.
type Tool struct {
	Name, Title, Description string
	Schema                   json.RawMessage
	ReadOnly                 bool
	Destructive              bool // marked so, and not merely unmarked
}

// ErrCredential reports an HTTP 401 or 403.
var ErrCredential = errors.New("the MCP server refused the credential")

// A ToolError is the server's answer that a call failed.
type ToolError struct{ Text string }

func (e *ToolError) Error() string { return e.Text }

// A LostError reports a call that may have run, but was not answered.
type LostError struct{ Err error }

func (e *LostError) Error() string { return "no answer from the MCP server: " + e.Err.Error() }

func (e *LostError) Unwrap() error { return e.Err }

// List returns the server's tools.
func (s Server) List(ctx context.Context) ([]Tool, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer c.close()
	return c.list(ctx)
}

func (c *session) list(ctx context.Context) (tools []Tool, _ error) {
	for t, err := range c.Tools(ctx, nil) {
		if err != nil {
			return nil, c.explain(err)
		}
		if len(tools) == maxTools {
			return nil, fmt.Errorf("%w: the MCP server has more than %d tools", agent.ErrLimit, maxTools)
		}
		tool := Tool{Name: t.Name, Title: c.secrets.Text(t.Title), Description: c.secrets.Text(t.Description)}
		tool.Schema, _ = json.Marshal(t.InputSchema) // it was parsed from JSON
		if hints := t.Annotations; hints != nil {
			tool.ReadOnly, tool.Destructive = hints.ReadOnlyHint, hints.DestructiveHint != nil && *hints.DestructiveHint
		}
		tools = append(tools, tool)
	}
	return tools, nil
}

// Call sends one request to run a tool, and never a second. It fails with a
// [*agent.NotSentError], a [*ToolError] or a [*LostError].
func (s Server) Call(ctx context.Context, tool Tool, arguments json.RawMessage) (json.RawMessage, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, &agent.NotSentError{Err: err}
	}
	defer c.close()
	// The SDK copies such arguments into headers only for tools that the session has listed.
	if bytes.Contains(tool.Schema, []byte(`"x-mcp-header"`)) {
		if _, err := c.list(ctx); err != nil {
			return nil, &agent.NotSentError{Err: err}
		}
	}
	params := &mcp.CallToolParams{Name: tool.Name}
	if len(arguments) > 0 {
		params.Arguments = arguments
	}
	result, err := c.CallTool(ctx, params)
	if err != nil {
		return nil, c.failure(err)
	}
	text := describe(result.Content)
	switch {
	case result.NeedsInput():
		return nil, &ToolError{"the tool asks for input that this client cannot give"}
	case result.IsError && text == "":
		return nil, &ToolError{"the tool failed and gave no reason"}
	case result.IsError:
		return nil, &ToolError{c.secrets.Text(text)}
	case result.StructuredContent != nil:
		if exact := c.structured(); exact != nil {
			text = string(exact)
		}
	}
	if json.Valid([]byte(text)) {
		return c.secrets.JSON([]byte(strings.TrimSpace(text))), nil
	}
	return json.Marshal(c.secrets.Text(text))
}

// failure decides whether a call that failed can have run.
func (c *session) failure(err error) error {
	if e, ok := errors.AsType[*jsonrpc.Error](err); ok {
		switch e.Code {
		case jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams:
			return &ToolError{c.secrets.Text(e.Message)}
		}
	}
	_, notSent := errors.AsType[*agent.NotSentError](err)
	if status := c.lastStatus(); status == 0 && notSent || 400 <= status && status < 500 && status != http.StatusRequestTimeout {
		return &agent.NotSentError{Err: c.explain(err)}
	}
	return &LostError{c.explain(err)}
}

// describe returns the text of a result, and names what is not text.
func describe(content []mcp.Content) string {
	var lines []string
	for _, item := range content {
		switch item := item.(type) {
		case *mcp.TextContent:
			lines = append(lines, item.Text)
		case *mcp.ResourceLink:
			lines = append(lines, "[link: "+item.URI+"]")
		case *mcp.EmbeddedResource:
			if r := item.Resource; r != nil && r.Text != "" {
				lines = append(lines, r.Text)
			} else if r != nil {
				lines = append(lines, "[file: "+r.URI+"]")
			}
		case *mcp.ImageContent:
			lines = append(lines, "[image: "+item.MIMEType+"]")
		case *mcp.AudioContent:
			lines = append(lines, "[audio: "+item.MIMEType+"]")
		}
	}
	return strings.Join(lines, "\n")
}
