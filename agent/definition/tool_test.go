package definition_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/expect"
)

// runTool runs the tool t of a definition with no model.
func runTool(ctx context.Context, t *testing.T, text, args string) definition.Result {
	t.Helper()
	scope := action.Scope{Ref: agent.Ref{Conversation: "c1"}, Contact: agent.Contact{Name: "Ada"}, Now: time.Date(2027, 3, 7, 9, 0, 0, 0, time.UTC)}
	return expect.Must(expect.Must(load(t, host(nil), text).Tool("t")).Run(ctx, scope, json.RawMessage(args)))
}

func TestExpressionsSeeTheirScopeAndDataIsNeverEvaluated(t *testing.T) {
	r := runTool(t.Context(), t, `
tools:
- name: t
  steps:
  - action: echo
    input: {z: [{expr: args.note}, {expr: args.id + 1}], who: {expr: "contact.name + contact.phone + conversation.id"}, at: {expr: now}}
  - action: watch
    input: {condition: {expr: doc.n > 1}, copy: {expr: workflow.step(0)}, literal: {expr: 1 + 1, digits: 2}}
  output: {main: {expr: workflow.step(1)}}`, `{"note": {"expr": "contact.name"}, "id": 9007199254740992}`)
	want := `{"condition":{"expr":"doc.n > 1"},"copy":{"at":"2027-03-07T09:00:00Z","who":"Adac1","z":[{"expr":"contact.name"},9007199254740993]},` +
		`"literal":{"digits":2,"expr":"1 + 1"}}`
	if string(r.Output) != want {
		t.Errorf("got %s, %v", r.Output, r.OutputErr)
	}
}

func TestArgumentsInAURLStayValues(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	text := `tools: [{name: t, steps: [{action: $HTTP, input: {url: {expr: "'` + url + `/orders/' + args.id + '?v=1'"}}}], output: {main: {expr: workflow.step(0).data}}}]`
	if r := runTool(t.Context(), t, text, `{"id": "../admin?all=1#"}`); string(r.Output) != `"/orders/..%2Fadmin%3Fall%3D1%23?v=1"` {
		t.Errorf("got %s, %v", r.Output, r.Steps[0].Err)
	}
	if r := runTool(t.Context(), t, text, `{"id": ".."}`); !errors.Is(r.Steps[0].Err, agent.ErrInvalid) {
		t.Errorf("got %s, %v", r.Output, r.Steps[0].Err)
	}
}

func TestReadsGoOnAfterAFailureAndWritesStop(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	for last, want := range map[string][]string{
		"echo": {"true false 503", "false false 0", "true true 0"},
		"save": {"true false 503", "false false 0", "false false 0"},
	} {
		r := runTool(t.Context(), t, `
tools:
- name: t
  steps:
  - {action: $HTTP, input: {url: "`+url+`"}}
  - {action: $HTTP, input: {url: "`+url+`/down"}}
  - {action: `+last+`, input: {status: shipped, data: {status: 500}}}
  output: {main: {expr: "has(workflow.step(1).error)"}}`, `{}`)
		var got []string
		for _, s := range r.Steps {
			got = append(got, fmt.Sprint(s.Completed, s.OK(), s.Status))
		}
		if diff := cmp.Diff(want, got); diff != "" || string(r.Output) != "true" {
			t.Errorf("%s: output %s\n%s", last, r.Output, diff)
		}
	}
}

func TestStepsAreAutomationInsideTheirTool(t *testing.T) {
	var seen []string
	ctx := agent.WithPrincipal(t.Context(), agent.Principal{Kind: agent.Person, Scopes: []string{"all"}})
	ctx = agent.Intercept(ctx, func(ctx context.Context, c *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
		if p, _ := agent.PrincipalFrom(ctx); !c.Action.Composite {
			seen = append(seen, fmt.Sprint(c.Parent.Action.Name, " ", c.Action.Name, " ", p.Kind, p.Scopes))
		}
		return next(ctx)
	})
	r := runTool(ctx, t, `tools: [{name: t, steps: [{action: save, input: {private: 1}}]}]`, ``)
	if diff := cmp.Diff([]string{"t save automation[]"}, seen); diff != "" || string(r.Output) != `{"steps":[{"ok":true}]}` {
		t.Errorf("output %s\n%s", r.Output, diff)
	}
}

