package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/examples/internal/exampleenv"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/testkit"
)

// load returns a runner of the tests in one file on the agent in another, and a
// title for reports. An error names the file and the line of each fault.
func load(agentFile, testsFile string, cfg testkit.Config) (_ *testkit.Runner, title string, err error) {
	agentText, err := read(agentFile, sample)
	if err != nil {
		return nil, "", err
	}
	testsText, err := read(testsFile, agentText)
	if err != nil {
		return nil, "", err
	}
	agentFile = cmp.Or(agentFile, "the sample")
	testsFile = cmp.Or(testsFile, agentFile)

	def, err := definition.Parse(agentText)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", agentFile, err)
	}
	suite, err := testkit.Parse(testsText)
	if err == nil && len(suite.Names()) == 0 {
		err = errors.New("there are no tests")
	}
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", testsFile, err)
	}

	cfg.Definition, cfg.Host = def, exampleenv.Config(def.Model)
	cfg.Host.Providers[scripted.Name] = script.Provider()
	runner, err := testkit.NewRunner(suite, cfg)
	if problems, ok := errors.AsType[definition.Problems](err); ok {
		// A suite keeps its lines, and a parsed definition does not.
		file := testsFile
		if doc, _ := document.Parse(agentText); problems[0].Line == 0 {
			file = agentFile
			for _, p := range problems {
				p.Line = doc.Line(p.Path)
			}
		}
		err = fmt.Errorf("%s: %w", file, problems)
	}

	title = cmp.Or(def.Name, agentFile)
	if def.Model.Provider == scripted.Name {
		title += ", on a scripted model"
	}
	return runner, title, err
}

func read(file string, otherwise []byte) ([]byte, error) {
	if file == "" {
		return otherwise, nil
	}
	return os.ReadFile(file)
}
