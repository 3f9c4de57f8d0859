// Package gotest runs testkit suites under go test. It is apart from testkit so
// that a service links no package testing.
package gotest

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

// Run runs each test of a JSON or YAML file as a subtest of t, as many at once
// as cfg.Parallel allows, and returns when all have ended.
//
// A subtest logs its transcript, and fails unless its test passes. One that
// could not run fails too, so that CI is never green without having tested.
//
//	func TestFrontDesk(t *testing.T) {
//		gotest.Run(t, "testdata/tests.yaml", testkit.Config{Agent: frontDesk})
//	}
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
	// Not t.Parallel, which would hold tests that wait for a model to one per core.
	var subtests sync.WaitGroup
	defer subtests.Wait()
	for _, name := range suite.Names() {
		subtests.Go(func() { t.Run(name, func(t *testing.T) { runOne(t, runner, name) }) })
	}
}

func runOne(t *testing.T, runner *testkit.Runner, name string) {
	result, err := runner.Run(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(t.Output(), report.Transcript(result.Tests[0]))
	if result.Status != testkit.Passed {
		t.Fail()
	}
}
