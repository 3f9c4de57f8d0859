package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/internal/fakeprovider"
)

// want runs the command, and requires an exit code and some output or error text.
func want(t *testing.T, code int, text string, args ...string) {
	t.Helper()
	var out strings.Builder
	got, err := run(t.Context(), args, &out)
	if fmt.Fprint(&out, err); got != code || !strings.Contains(out.String(), text) {
		t.Errorf("%q exits with %d, want %d and %q in\n%s", args, got, code, text, &out)
	}
}

// inFolder makes a working directory that has the given names and contents.
func inFolder(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheSamplePassesAndIsReported(t *testing.T) {
	inFolder(t, nil)
	junit, html := filepath.Join("out", "junit.xml"), "report.html"
	want(t, passed, "4 of 4 tests passed", "-junit", junit, "-html", html)
	for file, text := range map[string]string{junit: `tests="4" failures="0"`, html: "<h1>Front desk, on a scripted model"} {
		if data, err := os.ReadFile(file); err != nil || !strings.Contains(string(data), text) {
			t.Errorf("%s lacks %s: %v", file, text, err)
		}
	}
	want(t, passed, "1 of 1 test passed", "-only", "hands a complaint over")
}

func TestAProviderIsAskedWithTheKeyAndNotInAReplay(t *testing.T) {
	for provider, server := range map[string]*fakeprovider.Server{"openai": fakeprovider.OpenAI(t, script), "anthropic": fakeprovider.Anthropic(t, script)} {
		model := fmt.Sprintf("\nmodel: {provider: %s, name: any, baseUrl: %q, credential: DESK_KEY}", provider, server.Config.BaseURL)
		inFolder(t, map[string]string{
			"agent.yaml": strings.Replace(string(sample), "\nmodel: {provider: scripted}", model, 1),
			"wrong.json": `[{"name": "t", "turns": [{"user": "hi", "expect": {"menu": false}}]}]`,
		})
		t.Setenv("DESK_KEY", fakeprovider.Key)
		want(t, passed, "4 of 4 tests passed", "-agent", "agent.yaml", "-record", "tape.json")
		want(t, failed, "expected no menu", "-agent", "agent.yaml", "-tests", "wrong.json")

		t.Setenv("DESK_KEY", "revoked")
		want(t, couldNotRun, "COULD NOT RUN: 1 of 4", "-agent", "agent.yaml")
		want(t, passed, "replayed from a recording", "-agent", "agent.yaml", "-replay", "tape.json")
	}
}

func TestInvalidInputNamesItsFileAndLine(t *testing.T) {
	const desk, test = "model: {provider: scripted}\n", "[{name: t, turns: [{user: hi}]}]"
	inFolder(t, map[string]string{
		"desk.yaml":  desk,
		"tests.yaml": test,
		"step.yaml":  desk + "tools:\n  - {name: t, steps: [{action: absent}]}",
		"mcp.yaml":   desk + "mcpServers: [{name: crm, url: 'https://crm.example'}]",
		"typo.yaml":  "- name: t\n  turns: [{user: hi, expect: {reply_mach: [x]}}]",
		"tool.yaml":  "- name: t\n  turns: [{user: hi, expect: {tools_forbidden: [x]}}]",
	})
	for args, text := range map[string]string{
		"-agent absent.yaml":                             "absent.yaml",
		"-agent desk.yaml":                               "desk.yaml: there are no tests",
		"-agent step.yaml -tests tests.yaml":             "step.yaml: line 3: tools[0].steps[0].action",
		"-agent mcp.yaml -tests tests.yaml":              "mcp.yaml: line 2: mcpServers: the agent cannot be tested",
		"-agent desk.yaml -tests typo.yaml":              "typo.yaml: line 2: [0].turns[0].expect.reply_mach",
		"-agent desk.yaml -tests tool.yaml":              "tool.yaml: line 2: [0].turns[0].expect.tools_forbidden[0]",
		"-agent desk.yaml -tests tests.yaml -only other": `no test is named "other"`,
		"-tests tests.yaml":                              "-tests needs -agent",
		"-agent=":                                        "-agent is empty",
		"desk.yaml":                                      "unexpected argument",
		"-html desk.yaml/report.html":                    "desk.yaml",
		"-replay desk.yaml":                              "is not a recording",
	} {
		want(t, invalid, text, strings.Fields(args)...)
	}
}
