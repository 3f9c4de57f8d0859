package testkit_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

func TestMain(m *testing.M) { stores.Main(m) }

// clinic is the agent of most tests here.
const clinic = `
name: Front desk
model: {provider: scripted}
instructions: You move appointments.
tools:
  - name: rebook
    parameters: {type: object, properties: {day: {type: string}, seats: {type: integer}}, required: [day]}
    steps:
      - action: actions/network/http/request/send
        input: {method: POST, url: "https://crm.example/api/bookings", body: {day: {expr: args.day}}}
    output: {main: {expr: workflow.step(0).data.slot}}
  - name: slots
    steps:
      - action: actions/network/http/request/send
        input: {url: "https://crm.example/api/slots"}
    output: {main: {expr: workflow.step(0).data}}
  - name: offer
    steps:
      - action: actions/messaging/reply/send
        input: {text: "Which day?", menu: [{id: mon, label: Monday}, {id: tue, label: Tuesday}]}
  - name: hand_over
    steps:
      - action: actions/agent/lifecycle/session/pause
`

var clinicModel = scripted.Model{
	scripted.On("both", scripted.Call("rebook", `{"day":"Monday"}`), scripted.Call("rebook", `{"day":"Tuesday & \"later\""}`), scripted.Say("Booked twice.")),
	scripted.On("tuesday", scripted.Call("slots", `{}`), scripted.Call("rebook", `{"day":"Tuesday","seats":2}`), scripted.Say("See you {result}.")),
	scripted.On("free", scripted.Call("slots", `{}`), scripted.Say("Free: {result}")),
	scripted.On("options", scripted.Call("offer", `{}`)),
	scripted.On("chatty", scripted.Call("offer", `{}`), scripted.Say("Take your time.")),
	scripted.On("person", scripted.Call("hand_over", `{}`), scripted.Say("A colleague will write.")),
	scripted.On("quiet"),
	scripted.On("ponder", scripted.Say("<think>They seem upset.</think> Hello!")),
	scripted.On("broken", scripted.Step{Err: &agent.ModelError{Kind: agent.ErrModelRejected, Status: 400}}),
	scripted.On("outage", scripted.Step{Err: &agent.ModelError{Kind: agent.ErrModelOutage, Status: 503}}),
	scripted.On("", scripted.Say("You said: {input}")),
}

const httpMock = `{action: actions/network/http/request/send, output: {status: 200, data: {slot: Tue 10:00}}}`

func host(m agent.Model) definition.Config {
	provider := agent.Provider{New: func(agent.ModelConfig) (agent.Model, error) { return m, nil }}
	return definition.Config{Providers: map[string]agent.Provider{"scripted": provider}}
}

func defined(def string, m agent.Model) testkit.Config {
	return testkit.Config{Definition: must(definition.Parse([]byte(def))), Host: host(m)}
}

// doing returns an agent that answers anything by running steps, and then says
// what the last one returned.
func doing(steps ...string) testkit.Config {
	last, _ := json.Marshal(len(steps) - 1)
	return defined(`
model: {provider: scripted}
tools:
  - {name: do, steps: [`+strings.Join(steps, ", ")+`], output: {main: {expr: workflow.step(`+string(last)+`)}}}
`, scripted.Model{scripted.On("<event>", scripted.Say("Woken.")), scripted.On("", scripted.Call("do", `{}`), scripted.Say("{result}"))})
}

func run(t testing.TB, cfg testkit.Config, tests string) *testkit.Result {
	t.Helper()
	suite, err := testkit.Parse([]byte(tests))
	if err != nil {
		t.Fatal(err)
	}
	runner, err := testkit.NewRunner(suite, cfg)
	if err != nil {
		t.Fatal(err)
	}
	result, err := runner.Run(context.Background())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// one runs a test that is given as the fields of a YAML mapping.
func one(t testing.TB, cfg testkit.Config, fields string) testkit.TestResult {
	t.Helper()
	return run(t, cfg, "[{name: t, "+fields+"}]").Tests[0]
}

// expect requires a status, and a reason that has the fragments.
func expect(t testing.TB, got testkit.TestResult, status testkit.Status, reason ...string) {
	t.Helper()
	ok := got.Status == status
	for _, fragment := range reason {
		ok = ok && strings.Contains(got.Reason, fragment)
	}
	if !ok {
		t.Errorf("got %s (%s), want %s %q\n%s", got.Status, got.Reason, status, reason, report.Transcript(got))
	}
}

func goAgent(f agent.Func) testkit.Config { return testkit.Config{Agent: f} }
