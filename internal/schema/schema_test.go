package schema_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/corpus"
	"github.com/turnkeep/turnkeep/internal/schema"
)

const order = `{"type":"object","additionalProperties":false,"$defs":{"n":{"type":"integer"}},"properties":{
	"n":{"$ref":"#/$defs/n"},"x":{"type":"number"},"ok":{"type":"boolean"},"s":{"type":"string"},
	"either":{"type":["string","integer"]},"maybe":{"anyOf":[{"type":"integer"},{"type":"null"}]},
	"list":{"type":"array","items":{"type":"integer"}},"size":{"enum":[1,2]},"day":{"type":"string","format":"date"},
	"self":{"$ref":"#"}}}`

func compile(tb testing.TB, raw string) *schema.Schema {
	tb.Helper()
	s, err := schema.Compile(json.RawMessage(raw))
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

var coercions = []struct{ in, want, problem string }{
	{in: ``, want: `{}`},
	{in: `{"n":"3","ok":"true","x":"2.50"}`, want: `{"n":3,"ok":true,"x":2.50}`},
	{in: `{"n":3.0}`, want: `{"n":3}`},
	{in: `{"n":"123456789012345678901234567891"}`, want: `{"n":123456789012345678901234567891}`},
	{in: `{"either":"3","n":"3","s":"3"}`, want: `{"either":"3","n":3,"s":"3"}`},
	{in: `{"list":"[1,\"2\"]","maybe":"4","size":"2"}`, want: `{"list":[1,2],"maybe":4,"size":2}`},
	{in: `{"self":{"self":{"n":"1"}}}`, want: `{"self":{"self":{"n":1}}}`},
	{in: `{"s":3}`, problem: "at '/s': got number, want string"},
	{in: `{"n":"007"}`, problem: "at '/n': got string, want integer"},
	{in: `{"n":"3.5"}`, problem: "want integer"},
	{in: `{"ok":"1"}`, problem: "want boolean"},
	{in: `{"day":"2024-02-30"}`, problem: "at '/day'"},
	{in: `{"b":1,"a":1}`, problem: "'a', 'b' not allowed"},
	{in: `{"n":1,"n":2}`, problem: "duplicate"},
	{in: `{"n":1`, problem: "not valid JSON"},
	{in: `{} {}`, problem: "not valid JSON"},
	{in: `{"n":1e999999999}`, problem: "too large"},
	{in: strings.Repeat("[", 200), problem: "nested"},
}

func TestCoercionIsLosslessAndLedByTheSchema(t *testing.T) {
	s := compile(t, order)
	for _, c := range coercions {
		got, err := s.Coerce(json.RawMessage(c.in))
		if c.problem == "" && (err != nil || string(got) != c.want) {
			t.Errorf("Coerce(%s) = %s, %v; want %s", c.in, got, err, c.want)
		}
		if c.problem != "" && (!errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("Coerce(%s) = %s, %v; want an error with %q", c.in, got, err, c.problem)
		}
	}
	if s.Validate(json.RawMessage(`{"n":"3"}`)) == nil {
		t.Error("Validate coerced")
	}
}

func FuzzCoerce(f *testing.F) {
	for _, c := range coercions {
		f.Add(c.in)
	}
	s := compile(f, order)
	f.Fuzz(func(t *testing.T, in string) {
		if out, err := s.Coerce(json.RawMessage(in)); err == nil && s.Validate(out) != nil {
			t.Errorf("Coerce(%s) = %s, which is not valid", in, out)
		}
	})
}

func TestBadParametersAreRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for raw, want := range map[string]string{
		`{"$ref":"file://` + filepath.ToSlash(file) + `"}`: "not followed",
		`{"properties":{"a":{"type":"text"}}}`:             "/properties/a/type",
		`{"properties":{"a-b":{}}}`:                        `parameter name "a-b"`,
		`true`:                                             "object",
		`{"type":"string"}`:                                "object",
	} {
		if _, err := schema.CompileParameters(json.RawMessage(raw)); !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("CompileParameters(%s): %v, want an error with %q", raw, err, want)
		}
	}
}

func TestAToolNeedsNoParameters(t *testing.T) {
	for _, raw := range []string{``, `{}`, `{"type":"object"}`} {
		if _, err := schema.CompileParameters(json.RawMessage(raw)); err != nil {
			t.Errorf("%q: %v", raw, err)
		}
	}
}

func TestAnyNameCanBeMadeAcceptable(t *testing.T) {
	for _, name := range []string{"", "1st", "-a", "a.b/c", "größe", "a\n", strings.Repeat("a", 65)} {
		if schema.CheckToolName(name) == nil {
			t.Errorf("%q is accepted", name)
		}
		if err := schema.CheckToolName(schema.ToolName(name)); err != nil {
			t.Error(err)
		}
	}
}

func TestRecordedCallsPassUnchanged(t *testing.T) {
	airline := corpus.TauBench(t)
	schemas := map[string]*schema.Schema{}
	for _, tool := range airline.Tools {
		schemas[tool.Name] = compile(t, string(tool.Schema))
	}
	for _, c := range airline.Conversations {
		for _, turn := range c.Turns {
			for _, step := range turn.Steps {
				for _, call := range step.Calls {
					if got, err := schemas[call.Name].Coerce(json.RawMessage(call.Arguments)); string(got) != call.Arguments {
						t.Errorf("%s: %s(%s) became %s, %v", c.Name, call.Name, call.Arguments, got, err)
					}
				}
			}
		}
	}
}

func TestExplosiveReferencesAreRefused(t *testing.T) {
	doubling := `"d60":{}`
	for i := range 60 {
		doubling += fmt.Sprintf(`,"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for raw, value := range map[string]string{
		`{"$ref":"#/$defs/d0","$defs":{` + doubling + `}}`: `{}`,
		`{"items":{"allOf":[{"$ref":"#"},{"$ref":"#"}]}}`:  strings.Repeat("[", 60) + strings.Repeat("]", 60),
	} {
		if _, err := compile(t, raw).Coerce(json.RawMessage(value)); !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), "too costly") {
			t.Errorf("got %v", err)
		}
	}
}

func BenchmarkCoerce(b *testing.B) {
	s := compile(b, order)
	for _, n := range []int{1, 10_000} {
		input := json.RawMessage(`{"n":"3","list":[` + strings.Repeat("1,", n) + `1]}`)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if _, err := s.Coerce(input); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestSchemasThatAreCostlyToCompileAreRefused(t *testing.T) {
	repeats := strings.Repeat("(a{1000})", 100)
	for _, raw := range []string{
		`{"pattern":"` + repeats + `"}`,
		`{"patternProperties":{"` + repeats + `":{}}}`,
		`{"anyOf":[` + strings.Repeat("{},true,", 2500) + `{}]}`,
	} {
		if _, err := schema.Compile(json.RawMessage(raw)); !errors.Is(err, agent.ErrTooLarge) {
			t.Errorf("%.40s: %v", raw, err)
		}
	}
}
