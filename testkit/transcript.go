package testkit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/testkit/internal/redact"
)

// What a result keeps of a value and of a turn.
const (
	maxValueBytes = 4000
	maxEvents     = 200
)

// conceal makes a repetition fit to keep, once it has been checked. Secrets go
// first, because a cut could leave a part of one that is not recognised.
func conceal(rep *Repetition, r *redact.Redactor) {
	eachText(rep, func(text *string, isJSON bool) {
		if isJSON {
			*text = r.JSON([]byte(*text))
		} else {
			*text = r.Text(*text)
		}
	})
	// A secret may have been quoted before the call that gave it away.
	eachText(rep, func(text *string, _ bool) { *text = cut(r.Known(*text)) })

	for i := range rep.Turns {
		turn := &rep.Turns[i]
		if extra := len(turn.Events) - maxEvents; extra > 0 {
			gap := Event{Kind: EventOmitted, Text: fmt.Sprintf("%d events", extra)}
			turn.Events = slices.Concat(turn.Events[:maxEvents/2], []Event{gap}, turn.Events[maxEvents/2+extra:])
		}
	}
}

// eachText visits all the text of a repetition that could hold a secret.
func eachText(rep *Repetition, visit func(text *string, isJSON bool)) {
	each := func(isJSON bool, texts ...*string) {
		for _, text := range texts {
			if *text != "" {
				visit(text, isJSON)
			}
		}
	}
	for _, turn := range rep.Turns {
		for i := range turn.Events {
			e := &turn.Events[i]
			each(true, &e.Input, &e.Output)
			each(false, &e.Text, &e.To, &e.Error)
			for k := range e.Options {
				each(false, &e.Options[k])
			}
		}
		for i := range turn.Checks {
			each(false, &turn.Checks[i].Expected, &turn.Checks[i].Actual)
		}
	}
	each(false, &rep.Reason)
}

func cut(text string) string {
	if more := len(text) - maxValueBytes; more > 0 {
		text = fmt.Sprintf("%s… [%d more bytes]", text[:maxValueBytes], more)
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// verdict returns how a turn's hard checks came out, and which one decided it.
func verdict(checks []Check) (status Status, decisive *Check) {
	status = Passed
	for i, c := range checks {
		if !c.Soft && worse(status, c.Status) != status {
			status, decisive = c.Status, &checks[i]
		}
	}
	return status, decisive
}
