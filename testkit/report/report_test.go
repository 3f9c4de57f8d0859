package report_test

import (
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

type renderer func(io.Writer, string, *testkit.Result) error

func text(w io.Writer, _ string, r *testkit.Result) error { return report.Text(w, r) }

func render(t *testing.T, f renderer, title string, r *testkit.Result) string {
	t.Helper()
	var b strings.Builder
	if err := f(&b, title, r); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// mixed is a run with every verdict, which stopped before its last test.
func mixed() *testkit.Result {
	turn := func(reply string, checks ...testkit.Check) []testkit.TurnResult {
		return []testkit.TurnResult{{
			Events: []testkit.Event{
				{Kind: testkit.EventUser, Text: "Hi"},
				{Kind: testkit.EventTool, Name: "slots", Input: "{}", Output: `["Tue"]`, Mocked: true},
				{Kind: testkit.EventReply, Text: reply, Options: []string{"Yes", "No"}},
			},
			Checks: append(checks, testkit.Check{Name: "answered", Status: testkit.Passed, Implicit: true}),
		}}
	}
	ten := agent.Usage{Input: 7, Output: 3}
	good := testkit.Repetition{Status: testkit.Passed, Usage: ten, Turns: turn("Tuesday?", testkit.Check{Name: "reply_match", Status: testkit.Passed, Expected: "Tuesday"})}
	bad := testkit.Repetition{Status: testkit.Failed, Reason: "no day", Usage: ten, Turns: turn("Well.\nWhen?", testkit.Check{Name: "reply_match", Status: testkit.Failed, Expected: "Tuesday", Actual: "When?"})}
	return &testkit.Result{Status: testkit.Failed, Total: 5, Passed: 1, Usage: agent.Usage{Input: 50}, Seconds: 1.5, Tests: []testkit.TestResult{
		{Name: "steady", Status: testkit.Passed, Passed: 1, Repeat: 1, Usage: ten, Repetitions: []testkit.Repetition{good}},
		{Name: "flaky", Status: testkit.Failed, Reason: "no day", Passed: 2, Repeat: 4, Usage: agent.Usage{Input: 40}, Repetitions: []testkit.Repetition{good, bad, good, bad}, UnusedMocks: []string{"mocks[1] (book)"}},
		{Name: "unlucky", Status: testkit.CouldNotRun, Reason: "an outage", Repeat: 1, Truncated: true},
		{Name: "dear", Status: testkit.OutOfBudget, Reason: "no tokens", Repeat: 1},
	}}
}

func TestTextShowsExpectedBesideActual(t *testing.T) {
	const want = `PASSED steady (1 of 1 repetition passed, 10 tokens)
FAILED flaky (2 of 4 repetitions passed, 40 tokens)
  repetition 1 of 4: passed, 10 tokens
   turn 1
    user       Hi
    tool       slots {}
               -> (mock) ["Tue"]
    reply      Tuesday? [Yes] [No]
    ok         reply_match: Tuesday
  repetition 2 of 4: failed, 10 tokens
   turn 1
    user       Hi
    tool       slots {}
               -> (mock) ["Tue"]
    reply      Well.
               When? [Yes] [No]
    FAILED     reply_match
      expected Tuesday
      actual   When?
   failed: no day
  unused mock: mocks[1] (book)

COULD NOT RUN unlucky (0 of 1 repetition passed, 0 tokens)
  an outage
  The run was too large to keep this test's transcript.

OUT OF BUDGET dear (0 of 1 repetition passed, 0 tokens)
  no tokens

FAILED: 1 of 5 tests passed, 50 tokens, 1.50 s, 1 not run
`
	if diff := cmp.Diff(want, render(t, text, "", mixed())); diff != "" {
		t.Error(diff)
	}
}

func TestAPassIsBriefUnlessThereIsMoreToSay(t *testing.T) {
	for want, change := range map[string]func(*testkit.TestResult){
		"unused mock": func(r *testkit.TestResult) { r.UnusedMocks = []string{"mocks[0]"} },
		"soft miss": func(r *testkit.TestResult) {
			r.Repetitions[0].Turns[0].Checks[0] = testkit.Check{Status: testkit.Failed, Soft: true}
		},
		"no grade": func(r *testkit.TestResult) {
			r.Repetitions[0].Turns[0].Checks[0] = testkit.Check{Status: testkit.CouldNotRun, Soft: true}
		},
	} {
		test := mixed().Tests[0]
		if change(&test); !strings.Contains(report.Brief(test), want) {
			t.Errorf("want %q in\n%s", want, report.Brief(test))
		}
	}
}

type junitCase struct {
	Name       string `xml:"name,attr"`
	Properties []struct {
		Value string `xml:"value,attr"`
	} `xml:"properties>property"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func readJUnit(t *testing.T, r *testkit.Result) (totals [3]int, cases []junitCase) {
	t.Helper()
	var file struct {
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Errors   int         `xml:"errors,attr"`
		Cases    []junitCase `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(render(t, report.JUnit, "desk", r)), &file); err != nil {
		t.Fatal(err)
	}
	return [3]int{file.Tests, file.Failures, file.Errors}, file.Cases
}

func TestJUnitTellsFailuresFromErrors(t *testing.T) {
	totals, cases := readJUnit(t, mixed())
	var got []string
	for _, c := range cases {
		line := c.Name
		for _, p := range c.Properties {
			line += ", " + p.Value
		}
		if c.Failure != nil {
			line += ", failure: " + c.Failure.Message
		}
		if c.Error != nil {
			line += ", error: " + c.Error.Message
		}
		got = append(got, line)
	}
	if diff := cmp.Diff([]string{
		"steady, 1 of 1, 10",
		"flaky, 2 of 4, 40, failure: no day",
		"unlucky, 0 of 1, 0, error: an outage",
		"dear, 0 of 1, 0, error: no tokens",
		"the rest of the suite, error: 1 test did not run",
	}, got); diff != "" || totals != [3]int{5, 1, 3} {
		t.Errorf("tests, failures and errors: %v\n%s", totals, diff)
	}
	if want := report.Transcript(mixed().Tests[1]); cases[1].Failure.Text != want {
		t.Errorf("the failure's text is %q, want the transcript", cases[1].Failure.Text)
	}
}

func TestHTMLIsOnePageWithTroubleOnTop(t *testing.T) {
	page := render(t, report.HTML, "Front desk", mixed())
	inOrder := []string{"<h1>Front desk", "1 of 5 tests passed, 50 tokens", "flaky", "2 of 4 repetitions passed, 40 tokens", "mocks[1] (book)",
		"Repetition 2 of 4", "<dt>expected</dt><dd>Tuesday</dd><dt>actual</dt><dd>When?</dd>", "unlucky", "dear", "steady"}
	rest := page
	for _, want := range inOrder {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing or out of order in\n%s", want, page)
		}
	}
	if external := regexp.MustCompile(`<script|src=|href=|url\(|@import`).FindString(page); external != "" {
		t.Errorf("the page has %s", external)
	}
}

