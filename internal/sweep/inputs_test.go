package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/internal/expect"
)

type object = map[string]any

var (
	syllables = strings.Fields(`a ba con de er fi go ha is jo ka li mo nu or pe qu ri st tu ñá ü ção да нет 予約 確認 نعم 🙂 "q" <b> 42 7,50€ \`)
	types     = []string{"string", "string", "string", "integer", "number", "boolean"}
)

func marshal(v any) json.RawMessage { return expect.Must(json.Marshal(v)) }

// times returns a usual number of things, at the world's size.
func times[T any](w *world, usual int, f func(i int) T) []T {
	values := make([]T, usual*w.size)
	for i := range values {
		values[i] = f(i)
	}
	return values
}

// phrase returns n words on average.
func (w *world) phrase(n int) string {
	var b strings.Builder
	for range 1 + w.rand.IntN(2*n) {
		for range 1 + w.rand.IntN(3) {
			b.WriteString(syllables[w.rand.IntN(len(syllables))])
		}
		b.WriteByte(' ')
	}
	return b.String() + "end of text"
}

func (w *world) text() string { return w.phrase(words * w.size) }

func (w *world) id() string { return fmt.Sprintf("%x", w.rand.Uint64()) }

func (w *world) newRef() agent.Ref { return agent.Ref{Tenant: tenant, Conversation: "+" + w.id()} }

// anyRef returns one of the stored conversations.
func (w *world) anyRef() agent.Ref { return w.refs[w.rand.IntN(len(w.refs))] }

func (w *world) message(to agent.Ref, text string) agent.Message {
	return agent.Message{Tenant: to.Tenant, Conversation: to.Conversation, ID: w.id(), Text: text, Metadata: map[string]string{"delivery": w.id()}}
}

// dialogue returns the past of a conversation.
func (w *world) dialogue(ref agent.Ref, usual int) []agent.Message {
	return times(w, usual, func(int) agent.Message {
		m := w.message(ref, w.phrase(words))
		m.Author = []agent.Author{agent.FromContact, agent.FromAgent}[w.rand.IntN(2)]
		return m
	})
}

// listing returns a document, or an answer of an app.
func (w *world) listing() json.RawMessage {
	return marshal(object{"status": "open", "items": times(w, items, func(int) object {
		return object{"id": w.id(), "title": w.phrase(4), "price": w.rand.Float64() * 100, "owner": object{"name": w.phrase(1)}}
	})})
}

// schema returns an object's, in which only "subject" is required.
func (w *world) schema(n int) object {
	properties := object{"subject": object{"type": "string"}}
	for i := 1; i < n; i++ {
		properties[fmt.Sprintf("f%d_%.4s", i, w.id())] = object{"type": types[w.rand.IntN(len(types))], "description": w.phrase(5)}
	}
	return object{"type": "object", "properties": properties, "required": []string{"subject"}}
}

// definition returns a new one each time, so that no cache has seen it.
func (w *world) definition() *definition.Definition {
	return expect.Must(definition.Parse(marshal(object{
		"model":        object{"provider": "scripted"},
		"instructions": w.phrase(10 * words * w.size),
		"appTools":     w.toolIDs[:tools/3*w.size],
		"tools": times(w, tools, func(i int) object {
			return object{
				"name": fmt.Sprint("tool_", i), "description": w.phrase(words), "parameters": w.schema(1 + w.rand.IntN(fields)),
				"steps":  []object{{"action": "stock/read", "input": object{"query": object{"expr": fmt.Sprintf("args.subject + %q", w.id())}}}},
				"output": object{"main": object{"left": object{"expr": fmt.Sprintf("size(workflow.step(0).items) + %d", w.rand.IntN(1000))}}},
			}
		}),
		"tests": times(w, tools/3, func(i int) object {
			return object{
				"name": fmt.Sprint("test ", i), "mocks": []object{{"action": "stock/read", "output": object{"items": []string{w.id()}}}},
				"turns": []object{{"user": "look up " + w.phrase(words), "expect": object{"tools_required": []string{"tool_0"}, "reply_match": []string{"left"}}}},
			}
		}),
	})))
}

// app returns one whose even actions read and whose odd ones write. A write
// about "lost" gets no answer.
func (w *world) app(id string, fields int) appaction.App {
	answer := w.listing()
	run := func(_ context.Context, _ appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
		if strings.Contains(string(input), `"lost`) {
			return nil, agent.ErrUnknown
		}
		return answer, nil
	}
	return appaction.App{ID: id, Actions: times(w, appActions, func(i int) appaction.Action {
		return appaction.Action{
			Name: fmt.Sprint("action_", i), Description: w.phrase(words), Input: marshal(w.schema(fields)),
			Kind: []appaction.Kind{appaction.Read, appaction.Write}[i%2], Run: run,
		}
	})}
}

func (w *world) spec(action int) appaction.Spec {
	return appaction.Spec{Connection: w.connection, Action: fmt.Sprint("action_", action), UseWhen: w.phrase(10)}
}

func (w *world) arguments() json.RawMessage { return marshal(object{"subject": w.text()}) }
