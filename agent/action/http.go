package action

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

const (
	maxHTTPTime = 120 * time.Second
	maxJSONBody = 1 << 20
	maxTextBody = 200 << 10 // however it is escaped, a turn's journal can hold it
)

type httpRequest struct {
	Method         string          `json:"method,omitempty" jsonschema:"GET by default"`
	URL            string          `json:"url"`
	Query          object          `json:"query,omitempty" jsonschema:"values, or lists of values, to add to the URL"`
	Headers        object          `json:"headers,omitempty"`
	Body           json.RawMessage `json:"body,omitempty" jsonschema:"text is sent as it is, and anything else as JSON or as a form"`
	TimeoutSeconds float64         `json:"timeoutSeconds,omitempty" jsonschema:"120 by default and at most"`
}

type httpResult struct {
	Status    int             `json:"status"`
	Data      json.RawMessage `json:"data"`
	Truncated bool            `json:"truncated,omitzero"`
}

type requester struct {
	client *http.Client
	vault  agent.Credentials
}

func httpAction(c Config) agent.Action {
	r := requester{netguard.Policy(c.AllowNetworks).Client(), c.Credentials}
	return Func(HTTP, "Send an HTTP request. Any status is a result.", agent.Write, r.send)
}

func (r requester) send(ctx context.Context, in httpRequest) (httpResult, error) {
	if in.TimeoutSeconds < 0 || in.TimeoutSeconds > maxHTTPTime.Seconds() {
		return httpResult{}, invalid("timeoutSeconds is %v, want 0 to %v", in.TimeoutSeconds, maxHTTPTime.Seconds())
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(in.TimeoutSeconds*float64(time.Second)), maxHTTPTime))
	defer cancel()
	req, err := in.build(ctx)
	if err != nil {
		return httpResult{}, err
	}
	client, scrub, err := r.authorize(ctx, req.URL.String())
	if err != nil {
		return httpResult{}, &agent.NotSentError{Err: err}
	}
	call := agent.CallFrom(ctx)
	writes := !netguard.Reads(req.Method) && (call == nil || !call.Action.Class.ReadOnly())

	resp, err := client.Do(req)
	if err != nil {
		err = netguard.Cause(err)
		if _, notSent := errors.AsType[*agent.NotSentError](err); writes && !notSent {
			err = fmt.Errorf("%w: %w", agent.ErrUnknown, err)
		}
		return httpResult{}, scrub.Error(fmt.Errorf("%s %s: %w", req.Method, req.URL.Host, err))
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxJSONBody+1))
	if err != nil && !writes { // of a write, the status is the outcome
		return httpResult{}, scrub.Error(fmt.Errorf("%s %s: reading the answer: %w", req.Method, req.URL.Host, err))
	}
	return result(resp, body, err != nil || len(body) > maxJSONBody, scrub)
}

// authorize resolves the step's credential, if it has one.
func (r requester) authorize(ctx context.Context, url string) (*http.Client, netguard.Scrubber, error) {
	s := ScopeFrom(ctx)
	if s.Credential == "" {
		return r.client, netguard.Scrubber{}, nil
	}
	cred, err := agent.ResolveCredential(ctx, r.vault, s.Tenant, s.Credential, url)
	return netguard.Authorized(r.client, cred), netguard.NewScrubber(cred.Secret.Reveal()), err
}

func result(resp *http.Response, body []byte, cut bool, scrub netguard.Scrubber) (out httpResult, err error) {
	out = httpResult{Status: resp.StatusCode, Truncated: cut}
	kind, params, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")) // an unreadable one says nothing
	// Servers often name a legacy charset for what is UTF-8.
	if charset, err := htmlindex.Get(params["charset"]); err == nil && !utf8.Valid(body) {
		body, _ = charset.NewDecoder().Bytes(body) // what it cannot read becomes U+FFFD
	}
	text := strings.ToValidUTF8(strings.TrimPrefix(string(body), "\uFEFF"), "\uFFFD")
	trimmed := strings.TrimSpace(text)
	switch {
	case trimmed == "":
	case !cut && (trimmed[0] == '{' || trimmed[0] == '[' || strings.Contains(kind, "json")) && json.Valid([]byte(text)):
		out.Data = scrub.JSON([]byte(text))
	default:
		if text = scrub.Text(text); len(text) > maxTextBody {
			text, out.Truncated = strings.ToValidUTF8(text[:maxTextBody], ""), true
		}
		out.Data, err = encode(text)
	}
	return out, err
}

// build makes the request. Its errors quote no URL and no header value.
func (in httpRequest) build(ctx context.Context) (*http.Request, error) {
	u, err := netguard.ParseURL(in.URL)
	if err != nil {
		return nil, err
	}
	query, err := form("query", in.Query)
	if err != nil {
		return nil, err
	}
	if u.RawQuery != "" && len(query) > 0 {
		u.RawQuery += "&"
	}
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20") + query.Encode()

	fields, err := form("headers", in.Headers)
	if err != nil {
		return nil, err
	}
	header := http.Header{}
	for name, values := range fields {
		for _, value := range values {
			if strings.ContainsAny(value, "\r\n\x00") {
				return nil, invalid("headers.%s: the value has a line break or a NUL", name)
			}
			header.Add(name, value)
		}
	}
	body, err := in.body(header)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, strings.ToUpper(in.Method), u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, invalid("%v", netguard.Cause(err))
	}
	req.Header = header
	return req, nil
}

// body encodes the body as the header's content type says, or sets that type.
func (in httpRequest) body(header http.Header) ([]byte, error) {
	var text string
	var fields object
	kind := header.Get("Content-Type")
	switch {
	case len(in.Body) == 0 || string(in.Body) == "null":
		return nil, nil
	case json.Unmarshal(in.Body, &text) == nil:
		header.Set("Content-Type", cmp.Or(kind, "text/plain; charset=utf-8"))
		return []byte(text), nil
	case strings.HasPrefix(strings.ToLower(kind), "application/x-www-form-urlencoded") && json.Unmarshal(in.Body, &fields) == nil:
		values, err := form("body", fields)
		return []byte(values.Encode()), err
	}
	header.Set("Content-Type", cmp.Or(kind, "application/json"))
	return in.Body, nil
}

// form gives each field's values as text. A list is several values, and null none.
func form(path string, fields object) (url.Values, error) {
	values := url.Values{}
	for name, raw := range fields {
		var items []json.RawMessage
		if json.Unmarshal(raw, &items) != nil {
			items = []json.RawMessage{raw}
		}
		for _, item := range items {
			text := string(item)
			switch item[0] {
			case '{', '[':
				return nil, invalid("%s.%s: want text, a number, a boolean or a list of those", path, name)
			case 'n':
				continue
			case '"':
				_ = json.Unmarshal(item, &text) // it was decoded once already
			}
			values.Add(name, text)
		}
	}
	return values, nil
}
