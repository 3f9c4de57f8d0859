package mcpconn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnkeep/turnkeep/internal/endpoint"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

// A session is one connection, and what it has seen of the server's answers.
type session struct {
	*mcp.ClientSession
	secrets netguard.Scrubber

	mu     sync.Mutex
	status int    // of the last POST; 0 while there is none
	body   []byte // all that was read since the last POST began
}

func (s Server) connect(ctx context.Context) (*session, error) {
	u, err := endpoint.Parse("the MCP server's URL", s.URL)
	if err != nil {
		return nil, err
	}
	c := &session{secrets: scrubber(s.Header, u.Query())}
	client := endpoint.Client(s.Client)
	client.Transport = c.watch(client.Transport, s.Header)
	// Both multiple round trips and an OAuth handler would send a call again.
	options := &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true}}
	transport := &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: client, DisableStandaloneSSE: true, MaxRetries: 2}
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "turnkeep", Version: "1"}, options).Connect(ctx, transport, nil)
	if err != nil {
		return nil, c.explain(err)
	}
	return c, nil
}

func (c *session) close() { _ = c.Close() } // the operation's result stands either way

func (c *session) watch(next http.RoundTripper, header http.Header) http.RoundTripper {
	return endpoint.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		for name, values := range header {
			req.Header[http.CanonicalHeaderKey(name)] = values
		}
		// With either of these net/http takes a POST to be safe to send again.
		req.Header.Del("Idempotency-Key")
		req.Header.Del("X-Idempotency-Key")
		asks := req.Method == http.MethodPost && expectsAnswer(req)
		if asks {
			c.reset(0)
		}
		resp, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		if asks {
			c.reset(resp.StatusCode)
		}
		resp.Body = teeBody{io.TeeReader(resp.Body, c), resp.Body}
		return resp, nil
	})
}

// expectsAnswer tells a request from a notification or a response, whose
// status says nothing about the call that is under way.
func expectsAnswer(req *http.Request) bool {
	var message struct {
		ID     json.RawMessage
		Method string
	}
	body, err := req.GetBody()
	return err == nil && json.NewDecoder(body).Decode(&message) == nil && message.ID != nil && message.Method != ""
}

type teeBody struct {
	io.Reader
	io.Closer
}

func (c *session) reset(status int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.status, c.body = status, nil
}

func (c *session) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.body = append(c.body, p...)
	return len(p), nil
}

func (c *session) lastStatus() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

// structured returns the last answer's structured content as it was sent. The
// SDK's copy has passed through float64, which changes large ids.
func (c *session) structured() json.RawMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	messages := [][]byte{c.body} // plain JSON, or else an event stream
	var event []byte
	for line := range bytes.Lines(c.body) {
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			event = append(event, data...)
		} else if len(bytes.TrimSpace(line)) == 0 {
			messages, event = append(messages, event), nil
		}
	}
	for _, raw := range append(messages, event) {
		var m struct {
			Result struct{ StructuredContent json.RawMessage }
		}
		if json.Unmarshal(raw, &m) == nil && m.Result.StructuredContent != nil {
			return m.Result.StructuredContent
		}
	}
	return nil
}

// explain returns err without secrets, or the refusal that caused it.
func (c *session) explain(err error) error {
	if status := c.lastStatus(); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return fmt.Errorf("%w (HTTP %d)", ErrCredential, status)
	}
	return &redacted{c.secrets.Text(err.Error()), err}
}

// A redacted error matches its cause's sentinels, but does not give the cause away.
type redacted struct {
	text  string
	cause error
}

func (e *redacted) Error() string { return e.text }

func (e *redacted) Is(target error) bool { return errors.Is(e.cause, target) }

// scrubber removes the header's values and those of a URL's query. Short ones
// are no secrets, and would match ordinary text.
func scrubber(header http.Header, query url.Values) netguard.Scrubber {
	values := slices.Concat(slices.AppendSeq(slices.Collect(maps.Values(header)), maps.Values(query))...)
	return netguard.NewScrubber(slices.DeleteFunc(values, func(v string) bool { return len(v)-strings.LastIndex(v, " ") <= 8 })...)
}
