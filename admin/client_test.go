package admin_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
)

type object = map[string]any

// A transport connects with a token and returns a way to call operations.
type transport func(t testing.TB, h *host, token string) func(operation string, request []byte) (body []byte, failed bool)

var statuses = map[string]int{
	"": 200, "invalid": 400, "unauthenticated": 401, "forbidden": 403, "not_found": 404, "method_not_allowed": 405,
	"conflict": 409, "stale_draft": 409, "tests_not_passed": 409, "too_large": 413, "limit_reached": 429, "internal": 500, "unavailable": 503,
}

func overHTTP(t testing.TB, h *host, token string) func(string, []byte) ([]byte, bool) {
	return func(operation string, request []byte) ([]byte, bool) {
		t.Helper()
		got := h.fetch(http.MethodPost, "/v1/"+operation, bytes.NewReader(request), "Authorization", "Bearer "+token)
		if got.status != http.StatusOK {
			expect.Equal(t, got.status, statuses[parse(got.body).text("error.code")])
		}
		return got.body, got.status != http.StatusOK
	}
}

func overMCP(t testing.TB, h *host, token string) func(string, []byte) ([]byte, bool) {
	session := h.connect(t, token)
	return func(operation string, request []byte) ([]byte, bool) {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: operation, Arguments: json.RawMessage(request)})
		if err != nil {
			t.Fatalf("%s: %v", operation, err)
		}
		if (result.StructuredContent == nil) != result.IsError {
			t.Errorf("%s: IsError is %v with the structured content %v", operation, result.IsError, result.StructuredContent)
		}
		return []byte(result.Content[0].(*mcp.TextContent).Text), result.IsError
	}
}

func eachTransport(t *testing.T, test func(*testing.T, transport)) {
	t.Run("http", func(t *testing.T) { test(t, overHTTP) })
	t.Run("mcp", func(t *testing.T) { test(t, overMCP) })
}

// everywhere runs test as the owner of the tenant acme, on each store and over each transport.
func everywhere(t *testing.T, test func(*testing.T, *host, *client)) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		eachTransport(t, func(t *testing.T, over transport) {
			h := newHost(t, open)
			test(t, h, h.owner(t, over, "acme"))
		})
	})
}

type response struct {
	status int
	header http.Header
	body   []byte
}

func (h *host) fetch(method, path string, body io.Reader, header ...string) response {
	req := expect.Must(http.NewRequestWithContext(h.t.Context(), method, h.server.URL+path, body))
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := h.server.Client().Do(req)
	expect.OK(err)
	defer resp.Body.Close()
	return response{resp.StatusCode, resp.Header, expect.Must(io.ReadAll(resp.Body))}
}

type bearing struct {
	token string
	next  http.RoundTripper
}

func (b bearing) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(r)
}

func (h *host) dial(token string) (*mcp.ClientSession, error) {
	return mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(h.t.Context(), &mcp.StreamableClientTransport{
		Endpoint:   h.server.URL + "/mcp",
		HTTPClient: &http.Client{Transport: bearing{token, h.server.Client().Transport}},
	}, nil)
}

func (h *host) connect(t testing.TB, token string) *mcp.ClientSession {
	session := expect.Must(h.dial(token))
	t.Cleanup(func() { _ = session.Close() })
	return session
}

// A client checks each answer against the OpenAPI document, and for secrets.
type client struct {
	t    testing.TB
	over transport
	send func(string, []byte) ([]byte, bool)
}

func (h *host) client(t testing.TB, over transport, tenant string, p agent.Principal) *client {
	return &client{t, over, over(t, h, h.token(tenant, p))}
}

func (h *host) owner(t testing.TB, over transport, tenant string) *client {
	return h.client(t, over, tenant, admin.Owner("olga"))
}

// call takes an object, or JSON as a string.
func (c *client) call(operation string, request any) answer {
	c.t.Helper()
	text, raw := request.(string)
	if !raw {
		text = string(expect.Must(json.Marshal(request)))
	}
	body, failed := c.send(operation, []byte(text))
	if bytes.Contains(body, []byte(secret)) {
		c.t.Errorf("%s gave away a secret: %s", operation, body)
	}
	if failed {
		conforms(c.t, "Error", body)
	} else {
		conforms(c.t, operation+"Response", body)
		if !raw {
			conforms(c.t, operation+"Request", []byte(text))
		}
	}
	return parse(body)
}

func (c *client) ok(operation string, request any) answer {
	c.t.Helper()
	a := c.call(operation, request)
	if a.text("error.code") != "" {
		c.t.Fatalf("%s: %s", operation, a.text("error"))
	}
	return a
}

// refused returns the error, which has the code and whose message has the words.
func (c *client) refused(code, words, operation string, request any) answer {
	c.t.Helper()
	a := c.call(operation, request)
	if a.text("error.code") != code || !strings.Contains(a.text("error.message"), words) {
		c.t.Errorf("%s: got %.500s, want the error %s with %q", operation, a.text(""), code, words)
	}
	return a.at("error")
}

// An answer is decoded JSON.
type answer struct{ value any }

func parse(body []byte) (a answer) {
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.UseNumber()
	if err := dec.Decode(&a.value); err != nil {
		panic(fmt.Sprintf("%v in %.200q", err, body))
	}
	return a
}

// at follows a path such as releases.0.number.
func (a answer) at(path string) answer {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		list, _ := a.value.([]any)
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			a.value = list[i]
		} else {
			fields, _ := a.value.(object)
			a.value = fields[step]
		}
	}
	return a
}

// text returns a string as it is, nothing as "", and anything else as JSON.
func (a answer) text(path string) string {
	v := a.at(path).value
	if text, ok := v.(string); ok || v == nil {
		return text
	}
	return string(expect.Must(json.Marshal(v)))
}

// each returns a field of each item of a list.
func (a answer) each(path, field string) (texts []string) {
	for _, item := range a.at(path).value.([]any) {
		texts = append(texts, answer{item}.text(field))
	}
	return texts
}

// is compares the values at paths, given as path, value, path, value.
func (a answer) is(t testing.TB, pairs ...string) answer {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := a.text(pairs[i]); got != pairs[i+1] {
			t.Errorf("%s is %q, want %q, in %.2000s", pairs[i], got, pairs[i+1], a.text(""))
		}
	}
	return a
}
