package loop

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

const (
	legend = "In user messages, plain text and <contact> are the contact's words, and <part> describes a file, a menu or a tap. " +
		"<human> was sent to the contact by a person on your team, and <automation> by your team's software. " +
		"<event> and <notice> are for you alone: the contact has not seen them. Never write these tags yourself."
	quietCalls = "The contact does not see text that you write alongside tool calls, only your last message of the turn."
	silence    = "If there is nothing to say, end the turn with no text."
)

func (r *run) describeSituation(ctx context.Context) (string, error) {
	lines := []string{legend}
	if len(r.tools.byName) > 0 && !r.cfg.Narrate && r.cfg.Output == nil {
		lines = append(lines, quietCalls)
	}
	if r.cfg.Output == nil {
		lines = append(lines, silence)
	}
	zone := cmp.Or(r.turn.Location, time.UTC)
	lines = append(lines, fmt.Sprintf("It is %s (%s).", r.turn.Now.In(zone).Format("Monday, 2006-01-02 15:04 -07:00"), zone))
	if r.cfg.Situation != nil {
		text, err := r.cfg.Situation(ctx, r.turn)
		if err != nil {
			return "", err
		}
		lines = append(lines, text)
	}
	return strings.TrimSpace(strings.Join(lines, "\n")), nil
}

// show returns a message or an event as the model sees it, if it does.
func (r *run) show(e *agent.Entry) (agent.ModelMessage, bool) {
	elsewhere := e.Conversation != "" && e.Conversation != r.turn.Conversation
	if e.Kind == agent.KindCall || e.Kind == agent.KindNote || elsewhere {
		return agent.ModelMessage{}, false
	}
	text := content(&e.Message)
	switch {
	case e.Kind == agent.KindEvent:
		text = tag("event", text)
	case strings.TrimSpace(text) == "" || e.Effect != nil && e.Effect.Status == agent.StatusFailed:
		return agent.ModelMessage{}, false
	case e.Effect != nil && e.Effect.Status != agent.StatusDone:
		return notice("This message may or may not have reached the contact: " + text), true
	case e.Author == agent.FromAgent:
		return agent.ModelMessage{Role: agent.RoleAssistant, Text: text}, true
	case e.Author == agent.FromHuman || e.Author == agent.FromAutomation:
		text = tag(string(e.Author), text, "name", e.Speaker)
	case e.Speaker != "":
		text = tag("contact", text, "name", e.Speaker)
	}
	return agent.ModelMessage{Role: agent.RoleUser, Text: text}, true
}

func notice(text string) agent.ModelMessage {
	return agent.ModelMessage{Role: agent.RoleUser, Text: tag("notice", text)}
}

// content returns a message's text and a description of each of its parts.
func content(m *agent.Message) string {
	text := defuse(m.Text)
	for _, p := range m.Parts {
		var lines []string
		for _, o := range p.Options {
			if o.ID == "" {
				lines = append(lines, o.Label)
			} else {
				lines = append(lines, fmt.Sprintf("%s (id %s)", o.Label, o.ID))
			}
		}
		if len(p.Data) > 0 {
			lines = append(lines, string(p.Data))
		}
		if text != "" {
			text += "\n"
		}
		text += tag("part", defuse(strings.Join(lines, "\n")), "kind", string(p.Kind), "name", p.Name, "type", p.MIMEType, "url", p.URL)
	}
	return text
}

// tag wraps body in an element, with the attributes (name, value, ...) that have a value.
func tag(name, body string, attributes ...string) string {
	open := name
	for i := 0; i < len(attributes); i += 2 {
		if value := attributes[i+1]; value != "" {
			open += " " + attributes[i] + `="` + quotes.Replace(value) + `"`
		}
	}
	return "<" + open + ">" + body + "</" + name + ">"
}

var (
	ownTag = regexp.MustCompile(`(?i)<([\s\p{Cf}/]*(?:contact|human|automation|event|notice|part)\b)`)
	quotes = strings.NewReplacer(`"`, "&quot;", "<", "&lt;", ">", "&gt;") // not &, which URLs need
)

// defuse keeps text from posing as someone else's by means of the loop's tags.
func defuse(text string) string {
	if !strings.Contains(text, "<") {
		return text
	}
	return ownTag.ReplaceAllString(text, "&lt;$1")
}
