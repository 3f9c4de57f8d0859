package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/turnkeep/turnkeep/agent"
)

// A reply is what the sender posts or prints. Replace it with your provider's payload.
type reply struct {
	Conversation string       `json:"conversationId"`
	Text         string       `json:"text"`
	Parts        []agent.Part `json:"parts,omitempty"`

	// Key is the same on every try. It is not in an Idempotency-Key header,
	// with which net/http would post again by itself after a lost answer.
	Key string `json:"key"`
}

func encode(m agent.Outgoing) ([]byte, error) {
	body, err := json.Marshal(reply{m.Conversation, m.Text, m.Parts, m.Key})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", agent.ErrRejected, err)
	}
	return append(body, '\n'), nil
}

func newSender(rawURL, token string) (agent.Sender, error) {
	if rawURL == "" {
		return agent.SenderFunc(printReply), nil
	}
	if u, err := url.Parse(rawURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("-send wants an http:// or https:// URL")
	}
	return gateway{rawURL, token, &http.Client{
		Timeout:       30 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func printReply(_ context.Context, m agent.Outgoing) ([]string, error) {
	line, err := encode(m)
	if err == nil {
		_, err = os.Stdout.Write(line)
	}
	return nil, err
}

// A gateway posts replies to a URL. What matters in any sender is to tell a
// message that surely did not leave from one that may have.
type gateway struct {
	url, token string
	client     *http.Client
}

func (g gateway) Send(ctx context.Context, m agent.Outgoing) ([]string, error) {
	body, err := encode(m)
	if err != nil {
		return nil, err
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, g.url, bytes.NewReader(body))
	if err != nil {
		return nil, &agent.NotSentError{Err: err}
	}
	req.Header.Set("Content-Type", "application/json")
	if g.token != "" {
		req.Header.Set("Authorization", "Bearer "+g.token)
	}

	resp, err := g.client.Do(req)
	if err != nil {
		err = errors.Unwrap(err) // without the URL, which may hold a secret
		if !connected.Load() {
			return nil, &agent.NotSentError{Err: err}
		}
		return nil, err
	}
	defer resp.Body.Close()

	refusal := fmt.Errorf("the gateway answered %d", resp.StatusCode)
	switch status := resp.StatusCode; {
	case status < 300:
		var sent struct {
			IDs []string `json:"ids"`
		}
		_ = json.UnmarshalRead(io.LimitReader(resp.Body, maxBody), &sent) // it has left, with or without ids
		return sent.IDs, nil
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return nil, fmt.Errorf("%w: %w", agent.ErrRejected, refusal)
	case status >= 400 && status < 500, status == http.StatusServiceUnavailable:
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
		return nil, &agent.NotSentError{RetryAfter: time.Duration(seconds) * time.Second, Err: refusal}
	}
	return nil, refusal
}
