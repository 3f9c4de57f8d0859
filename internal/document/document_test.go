package document_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/document"
)

type order struct {
	Name  string          `json:"name"`
	Items []item          `json:"items"`
	Extra json.RawMessage `json:"extra"`
}

type item struct {
	Count int `json:"count"`
}

const (
	compact = `{"name":"Zoë <1>\n","items":[{"count":2}],"extra":{"z":12345678901234567890123,"a.b":1.50}}`
	asJSON  = "{\n\t\"name\": \"Zoë <1>\\n\",\n\t\"items\": [\n{\"count\": 2}],\n\n\"extra\": {\"z\": 12345678901234567890123,\n\"a.b\": 1.50}}\n"
	asYAML  = "name: |\n  Zoë <1>\nitems:\n  - count: 2\nextra:\n  z: 12345678901234567890123 # exact\n  a.b: 1.50\n"
)

func TestFilesReadAlikeHoweverTheyWereSaved(t *testing.T) {
	for _, text := range []string{asJSON, asYAML, asYAML + "---\n"} {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, "\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), wide} {
			doc, err := document.Parse([]byte(saved))
			if err != nil {
				t.Fatalf("%q: %v", saved, err)
			}
			lines := [3]int{doc.Line("items[0].count"), doc.Line("extra.a.b"), doc.Line("items[7].nothing")}
			if string(doc.JSON) != compact || lines != [3]int{4, 7, 3} {
				t.Errorf("%q: %s, lines %v", saved, doc.JSON, lines)
			}
		}
	}
}

func TestYAMLKeepsWhatWasTyped(t *testing.T) {
	for text, want := range map[string]string{
		"[007, +34600111222, 2027-03-07, 09:30, no, 1_000, 0x1F, .inf]": `["007","+34600111222","2027-03-07","09:30","no","1_000","0x1F",".inf"]`,
		"[.5, -.5, 1e3, '3', !!str 4, True, ~, e3]":                     `[0.5,-0.5,1e3,"3","4",true,null,"e3"]`,
		"a: &x {k: 1, l: 2}\nb: {l: 3, <<: *x}\n200: *x":                `{"a":{"k":1,"l":2},"b":{"l":3,"k":1},"200":{"k":1,"l":2}}`,
	} {
		if doc, err := document.Parse([]byte(text)); err != nil || string(doc.JSON) != want {
			t.Errorf("%s: %+v, %v", text, doc, err)
		}
	}
}

func TestWholeNumberMayHaveAPoint(t *testing.T) {
	var got item
	if err := document.Decode([]byte(`{"count": 60.0}`), &got); err != nil || got.Count != 60 {
		t.Errorf("got %v, %v", got, err)
	}
}

var faults = map[string]string{
	"Name: a\nitems:\n- count: many\n- cuont: 1": "line 1: Name: unknown field; want one of extra, items, name\n" +
		"line 3: items[0].count: got text, want a whole number within range\nline 4: items[1].cuont: unknown field",
	"{\n\"name\": 7}":                  "line 2: name: got a number, want text: put it in quotes",
	"items:\n-\n":                      "line 2: items[0]: got nothing, want an object",
	"[]":                               "got a list, want an object",
	"{\"name\": \"a\",\n\"name\": 1}":  `line 2: the key "name" appears twice`,
	"name: a\nname: b":                 `line 2: the key "name" appears twice`,
	"{\"name\": \"a\",\n// note\n}":    "line 2: not valid JSON: it has no comments",
	"{\"name\": \"a\"}\n{}":            "line 2: not valid JSON",
	"name: a\n\titems: []":             "indent with spaces",
	"name:\u00A0a\nitems: []":          "no-break space",
	"```yaml\nname: a\n```":            "remove the ``` lines",
	"items: [{count: 2.5}]":            "want a whole number",
	"name: a\n---\nname: b":            "a second document",
	"name: !args.done":                 "line 1: !args.done is read as a YAML tag",
	"name: {{who}}":                    "line 1: a key must be text",
	"items: []\nname: Zo\xeb":          "line 2: this is not UTF-8",
	"# nothing\n":                      "the document is empty",
	"extra: &a [*a]":                   "nested too deeply",
	strings.Repeat(`{"extra":`, 20000): "nested too deeply",
}

func TestFaultsHaveTheirPlace(t *testing.T) {
	for text, want := range faults {
		err := document.Decode([]byte(text), new(order))
		if !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: %v\nwant %s", text, err, want)
		}
	}
}

func TestHugeDocumentsAreRefused(t *testing.T) {
	bomb := "a0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, text := range []string{bomb, "a: [" + strings.Repeat("x,", 2e6) + "]", strings.Repeat("-\n", 2e6), strings.Repeat(" ", document.MaxSize+1)} {
		if _, err := document.Parse([]byte(text)); !errors.Is(err, agent.ErrTooLarge) {
			t.Errorf("%.20q: %v", text, err)
		}
	}
}

func TestTheLimitCanBeRaised(t *testing.T) {
	data := []byte("a: 1\n" + strings.Repeat("\n", document.MaxSize))
	if doc, err := document.ParseUpTo(data, len(data)); err != nil || string(doc.JSON) != `{"a":1}` {
		t.Error(err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(asJSON)
	f.Add(asYAML)
	for text := range faults {
		f.Add(text[:min(len(text), 200)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := document.Parse([]byte(text))
		if err != nil {
			return
		}
		_ = doc.Decode(new(order))
		doc.Line(text)
		if again, err := document.ReadJSON(doc.JSON); err != nil || string(again.JSON()) != string(doc.JSON) {
			t.Errorf("%s does not read back: %v", doc.JSON, err)
		}
	})
}
