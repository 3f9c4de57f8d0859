package testkit_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/internal/corpus"
	"github.com/turnkeep/turnkeep/testkit"
)

var unreachable = agent.ModelFunc(func(context.Context, agent.ModelRequest) (agent.ModelResponse, error) {
	return agent.ModelResponse{}, errors.New("the replay asked a model")
})

// record runs tests that pass, and returns the file of their recording.
func record(t *testing.T, cfg testkit.Config, tests string) string {
	t.Helper()
	cfg.Record = new(testkit.Recording)
	for _, test := range run(t, cfg, tests).Tests {
		expect(t, test, testkit.Passed)
	}
	file := filepath.Join(t.TempDir(), "recording.json")
	if err := cfg.Record.Save(file); err != nil {
		t.Fatal(err)
	}
	return file
}

func replay(t *testing.T, file string, cfg testkit.Config, tests string) *testkit.Result {
	t.Helper()
	cfg.Replay = must(testkit.LoadRecording(file))
	return run(t, cfg, tests)
}

func TestAReplayNeedsNoModelAndShowsWhereItDiverges(t *testing.T) {
	const tests = `[{name: t, repeat: 2, mocks: [` + httpMock + `], turns: [{user: hi, expect: {judge: polite}}, {user: tuesday}]}]`
	cfg := defined(clinic, clinicModel)
	cfg.Judge = scripted.Model{scripted.On("", scripted.Say("PASS"))}
	file := record(t, cfg, tests)
	if got := replay(t, file, defined(clinic, unreachable), tests); got.Status != testkit.Passed || !got.Replayed {
		t.Fatalf("the replay is %s: %s", got.Status, got.Reason)
	}

	for _, c := range []struct{ old, changed, want string }{
		{"You move appointments.", "You cancel appointments.", "request 1 differs from the recording\nrecorded: instructions: You move appointments.\nnow:      instructions: You cancel"},
		{"day: {type: string}", "day: {type: string, minLength: 3}", "now:      tool rebook:"},
		{"user: tuesday", "user: tuesday at ten", "request 3 differs from the recording\nrecorded: user: tuesday\nnow:      user: tuesday at ten"},
		{"Tue 10:00", "Tue 11:00", `now:      result: {"slot":"Tue 11:00"}`},
		{"judge: polite", "judge: kind", `"criterion":"kind"`},
		{", {user: tuesday}", "", "never made model request 3"},
		{"{user: tuesday}", "{user: tuesday}, {user: bye}", "more model requests than the recording has"},
		{"repeat: 2", "repeat: 3", "lacks repetition 3"},
	} {
		change := strings.NewReplacer(c.old, c.changed).Replace
		expect(t, replay(t, file, defined(change(clinic), unreachable), change(tests)).Tests[0], testkit.Failed, c.want)
	}
}

func TestAReplayHasTheRecordingsTimeAndIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := doing("{action: actions/monitors/create, input: {watchType: time, delayMinutes: 60}}")
		const tests = `[{name: t, monitors: live, turns: [{user: hi, expect: {reply_match: [monitorId]}}, {wait: 1h, expect: {reply_match: [Woken]}}]}]`
		file := record(t, cfg, tests)
		time.Sleep(72 * time.Hour)
		cfg.Host = host(unreachable)
		expect(t, replay(t, file, cfg, tests).Tests[0], testkit.Passed)
	})
}

func TestADivergenceHidesSecrets(t *testing.T) {
	const tests = `[{name: t, mocks: [{action: actions/network/http/request/send, output: {data: {token: PLANTED-%d}}}], turns: [{user: free}]}]`
	file := record(t, defined(clinic, clinicModel), fmt.Sprintf(tests, 1))
	got := replay(t, file, defined(clinic, unreachable), fmt.Sprintf(tests, 2))
	expect(t, got.Tests[0], testkit.Failed, "in a hidden value")
	if text := must(json.Marshal(got)); strings.Contains(string(text), "PLANTED") {
		t.Errorf("a secret survived: %s", text)
	}
}

func TestAFileThatIsNoRecordingIsRefused(t *testing.T) {
	for _, content := range []string{"", "[]", `{"tests": {}}`, `{"format": 2}`} {
		file := filepath.Join(t.TempDir(), "recording.json")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := testkit.LoadRecording(file); !errors.Is(err, agent.ErrInvalid) {
			t.Errorf("%q: %v", content, err)
		}
	}
}

type object = map[string]any

