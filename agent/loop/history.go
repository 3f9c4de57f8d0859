package loop

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// rebuild turns the entries of earlier turns into a transcript. What the model
// called comes from the loop's notes, with the results right behind. What it
// said comes only from messages that were sent.
func (r *run) rebuild(history []agent.Entry) []agent.ModelMessage {
	messages := make([]agent.ModelMessage, 0, len(history))
	var last step // the latest step, of the turn lastTurn
	var lastTurn string
	var lastStep int
	for i := range history {
		e := &history[i]
		if e.Turn == r.turn.ID && e.Effect != nil {
			continue
		}
		if n, ok := r.keys.stepOf(e); ok {
			last, lastTurn, lastStep = step{}, e.Turn, n
			if !mayHave(e.Effect.Output, "calls", "opaque") {
				continue
			}
			if decode(e.Effect.Output, &last) == nil && len(last.Message.Calls) > 0 {
				messages = append(messages, r.exchange(n, last, history[i:])...)
			}
			continue
		}
		m, ok := r.show(e)
		if ok && m.Role == agent.RoleAssistant && e.Effect != nil && e.Turn == lastTurn {
			own := !e.Effect.Nested && e.Effect.Key == r.keys.reply(lastStep)
			if own && len(last.Message.Calls) == 0 {
				m.Opaque = last.Message.Opaque
			}
			// The calls show their own narration, and a message that the model wrote into them.
			ok = len(last.Message.Calls) == 0 || !own && !dictated(e, last.Message.Calls)
		}
		if ok {
			messages = append(messages, m)
		}
	}
	return messages
}

// exchange returns a step's calls and their results. entries begins with its note.
func (r *run) exchange(n int, s step, entries []agent.Entry) []agent.ModelMessage {
	turn := entries[0].Turn
	if sent := r.journal.effect(turn, r.keys.reply(n)); sent == nil || sent.Status != agent.StatusDone {
		s.Message.Text = ""
	}
	results, _ := r.recorded(turn, n, s, r.leftHalfDone(entries))
	return append([]agent.ModelMessage{s.Message}, results...)
}

// leftHalfDone reports whether, in the step whose note begins entries, a call
// that never ended had begun a write or a send.
func (r *run) leftHalfDone(entries []agent.Entry) bool {
	var begun, ended []string
	for i := 1; i < len(entries); i++ {
		e := &entries[i]
		if _, next := r.keys.stepOf(e); next {
			break
		}
		if e.Effect == nil || e.Turn != entries[0].Turn {
			continue
		}
		if call, _, nested := strings.Cut(e.Effect.ID, "/"); !nested {
			ended = append(ended, call)
		} else if e.Effect.Guarded {
			begun = append(begun, call)
		}
	}
	return slices.ContainsFunc(begun, func(call string) bool { return !slices.Contains(ended, call) })
}

// dictated reports whether a tool's message is made of the arguments of a call.
func dictated(e *agent.Entry, calls []agent.ToolCall) bool {
	texts := []string{e.Text}
	for _, part := range e.Parts {
		for _, option := range part.Options {
			texts = append(texts, option.Label)
		}
		texts = append(texts, part.URL)
	}
	return e.Effect.Nested && slices.ContainsFunc(calls, func(call agent.ToolCall) bool {
		return !slices.ContainsFunc(texts, func(text string) bool {
			return text != "" && !strings.Contains(call.Arguments, strconv.Quote(text))
		})
	})
}

// opening returns the turn's input, and what the host's code sent in this turn
// before the loop began.
func (r *run) opening(history []agent.Entry) (messages []agent.ModelMessage) {
	for i := range r.turn.Input {
		if m, ok := r.show(&r.turn.Input[i]); ok {
			messages = append(messages, m)
		}
	}
	if len(messages) == 0 {
		messages = append(messages, notice("An empty message arrived."))
	}
	for i := range history {
		if history[i].Turn != r.turn.ID || history[i].Effect == nil {
			continue
		}
		e := history[i]
		if _, begun := r.keys.stepOf(&e); begun {
			break
		}
		e.Author = agent.FromAutomation // a transcript cannot end with the model's own words
		if m, ok := r.show(&e); ok {
			messages = append(messages, m)
		}
	}
	return messages
}

// trim returns the most recent messages that fit the budget, never parting a
// call from its results.
func trim(messages []agent.ModelMessage, budget int) []agent.ModelMessage {
	start := len(messages)
	for i, m := range slices.Backward(messages) {
		if budget -= tokens(m); budget < 0 {
			break
		}
		if m.Role != agent.RoleTool {
			start = i
		}
	}
	return messages[start:]
}

func tokens(messages ...agent.ModelMessage) int {
	const overhead, bytesPerToken = 16, 4
	size := 0
	for _, m := range messages {
		size += overhead + len(m.Text)
		for _, call := range m.Calls {
			size += overhead + len(call.Name) + len(call.Arguments)
		}
		for _, opaque := range m.Opaque {
			size += len(opaque)
		}
	}
	return size / bytesPerToken
}

var callID = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,40}$`)

// portable mends, in place, what some provider would refuse in a transcript:
// a start without the user, and calls with a bad or reused id, a bad name or
// arguments that are no object. It gives each result the id of its call.
func portable(messages []agent.ModelMessage) []agent.ModelMessage {
	used := map[string]bool{}
	for i := range messages {
		calls := slices.Clone(messages[i].Calls)
		for k := range calls {
			call := &calls[k]
			for spare := len(used); used[call.ID] || !callID.MatchString(call.ID); spare++ {
				call.ID = "call" + strconv.Itoa(10_000+spare)
			}
			used[call.ID] = true
			call.Name = schema.ToolName(call.Name)
			if !strings.HasPrefix(strings.TrimSpace(call.Arguments), "{") || !json.Valid([]byte(call.Arguments)) {
				call.Arguments = "{}"
			}
			messages[i+1+k].CallID = call.ID
		}
		messages[i].Calls = calls
	}
	if messages[0].Role != agent.RoleUser {
		return slices.Insert(messages, 0, notice("Any earlier messages are left out."))
	}
	return messages
}
