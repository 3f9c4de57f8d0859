// Package mcp turns the tools of an MCP server into actions.
//
// A server's hints are not trusted: every tool counts as a write until the host
// says otherwise. A call is sent once, and a write that gets no answer has an
// unknown outcome.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/internal/endpoint"
	"github.com/turnkeep/turnkeep/internal/mcpconn"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// Config describes a server that speaks streamable HTTP. Only URL is required.
type Config struct {
	URL    string
	Client *http.Client // default [http.DefaultClient]

	// Header, if set, supplies the credential, anew for each listing and call.
	// Its values are removed from results and errors.
	Header func(ctx context.Context) (http.Header, error)

	// Only, if not empty, names the tools to offer, as the server calls them.
	Only []string

	// Prefix goes in front of each name, to keep servers apart.
	Prefix string

	// ReadOnly names the tools that the host knows to change nothing.
	// TrustHints takes the server's word for that too.
	ReadOnly   []string
	TrustHints bool

	Timeout time.Duration // of a listing or a call; default 60 s
	Refresh time.Duration // how long a listing is kept, for all callers; default 1 minute
	Logger  *slog.Logger  // hears of tools that are left out; default [slog.Default]
}

// ErrCredential reports that the server answered with HTTP 401 or 403.
var ErrCredential = mcpconn.ErrCredential

// A Server is a source of tools. It is safe for concurrent use, and keeps no
// session open between calls.
type Server struct {
	cfg    Config
	listed atomic.Pointer[listing]
}

type listing struct {
	actions []agent.Action
	at      time.Time
}

// New checks cfg. It makes no request.
func New(cfg Config) (*Server, error) {
	cfg.Timeout = cmp.Or(cfg.Timeout, time.Minute)
	cfg.Refresh = cmp.Or(cfg.Refresh, time.Minute)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if _, err := endpoint.Parse("URL", cfg.URL); err != nil {
		return nil, err
	}
	if cfg.Timeout < 0 || cfg.Refresh < 0 {
		return nil, fmt.Errorf("%w: Timeout is %v and Refresh is %v, want neither negative", agent.ErrInvalid, cfg.Timeout, cfg.Refresh)
	}
	return &Server{cfg: cfg}, nil
}

// Connect is the MCP of a definition.Config. The tools of a server named crm
// begin with crm_, and all count as writes.
func Connect(c agent.MCPConnection) (loop.Source, error) {
	s, err := New(Config{URL: c.URL, Client: c.Client, Header: c.Header, Only: c.Only, Prefix: c.Name + "_"})
	if err != nil {
		return nil, err
	}
	return s.Tools, nil
}

// Tools returns the server's tools, under names that every provider accepts.
// It is a source of tools for package loop. A tool whose schema is unusable, or
// whose name another has taken, is logged and left out.
func (s *Server) Tools(ctx context.Context) ([]agent.Action, error) {
	if l := s.listed.Load(); l != nil && time.Since(l.at) < s.cfg.Refresh {
		return slices.Clone(l.actions), nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	server, err := s.resolve(ctx)
	if err != nil {
		return nil, err
	}
	tools, err := server.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range s.cfg.Only {
		if !slices.ContainsFunc(tools, func(t mcpconn.Tool) bool { return t.Name == name }) {
			return nil, fmt.Errorf("%w: the MCP server has no tool %q", agent.ErrNotFound, name)
		}
	}
	var actions []agent.Action
	taken := map[string]bool{}
	for _, tool := range tools {
		if len(s.cfg.Only) > 0 && !slices.Contains(s.cfg.Only, tool.Name) {
			continue
		}
		a := s.action(tool)
		if _, err := schema.CompileObject(a.Schema); err != nil || taken[a.Name] {
			s.cfg.Logger.WarnContext(ctx, "MCP tool left out", "tool", tool.Name, "nameTaken", taken[a.Name], "error", err)
			continue
		}
		actions, taken[a.Name] = append(actions, a), true
	}
	s.listed.Store(&listing{actions, time.Now()})
	return slices.Clone(actions), nil
}

func (s *Server) action(tool mcpconn.Tool) agent.Action {
	class := agent.Write
	if slices.Contains(s.cfg.ReadOnly, tool.Name) || s.cfg.TrustHints && tool.ReadOnly {
		class = agent.Read
	}
	return agent.Action{
		Name:        schema.ToolName(s.cfg.Prefix + tool.Name),
		Description: cmp.Or(tool.Description, tool.Title),
		Schema:      tool.Schema,
		Class:       class,
		Run: func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
			ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
			defer cancel()
			server, err := s.resolve(ctx)
			if err != nil {
				return nil, &agent.NotSentError{Err: err}
			}
			out, err := server.Call(ctx, tool, input)
			if _, lost := errors.AsType[*mcpconn.LostError](err); lost && class == agent.Write {
				err = fmt.Errorf("%w: %w", agent.ErrUnknown, err)
			}
			return out, err
		},
	}
}

func (s *Server) resolve(ctx context.Context) (server mcpconn.Server, err error) {
	server = mcpconn.Server{URL: s.cfg.URL, Client: s.cfg.Client}
	if s.cfg.Header != nil {
		server.Header, err = s.cfg.Header(ctx)
	}
	return server, err
}
