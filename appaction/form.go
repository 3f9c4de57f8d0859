package appaction

import (
	"cmp"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/shape"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/schema"
)

const (
	maxAI, manyAI                    = 12, 8
	minChars, defaultChars, maxChars = 200, 2000, 3500
	maxPaths                         = 20
	minUseWhen, maxUseWhen           = 10, 1000
	maxForms                         = 1024 // that stay bound
)

// A form is settings bound to their action: what the model is asked for, and
// how its answer becomes the action's input. It does not change.
type form struct {
	Settings
	raw    json.RawMessage // the settings, in canonical form
	action *action

	slots     []*slot
	asked     []*slot  // the model's parameters
	variables []string // that the slots use
	selection *shape.Selection

	description string
	parameters  json.RawMessage
	arguments   *schema.Schema
	warnings    []string
}

// A slot is a field or a cell with its source.
type slot struct {
	*field
	setting      FieldSetting
	place, label string // for the tool's owner, and for the contact
	cell         bool
	fixed        any // with a template.Template for each text

	columns []*slot // of a spreadsheet row, or of each item of a list
	rows    [][]*slot
}

// formOf binds saved settings to their action as it is now.
func (s *Service) formOf(raw json.RawMessage) (*form, error) {
	s.mu.RLock()
	f := s.forms[string(raw)]
	s.mu.RUnlock()
	if f != nil {
		return f, nil
	}
	var settings Settings
	if err := json.Unmarshal(raw, &settings); err != nil {
		return nil, invalid("the settings are not an app tool's")
	}
	a, err := s.action(settings.App, settings.Action)
	if err != nil {
		return nil, err
	}
	if f, err = s.bind(a, settings); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forms == nil || len(s.forms) == maxForms {
		s.forms = map[string]*form{}
	}
	if s.apps[a.app].byName[a.Name] == a {
		s.forms[string(raw)] = f
	}
	return f, nil
}

// bind checks settings against an action.
func (s *Service) bind(a *action, settings Settings) (*form, error) {
	f := &form{Settings: settings, action: a}
	raw, err := json.Marshal(settings)
	if err == nil {
		f.raw, err = canon.JSON(raw)
	}
	if err != nil {
		return nil, invalid("fields: a value is not JSON: %w", err)
	}
	if len(raw) > maxSettings {
		return nil, fmt.Errorf("%w: the settings have %d bytes, want at most %d", agent.ErrTooLarge, len(raw), maxSettings)
	}
	if err := f.checkSettings(); err != nil {
		return nil, err
	}
	if f.selection, err = shape.Select(f.Result.Paths); err != nil {
		return nil, invalid("result_config.paths: %w", err)
	}
	b := binder{form: f}
	if f.slots, err = b.slots(a.fields, f.Fields, nil); err == nil {
		err = b.checkNames(s.knowsVariable)
	}
	for _, c := range a.choices {
		err = cmp.Or(err, choice(c).check(f.slots))
	}
	if err != nil {
		return nil, invalid("fields: %w", err)
	}
	return f, f.describe()
}

func (f *form) checkSettings() error {
	switch useWhen := utf8.RuneCountInString(f.UseWhen); {
	case f.Kind != f.action.Kind:
		return invalid("the action was a %s and is now a %s", f.Kind, f.action.Kind)
	case f.Confirmation != ConfirmFirst && f.Confirmation != ConfirmNone:
		return invalid("confirmation is %.40q, want ask_first or none", f.Confirmation)
	case useWhen > 0 && (useWhen < minUseWhen || useWhen > maxUseWhen):
		return invalid("use_when has %d characters, want %d to %d", useWhen, minUseWhen, maxUseWhen)
	case f.Result.MaxChars < minChars || f.Result.MaxChars > maxChars:
		return invalid("result_config.max_chars is %d, want %d to %d", f.Result.MaxChars, minChars, maxChars)
	case len(f.Result.Paths) > maxPaths:
		return invalid("result_config.paths has %d, want at most %d", len(f.Result.Paths), maxPaths)
	}
	return schema.CheckToolName(f.Name)
}