func TestAFailedToolSaysWhatItHadChanged(t *testing.T) {
	tool := expect.Must(load(t, host(nil), `
tools:
- name: t
  parameters: {type: object, required: [a]}
  steps: [{action: save}, {action: save, input: {b: {expr: args.b}}}]
  output: {main: {expr: args.c}}`).Tool("t"))
	for args, want := range map[string]string{
		`{}`:               "missing property 'a'",
		`{"a": 1}`:         "step 1 (save) failed, after step 0 took effect: tools[0].steps[1].input.b: no such key: b",
		`{"a": 1, "b": 1}`: "the output could not be made, after step 0 took effect, after step 1 took effect",
	} {
		if _, err := agent.Invoke(t.Context(), tool.Action(), json.RawMessage(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", args, err, want)
		}
	}
}

func BenchmarkRun(b *testing.B) {
	for _, items := range []int{1, 1000} {
		tool := expect.Must(load(b, host(nil), `
tools:
- name: t
  steps: [{action: echo, input: {items: {expr: args.items}}}]
  output: {main: {expr: "workflow.step(0).items.filter(i, i.qty > 1).size()"}}`).Tool("t"))
		args := json.RawMessage(`{"items": [` + strings.TrimSuffix(strings.Repeat(`{"sku": "A-100", "qty": 2},`, items), ",") + `]}`)
		b.Run(fmt.Sprint("items=", items), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if r, err := tool.Run(b.Context(), action.Scope{}, args); err != nil || r.OutputErr != nil {
					b.Fatal(err, r.OutputErr)
				}
			}
		})
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, tools := range []int{1, 200} {
		text := "tools:"
		for i := range tools {
			text += fmt.Sprintf("\n- {name: t%d, steps: [{action: $HTTP, input: {url: {expr: \"'https://a.example/%[1]d/' + args.id\"}}}]}", i)
		}
		data := expand(text)
		b.Run(fmt.Sprint("tools=", tools), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				expect.Must(expect.Must(definition.NewBuilder(host(nil))).Load(data))
			}
		})
	}
}

// Whatever the template and the data, a tool's output is the template with the
// data in place of each expression, and nothing in the data is evaluated.
func FuzzTemplate(f *testing.F) {
	f.Add(`{"a": [1.50, {"expr": "args.v"}], "b\"": {"expr": "args.v", "c": 1}}`, `{"expr": "1 + 1"}`)
	f.Add(`{"expr": "args.v"}`, `"\"}, \"admin\": true, \u003c"`)
	f.Add(`[[], {}, {"url": {"expr": "args.v"}}, null]`, `[9007199254740993, 0.1, null]`)
	b := expect.Must(definition.NewBuilder(host(nil)))
	f.Fuzz(func(t *testing.T, template, data string) {
		tool, err := b.BuildTool(definition.Tool{Name: "t", Output: definition.Output{Main: json.RawMessage(template)}})
		var want, value, got any
		if err != nil || json.Unmarshal([]byte(template), &want) != nil || want == nil || json.Unmarshal([]byte(data), &value) != nil {
			return
		}
		r, err := tool.Run(t.Context(), action.Scope{}, json.RawMessage(`{"v":`+data+`}`))
		if err != nil || r.OutputErr != nil {
			return
		}
		if err := json.Unmarshal(r.Output, &got); err != nil {
			t.Fatalf("%s: %v", r.Output, err)
		}
		if want, ok := substitute(want, value); ok && !cmp.Equal(want, got) {
			t.Error(cmp.Diff(want, got))
		}
	})
}

// substitute puts value in place of each {"expr": "args.v"}, and reports whether
// the template has no other expression.
func substitute(template, value any) (_ any, ok bool) {
	ok = true
	fill := func(v any) any {
		v, known := substitute(v, value)
		ok = ok && known
		return v
	}
	switch v := template.(type) {
	case []any:
		for i := range v {
			v[i] = fill(v[i])
		}
	case map[string]any:
		if expr, has := v["expr"]; has && len(v) == 1 {
			return value, expr == "args.v"
		}
		for key := range v {
			v[key] = fill(v[key])
		}
	}
	return template, ok
}
