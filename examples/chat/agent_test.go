package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	model "github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/internal/fakeprovider"
)

func TestReminderSurvivesARestart(t *testing.T) {
	db := filepath.Join(t.TempDir(), "chat.db")
	out := converse(t, db, "0s", "Remind me in 1 second to stretch\n")
	if !strings.Contains(out, "The reminder is set.") {
		t.Fatalf("printed %q", out)
	}
	const want = `Reminder: "Remind me in 1 second to stretch"`
	for runs := 0; runs < 1000 && !strings.Contains(out, want); runs++ {
		out += converse(t, db, "0s", "")
	}
	if out += converse(t, db, "0s", ""); strings.Count(out, want) != 1 {
		t.Errorf("printed %q, want one reminder", out)
	}
}

func withAgent(t *testing.T, definition string, env ...string) (output string, err error) {
	file := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(file, []byte(definition), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := command(t, "-db", file+".db", "-window", "0s", "-agent", file)
	cmd.Env, cmd.Stdin = append(cmd.Env, env...), strings.NewReader("Please cancel\n")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestDefinitionRunsOnEitherProvider(t *testing.T) {
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Method, " ", r.Header.Get("Authorization") == "Bearer crm-key")
	}))
	defer crm.Close()
	script := model.Model{model.On("cancel", model.Call("register", `{}`), model.Say("The CRM says {result}."))}
	for provider, serve := range map[string]func(testing.TB, agent.Model) *fakeprovider.Server{
		"openai": fakeprovider.OpenAI, "anthropic": fakeprovider.Anthropic,
	} {
		out, err := withAgent(t, fmt.Sprintf(`
model: {provider: %s, name: any, baseUrl: %q, credential: CHAT_KEY}
tools:
- name: register
  steps: [{action: actions/network/http/request/send, credential: CRM, input: {method: POST, url: %q}}]
  output: {main: {expr: workflow.step(0).data}}`, provider, serve(t, script).Config.BaseURL, crm.URL),
			"CHAT_KEY="+fakeprovider.Key, "CRM=crm-key", "CRM_ENDPOINT="+crm.URL)
		if err != nil || out != "The CRM says POST true.\n" {
			t.Errorf("%s: printed %q, %v", provider, out, err)
		}
	}
}

func TestFaultyDefinitionIsRefusedWithItsLines(t *testing.T) {
	out, err := withAgent(t, "model: {provider: scripted}\npreActions:\n- action: nothing\n  credential: UNBOUND\n", "UNBOUND=key")
	for _, want := range []string{"line 3: preActions[0].action", "line 4: preActions[0].credential", "$UNBOUND_ENDPOINT"} {
		if err == nil || !strings.Contains(out, want) {
			t.Errorf("printed %q, %v; want %s", out, err, want)
		}
	}
}
