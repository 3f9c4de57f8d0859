// Package rest sends an action's HTTP request, a write at most once, and says
// what its failure means.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/shape"
	"github.com/turnkeep/turnkeep/internal/endpoint"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

// errorRoom is how much of a refusal's body is kept, in characters.
const errorRoom = 440

// A Request is what to send.
type Request struct {
	Method, URL string
	Header      http.Header
	Body        []byte
}

// Client returns the host's client for a connection. Its errors say that nothing was sent.
func Client(ctx context.Context, clients appaction.ClientFunc, c appaction.Connection) (*http.Client, error) {
	client, err := clients(ctx, c)
	if err == nil && client == nil {
		err = errors.New("the host has no client for the connection")
	}
	if err != nil {
		return nil, &agent.NotSentError{Err: err}
	}
	return client, nil
}

// Do sends r and returns the body of a success, which need not be JSON. Its
// errors are those that [appaction.Action.Run] describes.
func Do(ctx context.Context, clients appaction.ClientFunc, c appaction.Connection, r Request) (json.RawMessage, error) {
	client, err := Client(ctx, clients, c)
	if err != nil {
		return nil, err
	}
	var p progress
	req, err := http.NewRequestWithContext(p.trace(ctx), r.Method, r.URL, nil)
	if err != nil {
		return nil, netguard.Cause(err)
	}
	req.Header.Set("Accept", "application/json, */*;q=0.1")
	maps.Copy(req.Header, r.Header)
	write := !netguard.Reads(r.Method)
	if call := agent.CallFrom(ctx); call != nil {
		write = !call.Action.Class.ReadOnly() // the host may have overruled the method
	}
	// net/http sends a request again if it can rewind it and takes it to be
	// harmless, by its method or an idempotency key. This body cannot be rewound.
	if len(r.Body) > 0 || write && (netguard.Reads(r.Method) || len(req.Header["Idempotency-Key"])+len(req.Header["X-Idempotency-Key"]) > 0) {
		req.Body, req.ContentLength = io.NopCloser(watched{bytes.NewReader(r.Body), &p.bodyRead}), int64(len(r.Body))
	}
	client = endpoint.Client(client)
	if write {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	resp, err := client.Do(req)
	if err != nil {
		// A transport of the host's may report no progress, but cannot send a body without reading it.
		if err = netguard.Cause(err); !p.connected.Load() && (p.dialled.Load() || len(r.Body) > 0 && !p.bodyRead.Load() || errors.Is(err, appaction.ErrReconnect)) {
			return nil, &agent.NotSentError{Err: err}
		}
		return nil, fmt.Errorf("%w: %w", agent.ErrUnknown, err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case resp.StatusCode/100 != 2 && (!write || resp.StatusCode != http.StatusSeeOther):
		return nil, refusal(resp.StatusCode, body, write)
	case err == nil:
		return body, nil
	case write:
		return nil, nil // it was done; only the details are lost
	case tooLarge:
		return nil, errors.New("the answer is too large; ask for less")
	}
	return nil, fmt.Errorf("%w: %w", agent.ErrUnknown, err)
}

func refusal(status int, body []byte, write bool) error {
	err := fmt.Errorf("HTTP %d", status)
	if len(body) > 0 {
		err = fmt.Errorf("%w: %s", err, shape.Shape(body, nil, errorRoom).JSON)
	}
	switch {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%w: %w", appaction.ErrReconnect, err)
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return &agent.NotSentError{Err: err}
	case status >= 500 && status != http.StatusNotImplemented || write && status == http.StatusFound:
		// A gateway says this also when it has lost the app's answer.
		return fmt.Errorf("%w: %w", agent.ErrUnknown, err)
	}
	return err
}

// progress is how far a request got.
type progress struct{ dialled, connected, bodyRead atomic.Bool }

func (p *progress) trace(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { p.dialled.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { p.connected.Store(true) },
	})
}

type watched struct {
	r    io.Reader
	read *atomic.Bool
}

func (w watched) Read(p []byte) (int, error) {
	w.read.Store(true)
	return w.r.Read(p)
}
