package testkit_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/internal/schema"
	"github.com/turnkeep/turnkeep/testkit"
)

func inTest(fields string) string {
	return `[{"name": "t", ` + fields + `, "turns": [{"user": "hi"}]}]`
}

func inTurn(fields string) string { return `[{"name": "t", "turns": [{` + fields + `}]}]` }

func inExpect(checks string) string { return inTurn(`"user": "hi", "expect": {` + checks + `}`) }

// Each file has one fault. Those that JSON Schema cannot express are semantic.
var malformed = []struct {
	file, want string
	semantic   bool
}{
	{file: `[{"turns": [{"user": "hi"}]}]`, want: "[0].name: is missing"},
	{file: `[{"name": "t", "turns": []}]`, want: "[0].turns: the test has 0 turns"},
	{file: `[{"name": "t"}]`, want: "[0].turns: the test has 0 turns"},
	{file: `[{"name": "t", "turns": [{"user": "a"}]}, {"name": "t", "turns": [{"user": "b"}]}]`, want: "[1].name: [0] has the same name", semantic: true},
	{file: `{"name": "t", "turns": [{"user": "hi"}]}`, want: "put it in a list"},
	{file: `"tests"`, want: "want a list"},
	{file: inTest(`"repeat": 0`), want: "[0].repeat: is 0, want 1 to 5"},
	{file: inTest(`"repeat": 6`), want: "[0].repeat: is 6, want 1 to 5"},
	{file: inTest(`"repeat": "3"`), want: "[0].repeat: got text"},
	{file: inTest(`"repeats": 3`), want: "[0].repeats: unknown field"},
	{file: inTest(`"clock": "2027-03-07 09:30"`), want: "[0].clock: is"},
	{file: inTest(`"monitors": "Live"`), want: "[0].monitors: is"},
	{file: inTest(`"channel": "fax"`), want: "[0].channel: is"},
	{file: inTest(`"contact": {"attributes": []}`), want: "[0].contact.attributes: got a list"},
	{file: inTest(`"documents": [{"type": "orders", "id": "1"}]`), want: "[0].documents[0]: want either data"},
	{file: inTest(`"mocks": [{"action": "a"}]`), want: "[0].mocks[0]: want exactly one of"},
	{file: inTest(`"mocks": [{"action": "a", "output": 1, "timeout": true}]`), want: "[0].mocks[0]: want exactly one of"},
	{file: inTest(`"mocks": [{"action": "a", "sequence": [{}]}]`), want: "[0].mocks[0].sequence[0]: want exactly one of"},
	{file: inTest(`"mocks": [{"output": 1}]`), want: "[0].mocks[0].action: is missing"},
	{file: inTest(`"mocks": [{"action": "a", "output": 1, "when": {"exp": "true"}}]`), want: "[0].mocks[0].when.exp: unknown field"},
	{file: inTest(`"mocks": [{"action": "a", "output": 1, "when": {"expr": "inptu.a"}}]`), want: "[0].mocks[0].when.expr: bad expression", semantic: true},
	{file: inTurn(``), want: "[0].turns[0]: want exactly one of"},
	{file: inTurn(`"user": "a", "tap": "b"`), want: "[0].turns[0]: want exactly one of"},
	{file: inTurn(`"user": 7`), want: "[0].turns[0].user: got a number"},
	{file: inTurn(`"user": []`), want: "[0].turns[0].user: has 0 fragments"},
	{file: inTurn(`"user": ["a", " "]`), want: "[0].turns[0].user[1]: is missing or empty"},
	{file: inTurn(`"wait": "1 day"`), want: "[0].turns[0].wait: is"},
	{file: inTurn(`"user": "a", "expect": null`), want: "[0].turns[0].expect: has no value"},
	{file: inTurn(`"user": "a", "expect_soft": {"reply_matches": ["a"]}`), want: "[0].turns[0].expect_soft.reply_matches: unknown field"},
	{file: inExpect(`"reply_match": "a"`), want: "expect.reply_match: got text, want a list"},
	{file: inExpect(`"reply_match": null`), want: "expect.reply_match: has no value"},
	{file: inExpect(`"reply_match": [""]`), want: "expect.reply_match[0]: is empty"},
	{file: inExpect(`"reply_match": ["(?<=a)b"]`), want: "expect.reply_match[0]: bad regular expression", semantic: true},
	{file: inExpect(`"reply_not_match": ["\bsorry"]`), want: "expect.reply_not_match[0]: holds a backspace", semantic: true},
	{file: inExpect(`"replies": {}`), want: "expect.replies: want min, max or both"},
	{file: inExpect(`"replies": {"min": -1}`), want: "expect.replies.min: is negative"},
	{file: inExpect(`"replies": {"min": 2, "max": 1}`), want: "expect.replies.max: is 1, want at least 2", semantic: true},
	{file: inExpect(`"tools_required": [{"name": "a", "arguments": {}}]`), want: "expect.tools_required[0].arguments: unknown field"},
	{file: inExpect(`"tools_required": [{"name": "a", "args": {"n": 1}}]`), want: "expect.tools_required[0].args.n: got a number"},
	{file: inExpect(`"paused": "yes"`), want: "expect.paused: got text"},
	{file: inExpect(`"effects": [{"action": "a", "matches": ["x"]}]`), want: "expect.effects[0].matches: unknown field"},
	{file: inExpect(`"effects": [{"action": "a", "not_match": null}]`), want: "expect.effects[0].not_match: has no value"},
	{file: inExpect(`"assert": ["replies.size() =="]`), want: "expect.assert[0]: bad expression", semantic: true},
	{file: inExpect(`"judge": [true]`), want: "expect.judge[0]: got a boolean"},
}

