package appaction

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/link"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
)

const (
	maxCells    = 200 // of one table
	maxSettings = 128 << 10
)

// Settings is the part of a tool that a release holds a copy of.
type Settings struct {
	App          string         `json:"app"`
	Action       string         `json:"action"`
	Kind         Kind           `json:"kind"`
	Name         string         `json:"name"`
	UseWhen      string         `json:"use_when,omitempty"`
	Description  string         `json:"description,omitempty"` // if it was written by hand
	Confirmation Confirmation   `json:"confirmation"`
	Fields       []FieldSetting `json:"fields"` // one that is not listed is off
	Result       ResultConfig   `json:"result_config"`
}

// Confirmation says whether a write is read back before it runs.
type Confirmation string

const (
	ConfirmFirst Confirmation = "ask_first" // the default for writes
	ConfirmNone  Confirmation = "none"      // always so for reads
)

// ResultConfig says how much of a result the model gets.
type ResultConfig struct {
	MaxChars int      `json:"max_chars,omitzero"` // 200 to 3,500; 2,000 by default
	Paths    []string `json:"paths,omitempty"`    // at most 20, such as items[].title; all by default
}

// A Spec describes a new tool, or changes to one. What it leaves out stays as
// it was, or as suggested.
type Spec struct {
	// Connection can change, to another of the same app. App takes its place
	// in the preview of a tool that has none yet.
	Connection string `json:"connection,omitempty"`
	App        string `json:"app,omitempty"`
	Action     string `json:"action,omitempty"`

	// Version, if set, must be the action's current one.
	Version string `json:"version,omitempty"`

	// Agent is an agent whose draft gets the new tool.
	Agent string `json:"agentId,omitempty"`

	Name         string         `json:"name,omitempty"`
	UseWhen      string         `json:"use_when,omitempty"`    // 10 to 1,000 characters
	Description  *string        `json:"description,omitempty"` // empty for the generated one
	Confirmation Confirmation   `json:"confirmation,omitempty"`
	Fields       []FieldSetting `json:"fields,omitempty"`
	Result       *ResultConfig  `json:"result_config,omitempty"`
	Enabled      *bool          `json:"enabled,omitempty"`
}

// edits reports whether the spec touches a tool's [Settings].
func (spec Spec) edits() bool {
	return spec.Name != "" || spec.UseWhen != "" || spec.Description != nil || spec.Confirmation != "" ||
		spec.Fields != nil || spec.Result != nil || spec.Version != ""
}

// apply returns the settings that result from the spec. Binding checks them.
//
// A spec with fields or a version also takes up the action's changes: fields
// that are gone are dropped, and new required ones start as suggested.
func (spec Spec) apply(a *action, saved *Settings) (Settings, error) {
	if spec.Version != "" && spec.Version != a.Version {
		return Settings{}, fmt.Errorf("%w: version is %.40q, but the action is now at %q; read it again", agent.ErrConflict, spec.Version, a.Version)
	}
	s := Settings{App: a.app, Action: a.Name, Name: a.toolName}
	if saved != nil {
		s = *saved
	}
	if saved == nil || spec.Fields != nil || spec.Version != "" {
		if s.Kind != a.Kind {
			s.Kind, s.Confirmation = a.Kind, ConfirmFirst
		}
		var err error
		if s.Fields, err = resolve(a.fields, s.Fields, saved == nil, spec.Fields); err != nil {
			return Settings{}, invalid("fields: %w", err)
		}
		nameParams(a.fields, s.Fields)
	}
	s.Name, s.Confirmation = cmp.Or(spec.Name, s.Name), cmp.Or(spec.Confirmation, s.Confirmation)
	if s.Kind == Read && s.Confirmation == ConfirmFirst {
		s.Confirmation = ConfirmNone
	}
	if spec.UseWhen != "" {
		s.UseWhen = cmp.Or(strings.TrimSpace(spec.UseWhen), " ") // a blank one is refused, not dropped
	}
	if spec.Description != nil {
		s.Description = strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(*spec.Description), closingSentences))
	}
	s.Result = *cmp.Or(spec.Result, &s.Result)
	s.Result.MaxChars = cmp.Or(s.Result.MaxChars, defaultChars)
	return s, nil
}

