package template_test

import (
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/appaction/internal/template"
)

func TestExpand(t *testing.T) {
	values := map[string]string{"a": "{{b}}", "b": "B"}
	for text, want := range map[string]string{
		"": "", "{{a}}": "{{b}}", "x {{ b }}{{b}} y": "x BB y", "{{{b}}}": "{B}", `{"k":{"v":1}}`: `{"k":{"v":1}}`,
	} {
		parsed, err := template.Parse(text)
		if got := parsed.Expand(func(name string) string { return values[name] }); err != nil || got != want {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"{{a", "{{a}", "{{ }}", "{{a}} {{"} {
		if _, err := template.Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzValuesAreNotReadAgain(f *testing.F) {
	for _, seed := range []string{"{{a}} and {{ b }}", "{{{a}}}", "{{", "}}{{a}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := template.Parse(text)
		if err != nil {
			return
		}
		calls := 0
		got := parsed.Expand(func(string) string { calls++; return "<{{x}}>" })
		if n := len(parsed.Names()); calls != n || strings.Count(got, "<{{x}}>") != n || n == 0 && got != text {
			t.Fatalf("%q has %d names, but gave %q after %d lookups", text, n, got, calls)
		}
	})
}
