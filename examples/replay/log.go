package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/turnkeep/turnkeep/agent"
)

// A line is one message of the log. Other fields are ignored.
type line struct {
	At           time.Time    `json:"at"`
	Conversation string       `json:"conversation"`
	ID           string       `json:"id"`
	From         agent.Author `json:"from"`
	Text         string       `json:"text"`

	number int
}

// parse returns the log's messages in the order of their times.
func parse(data []byte) (log []line, _ error) {
	number := 0
	for text := range bytes.Lines(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
		if number++; len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		l := line{number: number}
		if err := l.decode(text); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		log = append(log, l)
	}
	slices.SortStableFunc(log, func(a, b line) int { return a.At.Compare(b.At) })
	return log, nil
}

// spacedTimes takes a space for the T, as RFC 3339 allows and databases write.
var spacedTimes = json.WithUnmarshalers(json.UnmarshalFunc(func(text []byte, t *time.Time) error {
	return t.UnmarshalJSON(bytes.Replace(text, []byte(" "), []byte("T"), 1))
}))

func (l *line) decode(text []byte) error {
	switch err := json.Unmarshal(text, l, spacedTimes); {
	case err != nil:
		return fmt.Errorf("want one JSON object in UTF-8, with strings for values and \"at\" like 2027-03-01T09:00:00Z: %w", err)
	case l.At.IsZero():
		return errors.New(`"at" is missing`)
	case l.At.Year() < 1971 || l.At.Year() > 2200:
		return fmt.Errorf(`"at" is in the year %d, want 1971 to 2200`, l.At.Year())
	case l.Conversation == "":
		return errors.New(`"conversation" is missing`)
	case l.ID == "":
		return errors.New(`"id" is missing`)
	case l.From != agent.FromContact && l.From != agent.FromHuman:
		return fmt.Errorf(`"from" is %q, want "contact" or "human"`, l.From)
	}
	return nil
}