// tauSuite turns a recorded conversation into a test that expects exactly what
// happened in it, and into a scripted model that does it again.
func tauSuite(c corpus.Conversation) (tests string, model agent.Model) {
	var turns []object
	var answers []agent.ModelMessage
	results := map[string][]object{}
	for _, turn := range c.Turns {
		if len(turn.Steps) == 0 || len(turn.Steps[len(turn.Steps)-1].Calls) > 0 {
			break // the recording ends in the middle of this one
		}
		required, order := []object{}, []string{}
		for _, step := range turn.Steps {
			answers = append(answers, agent.ModelMessage{Role: agent.RoleAssistant, Text: step.Text, Calls: step.Calls})
			for i, call := range step.Calls {
				var values object
				_ = json.Unmarshal([]byte(call.Arguments), &values) // the model wrote JSON throughout
				args := object{}
				for name, value := range values {
					if text, ok := value.(string); ok {
						args[name] = "^" + regexp.QuoteMeta(text) + "$"
					}
				}
				required, order = append(required, object{"name": call.Name, "args": args}), append(order, call.Name)
				results[call.Name] = append(results[call.Name], object{"output": step.Results[i]})
			}
		}
		reply := answers[len(answers)-1].Text
		turns = append(turns, object{"user": turn.User, "expect": object{
			"reply_match": []string{"^" + regexp.QuoteMeta(reply) + "$"}, "tools_required": required, "tools_order": order,
		}})
	}
	mocks := []object{}
	for name, sequence := range results {
		mocks = append(mocks, object{"action": name, "sequence": sequence})
	}
	next := 0
	model = agent.ModelFunc(func(context.Context, agent.ModelRequest) (agent.ModelResponse, error) {
		next++
		return agent.ModelResponse{Message: answers[next-1]}, nil
	})
	return string(must(json.Marshal([]object{{"name": c.Name, "mocks": mocks, "turns": turns}}))), model
}

// alter changes the last answer of a recording that change accepts.
func alter(t *testing.T, file string, change func(*agent.ModelMessage) bool) (altered string) {
	var recording struct {
		Format int
		Tests  map[string][]struct {
			Clock     string
			Exchanges []struct {
				Kept     int
				Lines    []string
				Response agent.ModelResponse
			}
		}
	}
	if err := json.Unmarshal(must(os.ReadFile(file)), &recording); err != nil {
		t.Fatal(err)
	}
	for _, tapes := range recording.Tests {
		for i := range slices.Backward(tapes[0].Exchanges) {
			if change(&tapes[0].Exchanges[i].Response.Message) {
				altered = file + ".altered"
				if err := os.WriteFile(altered, must(json.Marshal(recording)), 0o600); err != nil {
					t.Fatal(err)
				}
				return altered
			}
		}
	}
	return ""
}

func TestSuitesFromTauBenchPassOnTheirRecordingsAndNoticeAChange(t *testing.T) {
	airline := corpus.TauBench(t)
	tools := slices.Clone(airline.Tools)
	for i := range tools {
		tools[i].Run = func(context.Context, json.RawMessage) (json.RawMessage, error) { panic("ran") }
	}
	on := func(m agent.Model) testkit.Config {
		return testkit.Config{Agent: must(loop.New(loop.Config{Model: m, Instructions: airline.Policy, Tools: tools})), Actions: tools}
	}
	firstID := regexp.MustCompile(`(_id":\s*")`)
	var passed, replies, calls int
	for i, c := range airline.Conversations {
		if i%10 != 0 && raceDetector {
			continue
		}
		tests, model := tauSuite(c)
		file := record(t, on(model), tests)
		got := replay(t, file, on(unreachable), tests).Tests[0]
		if expect(t, got, testkit.Passed); got.UnusedMocks != nil {
			t.Errorf("%s: unused: %v", c.Name, got.UnusedMocks)
		}
		passed++

		altered := alter(t, file, func(m *agent.ModelMessage) bool { m.Text = "ALTERED " + m.Text; return true })
		expect(t, replay(t, altered, on(unreachable), tests).Tests[0], testkit.Failed, "reply_match", `got "ALTERED `)
		replies++

		altered = alter(t, file, func(m *agent.ModelMessage) bool {
			if len(m.Calls) == 0 || !firstID.MatchString(m.Calls[0].Arguments) {
				return false
			}
			m.Calls[0].Arguments = firstID.ReplaceAllString(m.Calls[0].Arguments, "${1}ALTERED")
			return true
		})
		if altered != "" {
			expect(t, replay(t, altered, on(unreachable), tests).Tests[0], testkit.Failed, "differs from the recording", "ALTERED")
			calls++
		}
	}
	if t.Logf("%d suites; %d with a reply and %d with a call altered", passed, replies, calls); calls == 0 {
		t.Error("no call was altered")
	}
}
