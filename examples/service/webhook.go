package main

import (
	"bytes"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
)

const maxBody = 1 << 20

// A delivery is what the webhook takes. Replace it with your provider's payload.
type delivery struct {
	Conversation string       `json:"conversationId"`
	ID           string       `json:"id"`
	Author       agent.Author `json:"author"`
	Text         string       `json:"text"`
	Parts        []agent.Part `json:"parts"`
	Urgent       bool         `json:"urgent"`
	EchoOf       string       `json:"echoOf"`
}

// webhook answers 202 once a message is durable. With no token it takes none.
func webhook(rt *turnkeep.Runtime, token string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Check your provider's signature here instead.
		if token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "the webhook's bearer token is missing or wrong", http.StatusUnauthorized)
			return
		}
		m, err := readMessage(w, r)
		if err == nil {
			err = rt.Receive(r.Context(), m)
		}
		switch {
		case err == nil:
			w.WriteHeader(http.StatusAccepted)
		case errors.Is(err, agent.ErrTooLarge):
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		case errors.Is(err, agent.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, agent.ErrLimit):
			http.Error(w, err.Error(), http.StatusTooManyRequests)
		default:
			slog.Warn("a message was not accepted", "error", err)
			http.Error(w, "the message may not be stored; deliver it again", http.StatusServiceUnavailable)
		}
	}
}

func readMessage(w http.ResponseWriter, r *http.Request) (m turnkeep.Message, _ error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return m, fmt.Errorf("%w: the body has over %d bytes", agent.ErrTooLarge, maxBody)
	} else if err != nil {
		return m, err
	}
	var d delivery
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &d, json.RejectUnknownMembers(true)); err != nil {
		return m, fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	if d.Conversation == "" || d.ID == "" {
		return m, fmt.Errorf("%w: conversationId is required, and so is id, by which a redelivery is recognised", agent.ErrInvalid)
	}
	m = turnkeep.Message{
		Tenant: tenant, Conversation: d.Conversation, ID: d.ID, Author: d.Author,
		Text: d.Text, Parts: d.Parts, Urgent: d.Urgent, EchoOf: d.EchoOf,
	}
	if parent := r.Header.Get("Traceparent"); parent != "" {
		m.Metadata = map[string]string{"traceparent": parent} // the turn's trace links to it
	}
	return m, nil
}
