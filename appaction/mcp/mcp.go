// Package mcp makes an app of the tools of an MCP server, over streamable HTTP.
//
// A tool that is marked read-only is a read. One that is marked destructive, or
// has delete or remove in its name, is not offered. Any other is a write.
// [appaction.App.Overrule] changes each of these.
package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/appaction/internal/rest"
	"github.com/turnkeep/turnkeep/internal/endpoint"
	"github.com/turnkeep/turnkeep/internal/mcpconn"
)

// Config configures the app.
type Config struct {
	ID, Name string // of the app
	URL      string // of the server

	// Client returns a connection's client. To list the tools, New asks it
	// with a connection that has only its App set.
	Client appaction.ClientFunc
}

// New lists the server's tools. To take up its later changes, call New again
// and pass the app to [appaction.Service.Register].
func New(ctx context.Context, cfg Config) (appaction.App, error) {
	if cfg.Client == nil {
		return appaction.App{}, fmt.Errorf("%w: Client is nil", agent.ErrInvalid)
	}
	client, err := cfg.Client(ctx, appaction.Connection{App: cfg.ID})
	if err != nil {
		return appaction.App{}, err
	}
	tools, err := mcpconn.Server{URL: cfg.URL, Client: client}.List(ctx)
	if err != nil {
		return appaction.App{}, fmt.Errorf("listing the tools of %s: %w", cfg.ID, err)
	}
	app := appaction.App{ID: cfg.ID, Name: cfg.Name}
	for _, t := range tools {
		app.Actions = append(app.Actions, appaction.Action{
			Name: t.Name, Title: t.Title, Description: t.Description, Kind: kindOf(t), Input: t.Schema,
			Run: func(ctx context.Context, c appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
				return cfg.call(ctx, c, t, input)
			},
		})
	}
	return app, nil
}

func kindOf(t mcpconn.Tool) appaction.Kind {
	switch {
	case t.Destructive || naming.Deletes(t.Name):
		return appaction.Delete
	case t.ReadOnly:
		return appaction.Read
	}
	return appaction.Write
}

func (cfg Config) call(ctx context.Context, c appaction.Connection, t mcpconn.Tool, input json.RawMessage) (json.RawMessage, error) {
	client, err := rest.Client(ctx, cfg.Client, c)
	if err != nil {
		return nil, err
	}
	var status unauthorized
	out, err := mcpconn.Server{URL: cfg.URL, Client: status.watch(client)}.Call(ctx, t, input)
	if _, lost := errors.AsType[*mcpconn.LostError](err); lost {
		return nil, fmt.Errorf("%w: %w", agent.ErrUnknown, err)
	}
	switch {
	case !errors.Is(err, mcpconn.ErrCredential):
		return out, err
	case status.Load():
		return nil, appaction.ErrReconnect
	}
	return nil, mcpconn.ErrCredential // a 403 is about one tool, not the connection
}

// unauthorized notes whether a server has answered 401.
type unauthorized struct{ atomic.Bool }

func (u *unauthorized) watch(c *http.Client) *http.Client {
	watched, next := *c, cmp.Or(c.Transport, http.DefaultTransport)
	watched.Transport = endpoint.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusUnauthorized {
			u.Store(true)
		}
		return resp, err
	})
	return &watched
}
