package appaction

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/appaction/internal/flat"
)

// A choice is among optional fields, of which the action needs some. A tool
// that left them all off could never run.
type choice flat.Choice

// first returns the first of the fields that is, or lies in, the named member.
func (c choice) first(fields []*field, name string) *field {
	path := append(slices.Clip(c.Path), name)
	for _, f := range fields {
		if len(f.source.Path) >= len(path) && slices.Equal(f.source.Path[:len(path)], path) {
			return f
		}
	}
	return nil
}

// madeBy reports whether the fields cover one of the options.
func (c choice) madeBy(on []*field) bool {
	return slices.ContainsFunc(c.Options, func(names []string) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return c.first(on, name) == nil })
	})
}

// suggest gives the model the first option, unless the suggestions cover one.
func (c choice) suggest(fields []*field) {
	if c.madeBy(slices.DeleteFunc(slices.Clone(fields), func(f *field) bool { return f.Mode == ModeOff })) {
		return
	}
	for _, name := range c.Options[0] {
		chosen := c.first(fields, name)
		for _, f := range fields {
			if chosen != nil && f.Mode == ModeOff && (f == chosen || chosen.needs(f)) {
				f.ask()
			}
		}
	}
}

func (c choice) check(slots []*slot) error {
	on := make([]*field, len(slots))
	for i, s := range slots {
		on[i] = s.field
	}
	if c.madeBy(on) {
		return nil
	}
	options := make([]string, len(c.Options))
	for i, names := range c.Options {
		options[i] = strings.Join(names, " with ")
	}
	return fmt.Errorf("the action needs %s, so they cannot all be off", shorten(strings.Join(options, ", or "), 300))
}
