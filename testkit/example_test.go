package testkit_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

// Test a definition. Its request to the booking system is answered by a mock.
func Example() {
	def := must(definition.Parse(must(os.ReadFile("testdata/desk.yaml"))))
	suite := must(testkit.Parse(must(os.ReadFile("testdata/sunday.json"))))
	model := scripted.Model{
		scripted.On("", scripted.Call("rebook", `{"day":"Tuesday"}`), scripted.Say("Tuesday it is: {result}.")),
	}

	runner := must(testkit.NewRunner(suite, testkit.Config{
		Definition: def,
		Host:       definition.Config{Providers: map[string]agent.Provider{"scripted": model.Provider()}},
	}))
	for _, test := range must(runner.Run(context.Background())).Tests {
		fmt.Printf("%s: %s, %d of %d\n", test.Name, test.Status, test.Passed, test.Repeat)
	}
	// Output: moves an appointment on a Sunday: passed, 3 of 3
}

// Test an agent written in Go, and show why it fails.
func Example_goAgent() {
	greeter := agent.Func(func(ctx context.Context, t *agent.Turn) error {
		return t.Reply(ctx, "Hello, "+t.Contact.Name+".")
	})
	suite := must(testkit.Parse([]byte(`
- name: is closed on Sundays
  clock: 2027-03-07T09:30:00+01:00
  contact: {name: Ada}
  turns:
    - user: ["Hi", "Are you open?"]
      expect: {replies: {max: 1}, reply_match: [closed]}
`)))

	runner := must(testkit.NewRunner(suite, testkit.Config{Agent: greeter}))
	fmt.Print(report.Transcript(must(runner.Run(context.Background())).Tests[0]))
	// Output:
	// FAILED is closed on Sundays (0 of 1 repetition passed, 0 tokens)
	//   repetition 1 of 1: failed, 0 tokens
	//    turn 1
	//     user       Hi
	//     user       Are you open?
	//     reply      Hello, Ada.
	//     ok         replies: 0 to 1 replies
	//     FAILED     reply_match
	//       expected a reply that matches closed
	//       actual   "Hello, Ada."
	//    failed: turn 1, reply_match: expected a reply that matches closed; got "Hello, Ada."
}

func ExampleParse() {
	_, err := testkit.Parse([]byte(`
- name: greets
  repeat: 9
  turns:
    - user: Hi
      expect: {reply_match: ["(Hello"]}
`))
	fmt.Println(err)
	// Output:
	// line 3: [0].repeat: is 9, want 1 to 5
	// line 6: [0].turns[0].expect.reply_match[0]: bad regular expression (RE2 syntax): missing closing ): `(Hello`
}

// Record once, and replay without the model. A change to what the model would be
// asked fails the test.
func ExampleRecording() {
	suite := must(testkit.Parse([]byte(`[{name: greets, turns: [{user: Hi}]}]`)))
	model := scripted.Model{scripted.On("", scripted.Say("Hello."))}
	test := func(instructions string, cfg testkit.Config) testkit.TestResult {
		cfg.Definition = &definition.Definition{Model: definition.Model{Provider: "scripted"}, Instructions: instructions}
		cfg.Host.Providers = map[string]agent.Provider{"scripted": model.Provider()}
		return must(must(testkit.NewRunner(suite, cfg)).Run(context.Background())).Tests[0]
	}

	recording := new(testkit.Recording) // Save and LoadRecording keep it in a file
	test("Be brief.", testkit.Config{Record: recording})
	fmt.Println(test("Be brief.", testkit.Config{Replay: recording}).Status)
	fmt.Println(test("Be warm.", testkit.Config{Replay: recording}).Status)
	// Output:
	// passed
	// failed
}

func ExampleTransport() {
	client := &http.Client{Transport: testkit.Transport{}} // in production, a real one
	forecaster := agent.Func(func(ctx context.Context, t *agent.Turn) error {
		resp, err := client.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "https://weather.example/today", nil)))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return t.Reply(ctx, "Today: "+string(must(io.ReadAll(resp.Body))))
	})
	suite := must(testkit.Parse([]byte(`
- name: tells the weather
  mocks: [{action: actions/network/http/request/send, output: {status: 200, data: sunny}}]
  turns: [{user: "Weather?", expect: {reply_match: ["Today: sunny"]}}]
`)))

	runner := must(testkit.NewRunner(suite, testkit.Config{Agent: forecaster}))
	fmt.Println(must(runner.Run(context.Background())).Status)
	// Output: passed
}

// A draft can be published once its tests have passed.
func ExampleService() {
	model := scripted.Model{scripted.On("", scripted.Say("Hello."))}
	rt := must(turnkeep.New(memory.New(), turnkeep.Config{
		Definitions: &definition.Config{Providers: map[string]agent.Provider{"scripted": model.Provider()}},
	}))
	ctx := agent.WithPrincipal(context.Background(), agent.Principal{
		Kind: agent.Person, ID: "owner", Scopes: []string{"automation:admin", "data:read"},
	})
	draft := must(rt.Releases.Save(ctx, "acme", release.SaveRequest{AgentID: "desk", Definition: must(definition.Parse([]byte(`
model: {provider: scripted}
tests: [{name: greets, turns: [{user: Hi, expect: {reply_match: [Hello]}}]}]
`)))}))
	publish := func() bool {
		_, err := rt.Releases.Publish(ctx, "acme", release.PublishRequest{AgentID: "desk", ExpectedContentHash: draft.ContentHash})
		return err == nil
	}
	fmt.Println("published:", publish())

	run := must(rt.Tests.Start(ctx, "acme", "desk"))
	if _, err := rt.Tests.RunDue(ctx); err != nil { // a service leaves this to rt.Run
		log.Fatal(err)
	}
	fmt.Println(run.Status, "and then", must(rt.Tests.Get(ctx, "acme", "desk", run.ID)).Status)
	fmt.Println("published:", publish())
	// Output:
	// published: false
	// queued and then passed
	// published: true
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
