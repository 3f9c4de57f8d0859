package script

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/document"
)

const (
	maxTests     = 5000
	maxTurns     = 100
	maxFragments = 50
	maxName      = 200
	maxWait      = 31 * 24 * time.Hour
)

// MaxRepeat is the most repetitions that a test may have.
const MaxRepeat = 5

// MaxProblems is how many faults are reported at once.
const MaxProblems = 20

// Parse reads a list of tests, or the tests of a definition, from JSON or YAML.
// Faults are reported together, as [document.Errors].
func Parse(data []byte) (*Suite, error) {
	doc, err := document.Parse(data)
	if err != nil {
		return nil, err
	}
	if doc.Root.Kind != '{' {
		return parse("", doc.Root, doc.Line)
	}
	if turns := doc.Root.Field("turns"); turns != nil {
		return nil, document.Errors{{Path: "turns", Line: turns.Line, Message: "this is a single test; put it in a list"}}
	}
	if err := doc.Decode(new(definition.Definition)); err != nil {
		return nil, err
	}
	return parse("tests", doc.Root.Field("tests"), doc.Line)
}

// ParseField reads the tests field of a definition whose file is not at hand.
func ParseField(tests json.RawMessage) (*Suite, error) {
	if len(tests) == 0 {
		return &Suite{}, nil
	}
	list, err := document.ReadJSON(tests)
	if err != nil {
		return nil, err
	}
	return parse("tests", list, func(string) int { return 0 })
}

type parser struct {
	suite    Suite
	line     func(path string) int
	problems document.Errors
	patterns map[string]*regexp.Regexp
}

func parse(root string, list *document.Node, line func(string) int) (*Suite, error) {
	if list == nil || list.Kind == 'n' {
		return &Suite{}, nil
	}
	p := &parser{line: line, patterns: map[string]*regexp.Regexp{}}
	var tests []testText
	if p.valueless(root, list); !p.decodeNode(root, list, &tests) || len(p.problems) > 0 {
		return nil, p.problems
	}
	if len(tests) > maxTests {
		p.fail(root, "there are %d tests, want at most %d", len(tests), maxTests)
		return nil, p.problems
	}
	seen := map[string]string{}
	for i := range tests {
		path := document.Index(root, i)
		if other, taken := seen[tests[i].Name]; taken {
			p.fail(path+".name", "%s has the same name; give each test its own", other)
		}
		seen[tests[i].Name] = path
		p.suite.Tests = append(p.suite.Tests, p.test(path, &tests[i]))
	}
	if len(p.problems) > 0 {
		return nil, p.problems
	}
	return &p.suite, nil
}

func (p *parser) place(path string) Place { return Place{path, p.line(path)} }

func (p *parser) fail(path, format string, args ...any) {
	if len(p.problems) < MaxProblems {
		p.problems = append(p.problems, &document.Error{Path: path, Line: p.line(path), Message: fmt.Sprintf(format, args...)})
	}
}

// valueless refuses null, but in the data that a test supplies. It is what YAML
// makes of a key whose value is missing or misplaced, and it would check nothing.
func (p *parser) valueless(path string, n *document.Node) {
	for i, child := range n.Children {
		if n.Kind == '{' && (child.Key == "output" || child.Key == "data" || child.Key == "attributes") ||
			child.Kind != 'n' && child.Children == nil {
			continue
		}
		at := document.Index(path, i)
		if n.Kind == '{' {
			at = document.Join(path, child.Key)
		}
		if child.Kind == 'n' {
			p.fail(at, "has no value")
		}
		p.valueless(at, child)
	}
}

// decode reads the value at path strictly, and reports whether it could.
func (p *parser) decode(path string, value json.RawMessage, v any) bool {
	n, err := document.ReadJSON(value)
	if err != nil {
		p.fail(path, "%v", err)
	}
	return err == nil && p.decodeNode(path, n, v)
}

func (p *parser) decodeNode(path string, n *document.Node, v any) bool {
	err := (&document.Doc{JSON: n.JSON(), Root: n}).Decode(v)
	if problems, ok := errors.AsType[document.Errors](err); ok {
		for _, e := range problems {
			p.fail(join(path, e.Path), "%s", e.Message)
		}
	} else if err != nil {
		p.fail(path, "%v", err)
	}
	return err == nil
}

// each calls f with the items of a list, or with a value that stands alone.
func (p *parser) each(path string, value json.RawMessage, f func(path string, item json.RawMessage)) {
	var items []json.RawMessage
	switch {
	case len(value) == 0:
	case !opens(value, '['):
		f(path, value)
	case json.Unmarshal(value, &items) == nil:
		for i, item := range items {
			f(document.Index(path, i), item)
		}
	}
}

// texts reads a text, or a list of them.
func (p *parser) texts(path string, value json.RawMessage) (texts []string) {
	p.each(path, value, func(path string, item json.RawMessage) {
		if text := ""; p.decode(path, item, &text) {
			texts = append(texts, p.text(path, text))
		}
	})
	return texts
}

func (p *parser) text(path, text string) string {
	if strings.TrimSpace(text) == "" {
		p.fail(path, "is missing or empty")
	}
	return text
}

func (p *parser) name(path, text string, tool, negative bool) string {
	if p.text(path, text) != "" {
		p.suite.Names = append(p.suite.Names, Name{Place: p.place(path), Text: text, Tool: tool, Negative: negative})
	}
	return text
}