// resolve lays changes over the saved settings, or if fresh over the suggestions.
func resolve(fields []*field, saved []FieldSetting, fresh bool, changes []FieldSetting) ([]FieldSetting, error) {
	changed := map[*field]FieldSetting{}
	for _, change := range changes {
		f, err := find(fields, change)
		if err != nil {
			return nil, err
		}
		if _, twice := changed[f]; twice {
			return nil, fmt.Errorf("%s is set twice", f.Path)
		}
		changed[f] = change
	}
	resolved := []FieldSetting{}
	for _, f := range fields {
		base := FieldSetting{Mode: f.Mode, Variable: f.Variable}
		if i := slices.IndexFunc(saved, func(s FieldSetting) bool {
			return s.Path == f.Path && s.Type == f.Type && (s.Mode != ModeOff || !f.Required)
		}); i >= 0 {
			base = saved[i]
		} else if !fresh && !f.Required {
			base = FieldSetting{Mode: ModeOff}
		}
		s, err := overlay(f, base, changed[f])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
		if s.Mode != ModeOff || f.Mode != ModeOff {
			resolved = append(resolved, s)
		}
	}
	return resolved, nil
}

func find(fields []*field, s FieldSetting) (*field, error) {
	name := cmp.Or(s.Path, s.Key)
	var paths []string
	var found *field
	for _, f := range fields {
		if f.Path == name {
			return f, nil
		}
		if s.Path == "" && f.Key == name {
			found, paths = f, append(paths, f.Path)
		}
	}
	if len(paths) > 1 {
		return nil, fmt.Errorf("the key %q is ambiguous; give the path, one of %s", name, strings.Join(paths, ", "))
	}
	if found == nil {
		for _, f := range fields[:min(len(fields), 20)] {
			paths = append(paths, f.Path)
		}
		return nil, fmt.Errorf("there is no field %.100q; the action has %s", name, cmp.Or(strings.Join(paths, ", "), "none"))
	}
	return found, nil
}

// impliedMode returns the mode that a setting's content stands for, if any.
func impliedMode(f *field, s FieldSetting) (Mode, error) {
	var implied []Mode
	if len(s.Value) > 0 {
		implied = append(implied, ModeFixed)
	}
	if s.Variable != "" {
		implied = append(implied, ModeVariable)
	}
	if s.Rows != nil || s.Columns != nil && f.isRow() {
		implied = append(implied, ModeFixed)
	}
	if s.Columns != nil && !f.isRow() {
		implied = append(implied, ModeAI)
	}
	switch {
	case len(implied) > 1:
		return "", errors.New("give only one of value, variable, columns and rows")
	case s.Rows != nil && len(f.columns) == 0 || s.Columns != nil && len(f.columns) == 0 && !f.isRow():
		return "", errors.New("a spreadsheet row takes columns, a list of objects columns or rows, and other fields neither")
	case len(implied) == 0:
		return "", nil
	case s.Mode != "" && s.Mode != implied[0] && s.Mode != ModeOff && s.Columns == nil && s.Rows == nil:
		return "", fmt.Errorf("the mode is %q, but what is given is for %q", s.Mode, implied[0])
	}
	return implied[0], nil
}

// overlay applies a change to one field's setting.
func overlay(f *field, s, change FieldSetting) (FieldSetting, error) {
	implied, err := impliedMode(f, change)
	if err != nil {
		return s, err
	}
	if change.Type != "" && change.Type != f.Type {
		return s, fmt.Errorf("the app gives it the type %s", f.Type)
	}
	s.Path, s.Key, s.Type = f.Path, f.Key, f.Type
	s.Param, s.Description = cmp.Or(change.Param, s.Param), cmp.Or(strings.TrimSpace(change.Description), s.Description)
	switch {
	case change.Mode == ModeOff || implied == "" && change.Mode != "" && change.Mode != s.Mode:
		s.Mode, s.Value, s.Variable, s.Columns, s.Rows = change.Mode, nil, "", nil, nil
	case implied != "":
		s.Mode, s.Value, s.Variable, s.Columns, s.Rows = implied, reduceLinks(f.Key, change.Value), change.Variable, change.Columns, change.Rows
	}
	if s.Mode != ModeAI {
		s.Param = ""
	}
	return s, resolveTable(f, &s)
}

