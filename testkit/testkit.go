// Package testkit runs scripted conversations against an agent and checks what
// it says and does.
//
// A test goes through the production path, with its reply window, turns, tools
// and model, but in a sandbox: on a store and a clock of its own, with every
// message captured and every other effect answered by a mock. Only the model
// is real, unless a [Recording] stands in for it.
//
// [Parse] reads tests, and a [Runner] runs them in this process. Package gotest
// does that under go test, and package report renders the results. A [Service]
// runs the tests of an agent's draft durably, and decides whether package
// release may publish it.
package testkit

import (
	_ "embed"

	"github.com/turnkeep/turnkeep/testkit/internal/script"
)

// Schema is the JSON Schema of a list of tests, for editors.
//
//go:embed tests.schema.json
var Schema string

// A Suite is a list of well-formed tests. It is immutable.
type Suite struct{ script *script.Suite }

// Parse reads tests from JSON or YAML: a list of them, or a definition that has
// them in its tests field. It refuses anything unknown, mistyped or
// uncompilable with an error that wraps [agent.ErrInvalid] and gives the path
// and the line of each fault.
func Parse(data []byte) (*Suite, error) {
	s, err := script.Parse(data)
	if err != nil {
		return nil, err
	}
	return &Suite{s}, nil
}

// Names returns the names of the tests, in order.
func (s *Suite) Names() []string {
	names := make([]string, len(s.script.Tests))
	for i, t := range s.script.Tests {
		names[i] = t.Name
	}
	return names
}
