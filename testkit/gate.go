package testkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
)

// gate is what a service offers to package release.
type gate struct{ svc *Service }

func (gate) CheckTests(tests json.RawMessage) error {
	_, err := script.ParseField(tests)
	return err
}

func (g gate) Inspect(_ context.Context, _ string, draft engine.Snapshot) (engine.Inspection, error) {
	var found engine.Inspection
	d, err := g.svc.open(draft)
	if err == nil {
		found.NeedMocks = d.needMocks()
		err = d.subject.fit(d.suite)
	}
	if errors.Is(err, agent.ErrInvalid) {
		found.Untestable, err = err.Error(), nil
	}
	return found, err
}

func (gate) Passed(tx *engine.Tx, agentID, contentHash string) (runID string) {
	tx.Get(passKey(tx.Tenant, agentID, contentHash), &runID)
	return runID
}

// An openDraft is a snapshot that has been built for testing.
type openDraft struct {
	suite    *script.Suite
	subject  *subject
	appSteps []engine.MockedStep
}

func (s *Service) open(draft engine.Snapshot) (*openDraft, error) {
	def, err := definition.Parse(draft.Definition)
	if err != nil {
		return nil, err
	}
	if slices.Contains(s.cfg.UntestableKinds, def.Kind) {
		return nil, untestable("kind", fmt.Sprintf("this host does not test agents of the kind %q", def.Kind))
	}
	d, cfg := &openDraft{}, Config{Definition: def, Host: s.cfg.Host, Judge: s.cfg.Judge}
	if d.suite, err = script.ParseField(def.Tests); err != nil {
		return nil, err
	}
	// The host builds a version's app tools from its copies of their settings.
	if def.AppTools, err = json.Marshal(draft.AppTools); err != nil {
		return nil, err
	}
	if d.subject, err = newSubject(cfg); err != nil {
		return nil, err
	}
	d.subject.moreTools, d.subject.moreApps = false, false
	for i, tool := range draft.AppTools {
		var settings appaction.Settings
		if json.Unmarshal(tool.Settings, &settings) == nil { // a deleted tool has none
			name := settings.ActionName()
			d.subject.tools[settings.Name], d.subject.actions[name] = nil, agent.Action{Name: name}
			d.appSteps = append(d.appSteps, engine.MockedStep{Path: document.Index("appTools", i), Tool: settings.Name, Action: name})
		}
	}
	return d, nil
}

func (d *openDraft) needMocks() (steps []engine.MockedStep) {
	def := d.subject.program.Definition()
	written := slices.Clone(def.PreActions) // in the order of Program.Steps
	for _, tool := range def.Tools {
		written = append(written, tool.Steps...)
	}
	if def.StructuredOutput != nil {
		written = append(written, def.StructuredOutput.Steps...)
	}
	for i, step := range d.subject.program.Steps() {
		if treatmentOf(d.subject.actions[step.Action], written[i].Input, false) == mocked {
			steps = append(steps, engine.MockedStep{Path: step.Path, Tool: step.Tool, Action: step.Action})
		}
	}
	return append(steps, d.appSteps...)
}

func (s *Service) prepare(tenant string, p plan) (*prepared, error) {
	d, err := s.open(p.Draft)
	if err != nil {
		return nil, err
	}
	// The workers bound the tests, and each runs all its repetitions at once.
	runner, err := newRunner(d.suite, d.subject, Config{Tenant: tenant, Parallel: s.cfg.Workers * script.MaxRepeat})
	if err != nil {
		return nil, err
	}
	tests, err := runner.choose(p.Only)
	return &prepared{runner, tests}, err
}
