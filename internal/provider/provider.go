// Package provider holds what the model providers have in common.
package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

// Prepare checks cfg, and fills in its base URL and a confined client.
func Prepare(cfg agent.ModelConfig, baseURL string) (_ agent.ModelConfig, host string, err error) {
	cfg.BaseURL = cmp.Or(cfg.BaseURL, baseURL)
	cfg.Key = strings.TrimSpace(cfg.Key) // one read from a file ends in a newline
	cfg.Client = endpoint.Client(cfg.Client)
	if cfg.Name == "" {
		return cfg, "", fmt.Errorf("%w: the model has no Name", agent.ErrInvalid)
	}
	u, err := endpoint.Parse("the model's BaseURL", cfg.BaseURL)
	if err != nil {
		return cfg, "", err
	}
	return cfg, u.Hostname(), nil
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

// Providers report these with a plain 400, so only the words tell.
var (
	tooLong = regexp.MustCompile(`(?i)context[ _](length|window|size|limit)|prompt is too long|exceeds the maximum number of tokens`)
	badKey  = regexp.MustCompile(`(?i)API[ _]key[ _](not valid|invalid|expired)|valid API key`)
)

// Failure gives its kind to an SDK's error. resp is the last response, if any.
func Failure(ctx context.Context, err error, resp *http.Response, key string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if resp == nil || resp.StatusCode < 300 {
		return &agent.ModelError{Kind: agent.ErrModelOutage, Err: err}
	}
	body, _ := io.ReadAll(resp.Body) // the SDK has buffered it; without it the status must do
	e := &agent.ModelError{Kind: agent.ErrModelRejected, Status: resp.StatusCode}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		e.RetryAfter = time.Duration(seconds) * time.Second
	}
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusBadRequest && badKey.Match(body):
		e.Kind = agent.ErrModelCredential
		return e // the message would quote a part of the key
	case status == http.StatusForbidden:
		e.Kind = agent.ErrModelCredential
	case status == http.StatusTooManyRequests || status == http.StatusPaymentRequired:
		e.Kind = agent.ErrModelRateLimit
	case status >= 500 || status == http.StatusRequestTimeout || status == http.StatusConflict:
		e.Kind = agent.ErrModelOutage
	case status == http.StatusRequestEntityTooLarge || tooLong.Match(body):
		e.Kind = agent.ErrTooLarge
	}
	if text := message(body); text != "" {
		if key != "" {
			text = strings.ReplaceAll(text, key, "[key]")
		}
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
