// Package gotest runs testkit suites under go test. It is apart from testkit so
// that a service links no package testing.
package gotest

import (
	"os"
	"testing"

	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

// Run runs each test of a JSON or YAML file as a parallel subtest of t. They
// begin when t's function returns, so anything that is to follow them, such as
// saving a recording, belongs in [testing.T.Cleanup].
//
// A subtest logs its transcript, and fails unless its test passes. One that
// could not run fails too, so that CI is never green without having tested.
func Run(t *testing.T, file string, cfg testkit.Config) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	suite, err := testkit.Parse(data)
	if err != nil {
		t.Fatalf("%s:\n%v", file, err)
	}
	runner, err := testkit.NewRunner(suite, cfg)
	if err != nil {
		t.Fatalf("%s:\n%v", file, err)
	}
	for _, name := range suite.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, err := runner.Run(t.Context(), name)
			if err != nil {
				t.Fatal(err)
			}
			test := result.Tests[0]
			t.Logf("%s\n%s", report.Line(test), report.Transcript(test))
			if test.Status != testkit.Passed {
				t.Fail()
			}
		})
	}
}
