// Package report renders the result of a test run as text, as JUnit XML and as
// one self-contained HTML page.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/turnkeep/turnkeep/testkit"
)

// Text writes each test's [Brief] and then the [Summary].
func Text(w io.Writer, r *testkit.Result) error {
	var b strings.Builder
	for _, t := range r.Tests {
		b.WriteString(Brief(t))
	}
	_, err := io.WriteString(w, b.String()+Summary(r))
	return err
}

// Brief returns one line for a test that simply passed. For one that did not,
// missed a soft check or has an unused mock, it returns the [Transcript].
func Brief(t testkit.TestResult) string {
	if remarkable(t) {
		return Transcript(t) + "\n"
	}
	return headline(t)
}

func headline(t testkit.TestResult) string {
	return fmt.Sprintf("%s %s (%s)\n", label(t.Status), indent(t.Name, ""), tally(t))
}

// Summary returns a run's verdict in one line.
func Summary(r *testkit.Result) string {
	return fmt.Sprintf("%s: %s\n", label(r.Status), totals(r))
}

// Transcript returns a test's verdict and its conversations, each turn followed
// by its checks with what was expected beside what happened. Of the repetitions
// that came out alike it shows only the first.
func Transcript(t testkit.TestResult) string {
	var b strings.Builder
	b.WriteString(headline(t))
	row := func(head, text string) {
		fmt.Fprintf(&b, "    %-10s %s\n", head, indent(text, strings.Repeat(" ", 15)))
	}
	for i, rep := range t.Repetitions {
		if !novel(t, i) {
			continue
		}
		fmt.Fprintf(&b, "  repetition %d of %d: %s, %s\n", i+1, t.Repeat, words(rep.Status), count(rep.Usage.Total(), "token"))
		for n, turn := range rep.Turns {
			fmt.Fprintf(&b, "   turn %d\n", n+1)
			for _, e := range turn.Events {
				row(string(e.Kind), describe(e))
			}
			for _, c := range shown(turn.Checks) {
				if c.Status == testkit.Passed {
					row(mark(c), c.Name+": "+c.Expected)
					continue
				}
				row(mark(c), c.Name)
				row("  expected", c.Expected)
				row("  actual", c.Actual)
			}
		}
		if rep.Status != testkit.Passed {
			fmt.Fprintf(&b, "   %s: %s\n", words(rep.Status), indent(rep.Reason, "    "))
		}
	}
	if len(t.Repetitions) == 0 && t.Reason != "" {
		fmt.Fprintf(&b, "  %s\n", indent(t.Reason, "  "))
	}
	if t.Truncated {
		fmt.Fprintf(&b, "  %s\n", truncated)
	}
	for _, mock := range t.UnusedMocks {
		fmt.Fprintf(&b, "  unused mock: %s\n", indent(mock, ""))
	}
	return b.String()
}

const truncated = "The run was too large to keep this test's transcript."

func describe(e testkit.Event) string {
	if e.Name == "" {
		text := strings.TrimSpace(e.Text + e.Error + " " + e.Input)
		if e.To != "" {
			text = "to " + e.To + ": " + text
		}
		for _, option := range e.Options {
			text += " [" + option + "]"
		}
		return text
	}
	text := e.Name + " " + e.Input + "\n-> "
	if e.Mocked {
		text += "(mock) "
	}
	if e.Error != "" {
		return text + "error: " + e.Error
	}
	return text + e.Output
}

// indent lines up the further lines of a text, and defuses the control
// characters with which it could command a terminal.
func indent(text, margin string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
	if margin == "" {
		return strings.ReplaceAll(text, "\n", " ")
	}
	return strings.ReplaceAll(text, "\n", "\n"+margin)
}

// shown leaves out the implicit checks that passed.
func shown(checks []testkit.Check) []testkit.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c testkit.Check) bool { return c.Implicit && c.Status == testkit.Passed })
}

// misses returns the checks of a repetition that did not pass.
func misses(r testkit.Repetition) (missed []testkit.Check) {
	for _, turn := range r.Turns {
		for _, c := range turn.Checks {
			if c.Status != testkit.Passed {
				missed = append(missed, c)
			}
		}
	}
	return missed
}

// novel reports whether the ith repetition came out unlike those before it.
func novel(t testkit.TestResult, i int) bool {
	r := t.Repetitions[i]
	return !slices.ContainsFunc(t.Repetitions[:i], func(earlier testkit.Repetition) bool {
		return earlier.Reason == r.Reason && slices.Equal(misses(earlier), misses(r))
	})
}

// remarkable reports whether there is more to say of a test than that it passed.
func remarkable(t testkit.TestResult) bool {
	return t.Status != testkit.Passed || len(t.UnusedMocks) > 0 ||
		slices.ContainsFunc(t.Repetitions, func(r testkit.Repetition) bool { return misses(r) != nil })
}

func mark(c testkit.Check) string {
	switch {
	case c.Status == testkit.Passed:
		return "ok"
	case c.Status != testkit.Failed:
		return "no grade"
	case c.Soft:
		return "soft miss"
	}
	return "FAILED"
}

func words(s testkit.Status) string { return strings.ReplaceAll(string(s), "_", " ") }

func label(s testkit.Status) string { return strings.ToUpper(words(s)) }

func tally(t testkit.TestResult) string {
	return fmt.Sprintf("%d of %s passed, %s", t.Passed, count(t.Repeat, "repetition"), count(t.Usage.Total(), "token"))
}

func totals(r *testkit.Result) string {
	text := fmt.Sprintf("%d of %s passed, %s, %.2f s", r.Passed, count(r.Total, "test"), count(r.Usage.Total(), "token"), r.Seconds)
	if n := r.Total - len(r.Tests); n > 0 {
		text += fmt.Sprintf(", %d not run", n)
	}
	if r.Partial {
		text += ", part of the suite"
	}
	if r.Replayed {
		text += ", replayed from a recording"
	}
	return text
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
