package testkit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
)

// Transport is an [http.RoundTripper] that never sends anything. It answers
// from the test's mocks for [action.HTTP], and the test's checks see each
// request as a run of that action.
//
// Go code that bypasses [agent.Turn.Call] is outside the sandbox. Give its
// client this transport, and its requests the context that the agent got.
type Transport struct{}

// RoundTrip implements [http.RoundTripper].
func (Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	input, err := describeRequest(req)
	if err != nil {
		return nil, err
	}
	ctx := req.Context()
	s, ok := ctx.Value(sandboxKey{}).(*sandbox)
	if !ok {
		return nil, errors.New("testkit: the request belongs to no test; make it with the agent's context")
	}
	output, err := s.intercept(ctx, &agent.Call{Action: agent.Action{Name: action.HTTP}, Input: input, Parent: agent.CallFrom(ctx)}, nil)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Status  int               `json:"status"`
		Headers map[string]string `json:"headers"`
		Data    json.RawMessage   `json:"data"`
	}
	if err := json.Unmarshal(output, &answer); err != nil {
		return nil, fmt.Errorf("testkit: the mock's output is not {status, headers, data}: %w", err)
	}
	header, body := http.Header{"Content-Type": {"application/json"}}, []byte(answer.Data)
	if text := ""; json.Unmarshal(body, &text) == nil {
		header, body = http.Header{"Content-Type": {"text/plain; charset=utf-8"}}, []byte(text)
	}
	for name, value := range answer.Headers {
		header.Set(name, value)
	}
	status := cmp.Or(answer.Status, http.StatusOK)
	return &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: req,
		Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}, nil
}

// describeRequest returns the input with which a step would make the request.
func describeRequest(req *http.Request) (json.RawMessage, error) {
	in := struct {
		Method  string            `json:"method"`
		URL     string            `json:"url"`
		Headers map[string]string `json:"headers"`
		Body    json.RawMessage   `json:"body,omitempty"`
	}{Method: cmp.Or(req.Method, http.MethodGet), URL: req.URL.String(), Headers: map[string]string{}}
	for name, values := range req.Header {
		in.Headers[name] = strings.Join(values, ", ")
	}
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if in.Body, err = io.ReadAll(req.Body); err != nil {
			return nil, err
		}
		if len(in.Body) > 0 && !json.Valid(in.Body) {
			in.Body, _ = json.Marshal(string(in.Body)) // a string always encodes
		}
	}
	return json.Marshal(in)
}