// saying returns a run in which every text is s.
func saying(s string) *testkit.Result {
	turn := testkit.TurnResult{
		Events: []testkit.Event{
			{Kind: testkit.EventMessage, Text: s, To: s, Options: []string{s}},
			{Kind: testkit.EventTool, Name: s, Input: s, Output: s},
			{Kind: testkit.EventAction, Name: s, Error: s},
		},
		Checks: []testkit.Check{{Name: s, Status: testkit.Failed, Expected: s, Actual: s}},
	}
	return &testkit.Result{Status: testkit.Failed, Reason: s, Total: 1, Tests: []testkit.TestResult{{
		Name: s, Status: testkit.Failed, Reason: s, UnusedMocks: []string{s},
		Repetitions: []testkit.Repetition{{Status: testkit.Failed, Reason: s, Turns: []testkit.TurnResult{turn}}},
	}}}
}

func TestTextStaysText(t *testing.T) {
	const markup = `"'></title></pre></failure><script>alert(1)</script><!-- ]]> &amp; {{.}}`
	const controls = "\x00\x1b[2J\r\u009b\uFFFE\xff"
	tags := regexp.MustCompile(`<[^>]*>`)
	for name, f := range map[string]renderer{"HTML": report.HTML, "JUnit": report.JUnit} {
		names := func(s string) (found []string) {
			for _, tag := range tags.FindAllString(render(t, f, s, saying(s)), -1) {
				found = append(found, strings.Fields(tag)[0])
			}
			return found
		}
		if diff := cmp.Diff(names("plain"), names(markup+controls)); diff != "" {
			t.Errorf("text changed the structure of %s:\n%s", name, diff)
		}
	}
	if _, cases := readJUnit(t, saying(markup)); cases[0].Name != markup || cases[0].Failure.Message != markup {
		t.Errorf("JUnit reads back as %+v", cases[0])
	}
	readJUnit(t, saying(controls))
	out := render(t, text, "", saying(controls))
	if strings.ContainsFunc(out, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }) {
		t.Errorf("a terminal would be commanded by %q", out)
	}
}

func TestAWritersErrorIsReturned(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	for _, f := range []renderer{text, report.JUnit, report.HTML} {
		if err := f(w, "desk", mixed()); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
	}
}