// resolveTable completes the cells of a table, in copies of their slices.
func resolveTable(f *field, s *FieldSetting) (err error) {
	cells := len(s.Columns)
	for _, row := range s.Rows {
		cells += max(1, len(row))
	}
	if cells > maxCells {
		return fmt.Errorf("the table has %d cells, want at most %d", cells, maxCells)
	}
	if !f.isRow() && s.Mode == ModeAI && len(f.columns) > 0 {
		s.Columns, err = resolve(f.columns, nil, true, s.Columns)
		return err
	}
	s.Rows, s.Columns = slices.Clone(s.Rows), slices.Clone(s.Columns)
	for i, row := range s.Rows {
		if s.Rows[i], err = resolve(f.columns, nil, true, row); err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
	}
	for i, change := range s.Columns {
		if change.Key = strings.TrimSpace(cmp.Or(change.Key, change.Path)); change.Key == "" {
			return fmt.Errorf("column %d has no name; give it a key", i+1)
		}
		c := rowColumn(change)
		if !slices.Contains([]string{"string", "number", "integer", "boolean"}, c.Type) {
			return fmt.Errorf("%s: the type is %q, want string, number, integer or boolean", c.Key, c.Type)
		}
		base := FieldSetting{Mode: c.Mode, Variable: c.Variable, Format: change.Format, Optional: change.Optional}
		if s.Columns[i], err = overlay(c, base, change); err != nil {
			return fmt.Errorf("%s: %w", c.Key, err)
		}
	}
	return nil
}

// reduceLinks returns a text, or a list of texts, with each link as its id.
func reduceLinks(key string, value json.RawMessage) json.RawMessage {
	var text string
	var items []json.RawMessage
	if json.Unmarshal(value, &text) == nil && text != "" {
		value, _ = json.Marshal(link.Reduce(key, text)) // a string always encodes
	} else if json.Unmarshal(value, &items) == nil && len(items) > 0 && items[0][0] == '"' {
		for i, item := range items {
			if item[0] == '"' {
				items[i] = reduceLinks(key, item)
			}
		}
		value, _ = json.Marshal(items) // they were just decoded
	}
	return value
}

// nameParams gives a parameter to each of the model's fields and cells that has
// none. Saving them keeps them the same when the action gains a field.
func nameParams(fields []*field, settings []FieldSetting) {
	taken := naming.Set{}
	var unnamed []func()
	claim := func(s *FieldSetting, names ...string) {
		if s.Param != "" {
			taken.Take(s.Param)
		} else if s.Mode == ModeAI {
			unnamed = append(unnamed, func() { s.Param = taken.Take(names...) })
		}
	}
	for i := range settings {
		s := &settings[i]
		f := fieldAt(fields, s.Path)
		claim(s, f.Param)
		if !f.isRow() {
			nameParams(f.columns, s.Columns) // a list's items have names of their own
		}
		for j := range s.Columns {
			if c := &s.Columns[j]; f.isRow() {
				claim(c, naming.Snake("column", c.Key))
			}
		}
		for _, row := range s.Rows {
			for j := range row {
				claim(&row[j], naming.Snake("field", f.Param, row[j].Key))
			}
		}
	}
	for _, name := range unnamed {
		name()
	}
}

func fieldAt(fields []*field, path string) *field {
	if i := slices.IndexFunc(fields, func(f *field) bool { return f.Path == path }); i >= 0 {
		return fields[i]
	}
	return nil
}
