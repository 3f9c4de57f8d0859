// Package agenttest has in-memory adapters for testing agents and hosts
// without a store or a channel.
package agenttest

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
)

// A Sender is an [agent.Sender] that keeps what it is given. The zero value is
// ready to use.
type Sender struct {
	mu   sync.Mutex
	sent []agent.Outgoing
}

// Send keeps m and answers with the id "sent-N", counting from 1.
func (s *Sender) Send(_ context.Context, m agent.Outgoing) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, m)
	return []string{"sent-" + strconv.Itoa(len(s.sent))}, nil
}

// Sent returns the messages so far, in order.
func (s *Sender) Sent() []agent.Outgoing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sent)
}

// Texts returns the text of each message so far, in order.
func (s *Sender) Texts() []string {
	var texts []string
	for _, m := range s.Sent() {
		texts = append(texts, m.Text)
	}
	return texts
}