func (p *parser) test(path string, in *testText) *Test {
	t := &Test{Name: p.text(path+".name", in.Name), Repeat: 1, Channel: agent.ChannelKind(in.Channel), LiveMonitors: in.Monitors == "live"}
	if len(in.Name) > maxName {
		p.fail(path+".name", "has %d bytes, want at most %d", len(in.Name), maxName)
	}
	if in.Repeat != nil {
		if t.Repeat = *in.Repeat; t.Repeat < 1 || t.Repeat > MaxRepeat {
			p.fail(path+".repeat", "is %d, want 1 to %d", t.Repeat, MaxRepeat)
		}
	}
	if in.Clock != nil {
		if t.Clock = instant(*in.Clock); t.Clock.Year() < 1971 {
			p.fail(path+".clock", "is %q, want a date after 1970 with its time and offset, such as 2027-03-07T09:30:00+01:00", *in.Clock)
		}
	}
	p.oneOf(path+".channel", in.Channel, "messaging", "email", "web_chat", "call")
	p.oneOf(path+".monitors", in.Monitors, "mocked", "live")
	t.Contact = agent.Contact{Name: in.Contact.Name, Phone: in.Contact.Phone, Email: in.Contact.Email, Attributes: in.Contact.Attributes}
	for i, d := range in.Documents {
		t.Documents = append(t.Documents, *p.document(document.Index(path+".documents", i), d))
	}
	for i := range in.Mocks {
		t.Mocks = append(t.Mocks, p.mock(document.Index(path+".mocks", i), &in.Mocks[i]))
	}
	if n := len(in.Turns); n == 0 || n > maxTurns {
		p.fail(path+".turns", "the test has %d turns, want 1 to %d", n, maxTurns)
	}
	for i := range in.Turns {
		t.Turns = append(t.Turns, p.turn(document.Index(path+".turns", i), &in.Turns[i]))
	}
	return t
}

// instant reads a time as people write it, as long as it has its offset.
// Otherwise it returns the zero time.
func instant(text string) time.Time {
	text = strings.ReplaceAll(strings.Replace(text, " ", "T", 1), " ", "")
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04Z0700"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t
		}
	}
	return time.Time{}
}

func (p *parser) oneOf(path, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		p.fail(path, "is %q, want one of %s", value, strings.Join(allowed, ", "))
	}
}

func (p *parser) document(path string, in documentText) *Document {
	if in.Deleted == (len(in.Data) > 0) || len(in.Data) > 0 && !opens(in.Data, '{') {
		p.fail(path, "want either data, which is an object, or deleted: true")
	}
	return &Document{p.text(path+".type", in.Type), p.text(path+".id", in.ID), in.Data}
}

func (p *parser) mock(path string, in *mockText) Mock {
	m := Mock{Action: p.name(path+".action", in.Action, false, false)}
	if in.Tool != "" {
		m.Tool = p.name(path+".tool", in.Tool, true, false)
	}
	if len(in.When) > 0 {
		m.When = p.condition(path+".when", in.When, whenEnv())
	}
	if set(len(in.Output) > 0, in.Error != "", in.Timeout, len(in.Sequence) > 0) != 1 {
		p.fail(path, "want exactly one of output, error, timeout and sequence")
	}
	for i, a := range in.Sequence {
		if set(len(a.Output) > 0, a.Error != "", a.Timeout) != 1 {
			p.fail(document.Index(path+".sequence", i), "want exactly one of output, error and timeout")
		}
		m.Answers = append(m.Answers, Answer(a))
	}
	if m.Answers == nil {
		m.Answers = []Answer{{in.Output, in.Error, in.Timeout}}
	}
	return m
}

func (p *parser) turn(path string, in *turnText) (t Turn) {
	switch {
	case set(len(in.User) > 0, in.Tap != nil, in.Human != nil, in.Wait != nil, in.Document != nil) != 1:
		p.fail(path, "want exactly one of user, tap, human, wait and document")
	case in.Tap != nil:
		t.Tap = p.text(path+".tap", *in.Tap)
	case in.Human != nil:
		t.Human = p.text(path+".human", *in.Human)
	case in.Document != nil:
		t.Document = p.document(path+".document", *in.Document)
	case in.Wait != nil:
		var err error
		if t.Wait, err = time.ParseDuration(*in.Wait); err != nil || t.Wait <= 0 || t.Wait > maxWait {
			p.fail(path+".wait", "is %q, want a time such as 90s, 15m or 24h, of at most %.0fh", *in.Wait, maxWait.Hours())
		}
	default:
		before := len(p.problems)
		if t.User = p.texts(path+".user", in.User); len(p.problems) == before && (len(t.User) == 0 || len(t.User) > maxFragments) {
			p.fail(path+".user", "has %d fragments, want 1 to %d", len(t.User), maxFragments)
		}
	}
	t.Expect, t.Soft = p.expect(path+".expect", &in.Expect), p.expect(path+".expect_soft", &in.Soft)
	return t
}

// set counts the choices that were made.
func set(choices ...bool) (n int) {
	for _, made := range choices {
		if made {
			n++
		}
	}
	return n
}

func opens(value json.RawMessage, delimiter byte) bool {
	return len(value) > 0 && value[0] == delimiter
}

func join(path, rest string) string {
	if path == "" || rest == "" {
		return cmp.Or(path, rest)
	}
	if rest[0] == '[' {
		return path + rest
	}
	return path + "." + rest
}