func TestAMalformedTestIsRefusedWithItsPath(t *testing.T) {
	editor := must(schema.Compile(json.RawMessage(testkit.Schema)))
	for _, c := range malformed {
		_, err := testkit.Parse([]byte(c.file))
		if !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\ngot  %v\nwant %s", c.file, err, c.want)
		}
		if accepted := editor.Validate(json.RawMessage(c.file)) == nil; accepted != c.semantic {
			t.Errorf("%s\nthe schema accepts it: %v", c.file, accepted)
		}
	}
}

func TestTheSchemaAndTheParserAcceptEveryField(t *testing.T) {
	data := must(os.ReadFile("testdata/everything.yaml"))
	suite := must(testkit.Parse(data))
	if diff := cmp.Diff([]string{"uses every field"}, suite.Names()); diff != "" {
		t.Error(diff)
	}
	if err := must(schema.Compile(json.RawMessage(testkit.Schema))).Validate(must(document.Parse(data)).JSON); err != nil {
		t.Error(err)
	}
}

func TestFaultsComeTogetherWithTheirLines(t *testing.T) {
	_, err := testkit.Parse([]byte(`name: Front desk
tests:
  - name: greets
    repeat: 9
    turns:
      - user: hi
        expect:
          reply_match:
            - hello
            - "(unclosed"
`))
	for _, want := range []string{"line 4: tests[0].repeat:", "line 10: tests[0].turns[0].expect.reply_match[1]:"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/everything.yaml")))
	for _, c := range malformed {
		f.Add([]byte(c.file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		suite, err := testkit.Parse(data)
		if err != nil {
			if !errors.Is(err, agent.ErrInvalid) && !errors.Is(err, agent.ErrTooLarge) {
				t.Fatalf("an error of no kind: %v", err)
			}
			return
		}
		again, err := testkit.Parse(must(document.Parse(data)).JSON)
		if err != nil || !cmp.Equal(suite.Names(), again.Names()) {
			t.Fatalf("the same file reads differently as JSON: %v", err)
		}
	})
}
