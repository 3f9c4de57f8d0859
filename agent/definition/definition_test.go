package definition_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func echoing(name string, class agent.Class, unevaluated ...string) agent.Action {
	return agent.Action{Name: name, Class: class, Unevaluated: unevaluated, Run: func(_ context.Context, in json.RawMessage) (json.RawMessage, error) { return in, nil }}
}

// host offers the model as the provider "scripted", and actions that return their input.
func host(model agent.Model) definition.Config {
	provider := agent.Provider{New: func(agent.ModelConfig) (agent.Model, error) { return model, nil }}
	return definition.Config{
		Providers:     map[string]agent.Provider{"scripted": provider},
		AllowNetworks: netguard.Loopback(),
		Actions:       []agent.Action{echoing("echo", agent.LocalRead), echoing("save", ""), echoing("watch", agent.Write, "condition")},
		Logger:        slog.New(slog.DiscardHandler),
	}
}

// expand gives a YAML definition a model if it has none, and spells out $HTTP and $REPLY.
func expand(text string) []byte {
	if !strings.Contains(text, "model:") {
		text += "\nmodel: {provider: scripted}"
	}
	return []byte(strings.NewReplacer("$HTTP", action.HTTP, "$REPLY", action.Reply).Replace(text))
}

func load(t testing.TB, cfg definition.Config, text string) *definition.Program {
	t.Helper()
	p, err := expect.Must(definition.NewBuilder(cfg)).Load(expand(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func serve(t testing.TB, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestJSONAndYAMLGiveTheSameDefinition(t *testing.T) {
	b := expect.Must(definition.NewBuilder(host(nil)))
	fromJSON := expect.Must(b.Load(expect.Must(os.ReadFile("testdata/desk.json")))).Definition()
	fromYAML := expect.Must(b.Load(expect.Must(os.ReadFile("testdata/desk.yaml")))).Definition()
	again := expect.Must(definition.Parse(expect.Must(json.Marshal(fromYAML))))
	if diff := cmp.Diff(fromJSON, fromYAML) + cmp.Diff(fromJSON, again); diff != "" {
		t.Error(diff)
	}
}

func TestParseRefusesUnknownFieldsAndWrongTypes(t *testing.T) {
	_, err := definition.Parse([]byte("tools:\n- name: a\n  hidden: yes\n  steps: [{readonly: true}]\ntests: [{anything: 1}]"))
	want := "line 3: tools[0].hidden: got text, want true or false\n" +
		"line 4: tools[0].steps[0].readonly: unknown field; want one of action, credential, input, readOnly"
	if !errors.Is(err, agent.ErrInvalid) || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

const faulty = `logLevel: loud
timeLimitSeconds: 9999
model: {provider: nobody, baseUrl: "localhost:11434"}
preActions:
- action: nothing
- {action: save, readOnly: true}
- {action: watch, input: {expr: args}}
tools:
- name: has space
  parameters: {type: object, properties: {first-name: {}}}
- name: twice
  steps:
  - action: $HTTP
    input:
      headers: {Authorization: {expr: "Bearer hunter2"}}
      body: {a: [{expr: argz.x}], b: {expr: workflow.step(0)}, c: {expr: 1}, d: {expr: maps.get(args, a, 0)}}
      timeoutSeconds: soon
      urll: x
- name: twice
  output: {main: {expr: workflow.step(0)}}
structuredOutput: {steps: []}
mcpServers: [{name: m, url: nowhere}]
appTools: [sheet]`

func TestEveryProblemIsReportedWithItsPlace(t *testing.T) {
	b := expect.Must(definition.NewBuilder(host(nil)))
	_, err := b.Load(expand(faulty))
	problems, _ := errors.AsType[definition.Problems](err)
	var got []string
	for _, p := range problems {
		got = append(got, fmt.Sprint(p.Line, " ", p.Path))
	}
	const input = " tools[1].steps[0].input."
	want := []string{
		"1 logLevel", "2 timeLimitSeconds", "3 model.provider", "3 model.baseUrl",
		"5 preActions[0].action", "6 preActions[1].readOnly", "7 preActions[2].input",
		"9 tools[0].name", "10 tools[0].parameters",
		"15" + input + "headers.Authorization.expr", "16" + input + "body.a[0].expr", "16" + input + "body.b.expr", "16" + input + "body.c.expr",
		"16" + input + "body.d",
		"14" + input + "url", "17" + input + "timeoutSeconds", "18" + input + "urll",
		"19 tools[2].name", "20 tools[2].output.main.expr", "21 structuredOutput.schema",
		"22 mcpServers", "22 mcpServers[0].url", "23 appTools",
	}
	if diff := cmp.Diff(want, got); diff != "" || strings.Contains(err.Error(), "hunter2") {
		t.Error(diff, err)
	}
	if n := len(b.Validate(expect.Must(definition.Parse(expand(faulty))))); n != len(want) {
		t.Errorf("Validate found %d problems, want %d", n, len(want))
	}
}

func TestProblemsQuoteNoHeaderEvenUnderAMiscasedKey(t *testing.T) {
	_, err := expect.Must(definition.NewBuilder(host(nil))).Load(expand(`preActions: [{action: echo, input: {Headers: {K: {expr: "'a' hunter2"}}}}]`))
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestTooManyExpressionsAreRefused(t *testing.T) {
	main := "[" + strings.Repeat(`{"expr": "1"},`, 6000) + "1]"
	_, err := expect.Must(definition.NewBuilder(host(nil))).BuildTool(definition.Tool{Name: "t", Output: definition.Output{Main: []byte(main)}})
	if problems, _ := errors.AsType[definition.Problems](err); len(problems) != 1 || problems[0].Path != "output.main[5000]" {
		t.Errorf("got %.300v", err)
	}
}

func TestTooMuchSchemaIsRefused(t *testing.T) {
	def := definition.Definition{Model: definition.Model{Provider: "scripted"}}
	for i := range 8 {
		def.Tools = append(def.Tools, definition.Tool{Name: fmt.Sprint("t", i), Parameters: []byte(`{"title":"` + strings.Repeat("x", 100<<10) + `"}`)})
	}
	if problems := expect.Must(definition.NewBuilder(host(nil))).Validate(&def); len(problems) != 1 || problems[0].Path != "tools[5].parameters" {
		t.Errorf("got %v", problems)
	}
}

func TestStepsHaveTheClassThatTheyRunWith(t *testing.T) {
	p := load(t, host(nil), `
preActions: [{action: save}]
tools:
- name: t
  steps:
  - {action: $HTTP, input: {url: "https://a.example"}}
  - {action: $HTTP, input: {url: "https://a.example", method: head}}
  - {action: $HTTP, input: {url: "https://a.example", method: POST}, readOnly: true}
  - {action: $HTTP, input: {url: "https://a.example", method: POST}}
  - {action: $HTTP, input: {url: "https://a.example", method: {expr: args.m}}}
structuredOutput: {schema: {type: object}, steps: [{action: $REPLY}]}`)
	var got []string
	for _, s := range p.Steps() {
		got = append(got, s.Tool+":"+string(s.Class))
	}
	if diff := cmp.Diff([]string{":write", "t:read", "t:read", "t:read", "t:write", "t:write", ":send"}, got); diff != "" {
		t.Error(diff)
	}
}

const secretive = `
model: {provider: remote, name: m, credential: model}
preActions:
- {action: $HTTP, credential: crm, input: {url: "https://other.example/", headers: {B: hunter2, A: {expr: "'hunter3'"}}}}
tools:
- name: t
  steps:
  - {action: $HTTP, credential: crm, input: {url: {expr: "'https://crm.example/' + args.id"}, headers: {expr: "{'K': 'hunter4'}"}}}
  - {action: $HTTP, credential: crm, input: {url: {expr: "'https://other.example/' + args.id"}}}
  - {action: $HTTP, credential: crm, input: {url: {expr: workflow.step(0).data.next}}}
structuredOutput:
  schema: {type: object}
  steps: [{action: $HTTP, credential: gone, input: {url: {expr: args.u}, Headers: {K: hunter5}}}]
mcpServers: [{name: m, url: "https://mcp.example", credential: none, headers: {K: hunter6}}]`

func TestEveryUseOfACredentialIsChecked(t *testing.T) {
	var vault agenttest.Credentials
	vault.Set("north", "crm", agent.Credential{Endpoint: "https://crm.example"})
	vault.Set("north", "model", agent.Credential{Endpoint: "https://crm.example"})
	vault.Revoke("north", "gone")
	cfg := host(nil)
	cfg.Credentials, cfg.MCP = &vault, func(agent.MCPConnection) (loop.Source, error) { return nil, nil }
	cfg.Providers["remote"] = agent.Provider{BaseURL: "https://model.example", New: scripted.Model{}.Provider().New}

	var got []string
	for _, p := range expect.Must(expect.Must(definition.NewBuilder(cfg)).Check(t.Context(), "north", expect.Must(definition.Parse(expand(secretive))))) {
		got = append(got, p.Path+" "+p.Message[strings.LastIndex(p.Message, " ")+1:])
	}
	want := []string{
		"structuredOutput.steps[0].input.Headers url", // the one fault that Validate finds too
		"model.credential endpoint", "preActions[0].credential endpoint", "tools[0].steps[1].credential endpoint",
		"structuredOutput.steps[0].credential revoked", "mcpServers[0].credential exist",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range [][]byte{expand(faulty), expand(secretive), expect.Must(os.ReadFile("testdata/desk.json")), expect.Must(os.ReadFile("testdata/desk.yaml"))} {
		f.Add(seed)
	}
	b := expect.Must(definition.NewBuilder(host(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := b.Load(data); err != nil && !errors.Is(err, agent.ErrInvalid) && !errors.Is(err, agent.ErrTooLarge) {
			t.Errorf("an error of no kind: %v", err)
		}
	})
}
