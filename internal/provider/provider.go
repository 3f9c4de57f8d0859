// Package provider holds what the model providers have in common.
package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/endpoint"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

// Prepare checks cfg, and fills in its base URL and a confined client.
func Prepare(cfg agent.ModelConfig, baseURL string) (_ agent.ModelConfig, host string, err error) {
	cfg.BaseURL = cmp.Or(cfg.BaseURL, baseURL)
	cfg.Key = strings.TrimSpace(cfg.Key) // one read from a file ends in a newline
	cfg.Client = endpoint.Client(cfg.Client)
	cfg.Client.Transport = impatient(cfg.Client.Transport)
	if cfg.Name == "" {
		return cfg, "", fmt.Errorf("%w: the model has no Name", agent.ErrInvalid)
	}
	u, err := endpoint.Parse("the model's BaseURL", cfg.BaseURL)
	if err != nil {
		return cfg, "", err
	}
	return cfg, u.Hostname(), nil
}

// impatient stops an SDK from sleeping through a long Retry-After, which would
// hold a worker and end as a timeout. The turn's next attempt waits instead.
func impatient(next http.RoundTripper) http.RoundTripper {
	const patience = 10 * time.Second
	return endpoint.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && retryAfter(resp.Header) > patience {
			resp.Header.Set("X-Should-Retry", "false")
		}
		return resp, err
	})
}

func retryAfter(h http.Header) time.Duration {
	for _, text := range []string{h.Get("Retry-After-Ms") + "ms", h.Get("Retry-After") + "s"} {
		if wait, err := time.ParseDuration(text); err == nil {
			return max(wait, 0)
		}
	}
	if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

// Parameters returns a tool's schema as providers accept it: an object with
// properties, and no alternatives at the top. Validation keeps the whole schema.
func Parameters(tool agent.ToolSpec) (map[string]json.RawMessage, error) {
	var fields map[string]json.RawMessage
	if len(tool.Schema) > 0 {
		if err := json.Unmarshal(tool.Schema, &fields); err != nil {
			return nil, fmt.Errorf("%w: the schema of tool %q is not a JSON object", agent.ErrInvalid, tool.Name)
		}
	}
	if fields == nil {
		fields = map[string]json.RawMessage{}
	}
	for _, keyword := range []string{"$schema", "oneOf", "anyOf", "allOf", "not", "enum"} {
		delete(fields, keyword)
	}
	fields["type"] = json.RawMessage(`"object"`)
	if fields["properties"] == nil {
		fields["properties"] = json.RawMessage(`{}`)
	}
	return fields, nil
}

// Providers give these no status of their own, so only the words tell.
var (
	tooLong  = regexp.MustCompile(`(?i)context[ _](length|window|size|limit)|prompt is too long|exceeds the maximum number of tokens`)
	badKey   = regexp.MustCompile(`(?i)API[ _]key[ _](not valid|invalid|expired)|valid API key`)
	noCredit = regexp.MustCompile(`(?i)credit balance is too low`)
)

// Failure gives its kind to an SDK's error. resp is the last response, if any.
func Failure(ctx context.Context, err error, resp *http.Response, key string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	scrub := netguard.NewScrubber(key)
	if resp == nil || resp.StatusCode < 300 {
		return &agent.ModelError{Kind: agent.ErrModelOutage, Err: scrub.Error(netguard.Cause(err))}
	}
	body, _ := io.ReadAll(resp.Body) // the SDK has buffered it; without it the status must do
	e := &agent.ModelError{Kind: agent.ErrModelRejected, Status: resp.StatusCode, RetryAfter: retryAfter(resp.Header)}
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusBadRequest && badKey.Match(body):
		e.Kind = agent.ErrModelCredential
		return e // the message would quote a part of the key
	case status == http.StatusForbidden:
		e.Kind = agent.ErrModelCredential
	case status == http.StatusTooManyRequests && bytes.Contains(body, []byte("Request too large")):
		e.Kind = agent.ErrTooLarge // for a whole minute's allowance, so waiting cannot help
	case status == http.StatusTooManyRequests || status == http.StatusPaymentRequired || noCredit.Match(body):
		e.Kind = agent.ErrModelRateLimit
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusConflict:
		e.Kind = agent.ErrModelOutage
	case status == http.StatusRequestEntityTooLarge || tooLong.Match(body):
		e.Kind = agent.ErrTooLarge
	}
	if text := scrub.Text(message(body)); text != "" {
		e.Err = errors.New(strings.ToValidUTF8(text[:min(len(text), 400)], ""))
	}
	return e
}

// explanation finds the message in the error bodies of OpenAI, Anthropic,
// Gemini, vLLM and Ollama, which all nest it differently.
var explanation = regexp.MustCompile(`"(?:message|error)"\s*:\s*("(?:[^"\\]|\\.)*")`)

func message(body []byte) (text string) {
	if m := explanation.FindSubmatch(body); m != nil && json.Unmarshal(m[1], &text) == nil {
		return text
	}
	return ""
}
