package appaction

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// A Caller is the conversation in which a tool is called. Inside a turn it
// comes from the turn.
type Caller struct {
	agent.Ref
	Channel  agent.ChannelKind
	Contact  agent.Contact
	Location *time.Location // of current_date and current_time; UTC by default

	// Message is the id of the contact's latest message. Outside a turn, a
	// change is confirmed only once it is another than at the summary. Calls
	// and web chat may leave it empty; other channels need it.
	Message string

	// Turn groups the calls that the model makes in one answer, so that the
	// changes which they prepare wait side by side. By default it is Message,
	// and without either each call stands alone.
	Turn string
}

type callerKey struct{}

// WithCaller returns a context in which [agent.Invoke] can run a tool outside a turn.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

func callerFrom(ctx context.Context) Caller {
	if t := agent.TurnFrom(ctx); t != nil {
		return Caller{Ref: t.Ref, Channel: t.Channel, Contact: t.Contact, Location: t.Location, Turn: t.ID}
	}
	c, _ := ctx.Value(callerKey{}).(Caller)
	c.Turn = cmp.Or(c.Turn, c.Message)
	return c
}

const callerNumber = "caller_number"

var callerVariables = map[string]func(Caller) string{
	callerNumber:      func(c Caller) string { return c.Contact.Phone },
	"contact_name":    func(c Caller) string { return c.Contact.Name },
	"contact_email":   func(c Caller) string { return c.Contact.Email },
	"conversation_id": func(c Caller) string { return c.Conversation },
	"channel":         func(c Caller) string { return string(cmp.Or(c.Channel, agent.ChannelMessaging)) },
}

// The layouts of the variables that tell the time.
var clockVariables = map[string]string{"current_date": time.DateOnly, "current_time": time.RFC3339}

func (s *Service) knowsVariable(name string) bool {
	return s.cfg.Variables[name] != nil || callerVariables[name] != nil || clockVariables[name] != ""
}

func (s *Service) variables(ctx context.Context, names []string, c Caller, now time.Time) (map[string]string, error) {
	vars := make(map[string]string, len(names))
	for _, name := range names {
		var value string
		if host := s.cfg.Variables[name]; host != nil && engine.Sandbox(ctx) != nil {
			value = "{{" + name + "}}" // an agent test does not reach the host's systems
		} else if host != nil {
			if err := contain.Call(func() (err error) { value, err = host(ctx, c); return err }); err != nil {
				return nil, fmt.Errorf("the variable %s: %w", name, err)
			}
		} else if layout := clockVariables[name]; layout != "" {
			value = now.In(cmp.Or(c.Location, time.UTC)).Format(layout)
		} else {
			value = callerVariables[name](c)
		}
		vars[name] = strings.TrimSpace(strings.ToValidUTF8(value, "\uFFFD"))
	}
	return vars, nil
}
