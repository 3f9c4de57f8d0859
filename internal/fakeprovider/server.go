// Package fakeprovider serves a stand-in model over the providers' wire formats,
// on loopback. It refuses the requests that the real APIs are known to refuse.
package fakeprovider

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

// Key is the credential that the servers want.
const Key = "fake-key-0123456789"

// A Server is one provider's API.
type Server struct {
	// Config reaches the server.
	Config agent.ModelConfig

	handler  http.Handler
	mu       sync.Mutex
	refusals []string
	stale    int
}

// Refusals returns why each request so far was refused as malformed.
func (s *Server) Refusals() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

// Stale returns how many requests were refused only because the prompt had
// changed since their thinking. A client can recover from that.
func (s *Server) Stale() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stale
}

// InProcess returns a configuration that reaches the server without a socket,
// as a test in a synctest bubble must.
func (s *Server) InProcess() agent.ModelConfig {
	cfg := s.Config
	cfg.Client = &http.Client{Transport: endpoint.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		s.handler.ServeHTTP(w, r)
		return w.Result(), nil
	})}
	return cfg
}

// A dialect is a wire format.
type dialect interface {
	authorized(http.Header) bool

	// parse checks a request, and returns it with the way to word its answer.
	parse(h http.Header, body []byte) (agent.ModelRequest, func(agent.ModelResponse) object, error)
}

type object = map[string]any

func serve(tb testing.TB, base, path string, d dialect, model agent.Model) *Server {
	tb.Helper()
	s := &Server{}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+base+path, func(w http.ResponseWriter, r *http.Request) {
		answer, status, err := s.handle(r, d, model)
		if err != nil {
			answer = object{"type": "error", "error": object{"type": "api_error", "message": err.Error()}}
			w.Header().Set("X-Should-Retry", "false") // spares tests the SDKs' backoff
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(answer) // the client may have gone
	})
	s.handler = mux
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	s.Config = agent.ModelConfig{Name: "fake", BaseURL: server.URL + base, Key: Key, Client: server.Client()}
	return s
}

func (s *Server) handle(r *http.Request, d dialect, model agent.Model) (object, int, error) {
	if !d.authorized(r.Header) {
		return nil, http.StatusUnauthorized, errors.New("incorrect API key")
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, http.StatusBadRequest, err
	}
	req, word, err := d.parse(r.Header, body)
	if err == nil {
		err = check(req)
	}
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if errors.Is(err, errStale) {
			s.stale++
		} else {
			s.refusals = append(s.refusals, err.Error())
		}
		return nil, http.StatusBadRequest, err
	}
	resp, err := model.Generate(r.Context(), req)
	if err != nil {
		return nil, http.StatusInternalServerError, err
	}
	return word(resp), http.StatusOK, nil
}

var toolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// check applies the rules that the formats share.
func check(req agent.ModelRequest) error {
	names := map[string]bool{}
	for _, tool := range req.Tools {
		var schema struct {
			Type                string
			OneOf, AnyOf, AllOf []json.RawMessage
		}
		switch err := json.Unmarshal(tool.Schema, &schema); {
		case !toolName.MatchString(tool.Name) || names[tool.Name]:
			return fmt.Errorf("tool name %q is invalid or repeated", tool.Name)
		case err != nil || schema.Type != "object" || schema.OneOf != nil || schema.AnyOf != nil || schema.AllOf != nil:
			return fmt.Errorf("the schema of %s is not plainly that of an object", tool.Name)
		}
		names[tool.Name] = true
	}
	var open []string // calls that await a result
	for i, m := range req.Messages {
		if m.Role == agent.RoleTool {
			k := slices.Index(open, m.CallID)
			if k < 0 {
				return fmt.Errorf("message %d is a result without a call: %q", i, m.CallID)
			}
			open = slices.Delete(open, k, k+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		for _, call := range m.Calls {
			var arguments map[string]json.RawMessage
			switch err := json.Unmarshal([]byte(call.Arguments), &arguments); {
			case !toolName.MatchString(call.Name):
				return fmt.Errorf("message %d: tool name %q is invalid", i, call.Name)
			case err != nil || arguments == nil:
				return fmt.Errorf("message %d: the arguments of %s are not an object", i, call.Name)
			}
			open = append(open, call.ID)
		}
	}
	switch n := len(req.Messages); {
	case len(open) > 0:
		return fmt.Errorf("calls without a result right after them: %q", open)
	case n == 0 || req.Messages[0].Role != agent.RoleUser || req.Messages[n-1].Role == agent.RoleAssistant:
		return errors.New("the messages must begin and end on the user's side")
	}
	return nil
}

// sign stands in for a provider's signature over JSON values.
func sign(values ...any) string {
	h := sha256.New()
	_ = json.NewEncoder(h).Encode(values) // they were parsed from JSON
	return fmt.Sprintf("%x", h.Sum(nil)[:12])
}
