package appaction

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/internal/schema"
)

const (
	closingSentences = "If it returns a summary to confirm, read it to the contact, wait for a yes, then call again with the same values. " +
		"If the result is unknown, do not call again: say that the team will check."

	maxDescription      = 900
	descriptionRoom     = maxDescription - len(closingSentences) - 1
	maxFieldDescription = 1000
)

// How a value of a format, or else of a type, is written, and an example.
var notations = map[string]struct{ how, example string }{
	"date":      {"YYYY-MM-DD", "2030-03-14"},
	"date-time": {"ISO 8601 with the UTC offset", "2030-03-14T09:30:00+01:00"},
	"time":      {"HH:MM:SS with the UTC offset", "09:30:00+01:00"},
	"duration":  {"ISO 8601 duration", "PT30M"},
	"email":     {"email address", "name@example.com"},
	"uri":       {"full URL", "https://example.com/page"},
	"uuid":      {"UUID", "123e4567-e89b-12d3-a456-426614174000"},
	formatPhone: {"phone number with the country code", "+12025550123"},
	"integer":   {"whole number", "3"},
	"number":    {"number", "2"},
	"boolean":   {"true or false", ""},
	"string":    {"text", ""},
	"array":     {"list", ""},
}

// describe writes what the model sees.
func (f *form) describe() (err error) {
	if n := utf8.RuneCountInString(f.Description); n > descriptionRoom {
		return invalid("description has %d characters, want at most %d, which with the closing sentences makes %d", n, descriptionRoom, maxDescription)
	}
	use := ""
	if f.UseWhen != "" {
		use = "When to use: " + sentence(f.UseWhen)
	}
	// The app's own words give way to the owner's.
	what := cmp.Or(f.Description, excerpt(cmp.Or(f.action.Description, f.action.Title), max(80, descriptionRoom-1-utf8.RuneCountInString(use))))
	text := strings.TrimSpace(what + " " + use)
	if f.description = shorten(text, descriptionRoom); f.description != text {
		f.warnings = append(f.warnings, fmt.Sprintf("use_when is cut short, to keep the description within %d characters", maxDescription))
	}
	f.description += " " + closingSentences
	if len(f.asked) > manyAI {
		f.warnings = append(f.warnings, fmt.Sprintf("%d fields are ai; models fill more than %d less reliably", len(f.asked), manyAI))
	}
	parameters, err := parametersOf(f.asked)
	if err != nil {
		return invalid("fields: %w", err)
	}
	if f.parameters, err = flat.Encode(parameters); err == nil {
		f.arguments, err = schema.CompileParameters(f.parameters)
	}
	return err
}

func parametersOf(asked []*slot) (flat.Schema, error) {
	properties, required := flat.Schema{}, []string{}
	for _, s := range asked {
		property := s.source.Schema()
		property["description"] = cmp.Or(s.setting.Description, s.generatedDescription(property))
		if s.columns != nil {
			items, err := parametersOf(askedOf(s.columns))
			if err != nil {
				return nil, err
			}
			property["items"] = items
		}
		if properties[s.setting.Param] != nil {
			return nil, fmt.Errorf("%s: another field has the parameter %q", s.place, s.setting.Param)
		}
		if properties[s.setting.Param] = property; s.Required {
			required = append(required, s.setting.Param)
		}
	}
	return flat.Schema{"type": "object", "properties": properties, "required": required, "additionalProperties": false}, nil
}

func (s *slot) generatedDescription(rule flat.Schema) string {
	text := excerpt(cmp.Or(s.Description, s.label), maxFieldDescription)
	written := cmp.Or(notations[s.Format], notations[s.Type])
	if rule["minimum"] != nil || rule["maximum"] != nil {
		written.example = flat.Text(cmp.Or(rule["minimum"], rule["maximum"]))
	}
	if values, _ := rule["enum"].([]any); len(values) > 0 {
		written.how, written.example = "one of the listed values", flat.Text(values[0])
	}
	if written.how != "" {
		text += " Format: " + written.how + "."
	}
	if example := cmp.Or(flat.Text(s.source.Example), written.example); example != "" && len(example) <= 200 && s.columns == nil {
		text += " Example: " + example
	}
	return strings.TrimSpace(text)
}

var markdownLink = regexp.MustCompile(`\[([^\[\]]*)\]\((?:https?:|[/#])[^()\s]*\)`)

// excerpt returns the start of an app's documentation on one line, in whole
// sentences if it can, and without links that a model cannot follow.
func excerpt(text string, limit int) string {
	text = sentence(strings.Join(strings.Fields(markdownLink.ReplaceAllString(text, "$1")), " "))
	short := shorten(text, limit)
	if end := strings.LastIndex(short, ". "); short != text && end > len(short)/3 {
		return short[:end+1]
	}
	return short
}

func sentence(text string) string {
	text = strings.TrimSpace(strings.ToValidUTF8(text, ""))
	if last, _ := utf8.DecodeLastRuneInString(text); unicode.IsLetter(last) || unicode.IsDigit(last) || last == ')' {
		text += "."
	}
	return text
}

func shorten(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}
