package loop

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnkeep/turnkeep/agent"
)

// What the model reads in place of a result.
const (
	resultFailed  = "Error: "
	resultUnknown = "The outcome is unknown: this may or may not have taken effect. Do not repeat it. Tell the contact that the team will check."
	resultPartial = "The turn was interrupted, and some or all of this may have taken effect. Check before you repeat it."
	resultMissing = "The turn ended before this had a result. It changed nothing."
	resultOutput  = "Received. The contact saw only the messages that follow, if any."
)

// A step is the note that the loop keeps of one answer of the model.
type step struct {
	Message   agent.ModelMessage `json:"message"`
	Usage     agent.Usage        `json:"usage,omitzero"`
	Truncated bool               `json:"truncated,omitzero"`

	// Failures are the errors that the model had read of the previous step's
	// calls, by position. The journal has no entry for a refused call or a failed read.
	Failures map[int]string `json:"failures,omitempty"`
}

// mayHave reports whether a note can have one of the fields. Most have none
// that a transcript needs, and looking costs far less than decoding.
func mayHave(note []byte, fields ...string) bool {
	return slices.ContainsFunc(fields, func(name string) bool { return bytes.Contains(note, []byte(`"`+name+`"`)) })
}

// decode reads what the journal holds, which was judged when it was written.
func decode(data []byte, v any) error {
	return jsonv2.Unmarshal(data, v, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

// keys names a loop's effects by their position, because models reuse call ids.
type keys string

func (k keys) step(n int) string    { return string(k) + strconv.Itoa(n) }
func (k keys) reply(n int) string   { return k.step(n) + ".reply" }
func (k keys) call(n, i int) string { return k.step(n) + "." + strconv.Itoa(i) }

// stepOf returns the number of the step whose note e is.
func (k keys) stepOf(e *agent.Entry) (int, bool) {
	if e.Kind != agent.KindNote || e.Effect == nil || e.Effect.Nested {
		return 0, false
	}
	number, ours := strings.CutPrefix(e.Effect.Key, string(k))
	n, err := strconv.Atoi(number)
	return n, ours && err == nil
}

// A journal finds effects by turn and key.
type journal map[[2]string]*agent.Effect

// index collects the keyed effects that loops made themselves. Those of t are
// nested in the call that ctx is in, if this loop is running as a tool.
func index(ctx context.Context, t *agent.Turn, history []agent.Entry) journal {
	var scope string
	if c := agent.CallFrom(ctx); c != nil {
		scope = strings.TrimPrefix(c.ID, t.ID+"/") + "/"
	}
	j := make(journal, len(history))
	for _, entries := range [][]agent.Entry{t.Earlier, history} {
		for i := range entries {
			turn, e := entries[i].Turn, entries[i].Effect
			if e == nil || e.Key == "" {
				continue
			}
			id, inScope := e.ID, true
			if turn == t.ID {
				id, inScope = strings.CutPrefix(id, scope)
			}
			if inScope && !strings.Contains(id, "/") {
				j[[2]string{turn, e.Key}] = e
			}
		}
	}
	return j
}

func (j journal) effect(turn, key string) *agent.Effect { return j[[2]string{turn, key}] }

// recorded returns a result for every call of s, which is step n of a turn, and
// whether the model has read them. partial says that a call which has no entry
// may have begun something.
func (r *run) recorded(turn string, n int, s step, partial bool) (results []agent.ModelMessage, read bool) {
	var next step
	if e := r.journal.effect(turn, r.keys.step(n+1)); e != nil {
		read = !mayHave(e.Output, "failures") || decode(e.Output, &next) == nil
	}
	for i, call := range s.Message.Calls {
		result := failure(resultMissing)
		switch e := r.journal.effect(turn, r.keys.call(n, i)); {
		case next.Failures[i] != "":
			result = failure(next.Failures[i])
		case e != nil:
			result = r.outcome(e)
		case call.Name == OutputTool:
			result = agent.ModelMessage{Role: agent.RoleTool, Text: resultOutput}
		case partial:
			result = failure(resultPartial)
		}
		results = append(results, result)
	}
	return results, read
}

func (r *run) outcome(e *agent.Effect) agent.ModelMessage {
	switch e.Status {
	case agent.StatusDone:
		return r.success(e.Output)
	case agent.StatusFailed:
		return failure(resultFailed + e.Error)
	default:
		return failure(resultUnknown)
	}
}

// success shows a result as JSON, or as bare text if it is a string.
func (r *run) success(out json.RawMessage) agent.ModelMessage {
	var text string
	switch {
	case len(out) == 0:
		text = "Done."
	case out[0] != '"' || decode(out, &text) != nil:
		text = string(out)
	}
	if limit := r.cfg.MaxResultBytes; len(text) > limit {
		text = fmt.Sprintf("%s\n[cut: %d more bytes]", strings.ToValidUTF8(text[:limit], ""), len(text)-limit)
	}
	return agent.ModelMessage{Role: agent.RoleTool, Text: text}
}

func failure(text string) agent.ModelMessage {
	return agent.ModelMessage{Role: agent.RoleTool, Text: text, Failed: true}
}
