package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
)

var (
	toolName      = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$`)
	parameterName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]{0,63}$`)
	foreign       = regexp.MustCompile(`[^a-zA-Z0-9_-]`)
)

// CheckToolName refuses a name that some provider would.
func CheckToolName(name string) error {
	if !toolName.MatchString(name) {
		return fmt.Errorf("%w: tool name %q: want 1 to 64 letters, digits, _ or -, beginning with a letter or _", agent.ErrInvalid, name)
	}
	return nil
}

// CheckParameterName refuses a name that some provider would.
func CheckParameterName(name string) error {
	if !parameterName.MatchString(name) {
		return fmt.Errorf("%w: parameter name %q: want 1 to 64 letters, digits or _, beginning with a letter or _", agent.ErrInvalid, name)
	}
	return nil
}

// ToolName returns name if every provider accepts it, and otherwise the nearest
// that they do. Different names can give the same one.
func ToolName(name string) string {
	if toolName.MatchString(name) {
		return name
	}
	name = foreign.ReplaceAllString(name, "_")
	if name == "" || name[0] == '-' || '0' <= name[0] && name[0] <= '9' {
		name = "_" + name
	}
	return name[:min(len(name), 64)]
}

// CompileParameters compiles the schema of a tool's arguments, which describes
// an object whose top-level names every provider accepts.
func CompileParameters(raw json.RawMessage) (*Schema, error) {
	s, err := CompileObject(raw)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(s.root.Properties)) {
		if err := CheckParameterName(name); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// CompileObject compiles a schema that describes an object, or says nothing of the type.
func CompileObject(raw json.RawMessage) (*Schema, error) {
	s, err := Compile(raw)
	if err != nil {
		return nil, err
	}
	boolean := s.root.Bool != nil && bytes.ContainsAny(raw, "tf") // {} compiles to true as well
	if types := s.root.Types; boolean || types != nil && !slices.Contains(types.ToStrings(), "object") {
		return nil, fmt.Errorf(`%w: the schema must have "type": "object"`, agent.ErrInvalid)
	}
	return s, nil
}
