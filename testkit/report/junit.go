package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"strconv"

	"github.com/turnkeep/turnkeep/testkit"
)

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suite junitSuite `xml:"testsuite"`
}

type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuite struct {
	junitTotals
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitCase struct {
	Name       string          `xml:"name,attr"`
	Class      string          `xml:"classname,attr"`
	Time       string          `xml:"time,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Failure    *junitProblem   `xml:"failure"`
	Error      *junitProblem   `xml:"error"`
	Out        string          `xml:"system-out,omitempty"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes the run as a suite with the given name. A failed test is a
// failure; one that could not run or was out of budget is an error, and so is
// the rest of a run that stopped early.
func JUnit(w io.Writer, name string, r *testkit.Result) error {
	suite := junitSuite{
		junitTotals: junitTotals{Name: name, Tests: len(r.Tests), Time: seconds(r.Seconds)},
		Properties:  []junitProperty{{"tokens", fmt.Sprint(r.Usage.Total())}, {"replayed", fmt.Sprint(r.Replayed)}},
	}
	for _, t := range r.Tests {
		c := junitCase{Name: t.Name, Class: name, Time: seconds(t.Seconds), Out: headline(t), Properties: []junitProperty{
			{"repetitions", fmt.Sprintf("%d of %d", t.Passed, t.Repeat)},
			{"tokens", fmt.Sprint(t.Usage.Total())},
		}}
		switch problem := (&junitProblem{t.Reason, string(t.Status), Transcript(t)}); t.Status {
		case testkit.Passed:
			c.Out = problem.Text
		case testkit.Failed:
			c.Failure = problem
			suite.Failures++
		default:
			c.Error = problem
			suite.Errors++
		}
		suite.Cases = append(suite.Cases, c)
	}
	if n := r.Total - len(r.Tests); n > 0 {
		// Or a run that was cut short would look green.
		problem := &junitProblem{Message: count(n, "test") + " did not run", Type: string(r.Status)}
		suite.Cases = append(suite.Cases, junitCase{Name: "the rest of the suite", Class: name, Time: seconds(0), Error: problem})
		suite.Tests++
		suite.Errors++
	}
	out, err := xml.MarshalIndent(junitSuites{junitTotals: suite.junitTotals, Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, out)
	return err
}

func seconds(s float64) string { return strconv.FormatFloat(s, 'f', 3, 64) }
