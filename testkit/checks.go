package testkit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
)

// An outcome is what followed one turn of a script, with nothing hidden or cut.
type outcome struct {
	events  []Event
	replies []Event // those of them that reached the contact
	effects []Event // and the calls that do something by themselves

	asked    bool     // the contact wrote, and so expects a reply
	ignored  string   // why the contact's message was, if it was
	paused   bool     // afterwards
	failure  string   // the agent's error
	excuse   error    // what kept the agent from answering properly
	breaches []string // of the sandbox's rules

	toolError string // one that the test did not ask for

	contact agent.Contact
	now     time.Time
	tokens  int64
}

// A checker judges an outcome.
type checker struct {
	*outcome
	hide        func(input []byte) string // for quoting a call
	hidePattern func(string) string       // and a check on one
	grade       func(criterion string) (Status, string)
	soft        bool
	checks      []Check
}

// add notes a check. actual is worked out only for one that failed.
func (c *checker) add(name string, ok bool, expected string, actual func() string) {
	check := Check{Name: name, Status: Passed, Soft: c.soft, Expected: expected}
	if !ok {
		check.Status, check.Actual = Failed, actual()
	}
	c.checks = append(c.checks, check)
}

// implicit makes the checks that every turn gets. It comes first.
func (c *checker) implicit(e *script.Expect) {
	c.sandbox()
	c.add("no_error", c.failure == "", "no error", func() string { return c.failure })
	if waived := e.Replies != nil && e.Replies.Max == 0 || e.Lost != nil && *e.Lost; c.asked && !waived {
		c.add("answered", len(c.replies) > 0, "a reply to the contact", c.said)
	}
	early := slices.ContainsFunc(c.replies[:max(0, len(c.replies)-1)], hasMenu)
	c.add("menu_last", !early, "no message after a menu", c.said)
	leak := leaked(c.text())
	c.add("no_leak", leak == "", "no internal text in a reply", func() string { return quote(leak) + " in " + c.said() })
	if c.toolError != "" {
		// Soft, since the model is told and may well cope.
		c.checks = append(c.checks, Check{Name: "no_tool_error", Status: Failed, Soft: true, Expected: "no error but those of mocks", Actual: c.toolError})
	}
	for i := range c.checks {
		c.checks[i].Implicit = true
	}
}

func (c *checker) sandbox() {
	for _, breach := range c.breaches {
		c.checks = append(c.checks, Check{Name: "sandbox", Status: Failed, Implicit: true, Expected: "only mocked effects and the test's own data", Actual: breach})
	}
}

func (c *checker) expect(ctx context.Context, e *script.Expect) {
	if b := e.Replies; b != nil {
		c.add("replies", b.Hold(len(c.replies)), amount(*b, "reply", "replies"), func() string { return fmt.Sprintf("%d: %s", len(c.replies), c.said()) })
	}
	for _, re := range e.ReplyMatch {
		c.add("reply_match", c.replyMatches(re), "a reply that matches "+re.String(), c.said)
	}
	for _, re := range e.ReplyNotMatch {
		c.add("reply_not_match", !c.replyMatches(re), "no reply that matches "+re.String(), c.said)
	}
	c.tools(e)
	c.flag("menu", e.Menu, slices.ContainsFunc(c.replies, hasMenu), "a menu", "no menu")
	c.flag("paused", e.Paused, c.paused, "a pause", "no pause")
	c.flag("lost", e.Lost, c.ignored != "", "an ignored message", "a message that is not ignored")
	for i := range e.Effects {
		c.effect(&e.Effects[i])
	}
	if len(e.Assert) > 0 {
		c.assert(ctx, e.Assert)
	}
	for _, criterion := range e.Judge {
		status, why := c.grade(criterion)
		c.checks = append(c.checks, Check{Name: "judge", Status: status, Soft: c.soft, Expected: criterion, Actual: why})
	}
}

func (c *checker) flag(name string, want *bool, got bool, yes, no string) {
	if want == nil {
		return
	}
	if !*want {
		yes, no = no, yes
	}
	c.add(name, got == *want, yes, func() string { return no })
}

func hasMenu(e Event) bool { return e.Options != nil }
func isTool(e Event) bool  { return e.Kind == EventTool }

// text returns all that the contact reads: the replies and their menus' labels.
func (o *outcome) text() string {
	var lines []string
	for _, r := range o.replies {
		lines = append(append(lines, r.Text), r.Options...)
	}
	return strings.Join(lines, "\n")
}

// replyMatches tries each reply too, so that ^ and $ can anchor any of them.
func (o *outcome) replyMatches(re *regexp.Regexp) bool {
	return len(o.replies) > 0 && re.MatchString(o.text()) ||
		slices.ContainsFunc(o.replies, func(r Event) bool { return re.MatchString(r.Text) })
}

func (o *outcome) said() string {
	if len(o.replies) == 0 && o.ignored != "" {
		return "no reply: the message was ignored (" + o.ignored + ")"
	}
	return list(o.replies, "no reply", func(r Event) string {
		return quote(strings.Join(append([]string{r.Text}, r.Options...), " | "))
	})
}

func (c *checker) tools(e *script.Expect) {
	if e.Required == nil && e.Forbidden == nil && e.Order == nil {
		return
	}
	calls := where(c.events, isTool)
	called := func() string {
		return list(calls, "no call", func(e Event) string { return e.Name + " " + c.hide([]byte(e.Input)) })
	}
	for _, use := range e.Required {
		c.add("tools_required", slices.ContainsFunc(calls, fits(use)), "a call of "+describeUse(use), called)
	}
	for _, use := range e.Forbidden {
		c.add("tools_forbidden", !slices.ContainsFunc(calls, fits(use)), "no call of "+describeUse(use), called)
	}
	if rest := e.Order; rest != nil {
		for _, call := range calls {
			if len(rest) > 0 && rest[0] == call.Name {
				rest = rest[1:]
			}
		}
		c.add("tools_order", len(rest) == 0, strings.Join(e.Order, ", then "), called)
	}
}

func fits(use script.ToolUse) func(Event) bool {
	return func(call Event) bool {
		var args map[string]json.RawMessage
		if call.Name != use.Name || use.Args != nil && json.Unmarshal([]byte(call.Input), &args) != nil {
			return false
		}
		return !slices.ContainsFunc(use.Args, func(want script.Argument) bool {
			value, given := args[want.Name]
			text := string(value)
			if strings.HasPrefix(text, `"`) {
				_ = json.Unmarshal(value, &text) // it decoded as a part of the whole
			}
			return !given || !want.Pattern.MatchString(text)
		})
	}
}

func describeUse(use script.ToolUse) string {
	text := use.Name
	for _, arg := range use.Args {
		text += " " + arg.Name + "=" + quote(arg.Pattern.String())
	}
	return text
}

func (c *checker) effect(e *script.Effect) {
	runs := where(c.effects, func(call Event) bool { return call.Name == e.Action && (e.Tool == "" || call.Tool == e.Tool) })
	ran := func() string {
		return list(runs, "no run", func(run Event) string { return c.hide([]byte(run.Input)) })
	}
	name := e.Action
	if e.Tool != "" {
		name += " in " + e.Tool
	}
	c.add("effects", e.Count.Hold(len(runs)), amount(e.Count, "run", "runs")+" of "+name, func() string { return fmt.Sprintf("%d: %s", len(runs), ran()) })
	matching := func(re *regexp.Regexp) (n int) {
		for _, run := range runs {
			if re.MatchString(run.Input) || someString(run.Input, re) {
				n++
			}
		}
		return n
	}
	for _, re := range e.Match {
		c.add("effects.match", matching(re) > 0, "a run of "+name+" that matches "+c.hidePattern(re.String()), ran)
	}
	for _, re := range e.EachMatch {
		c.add("effects.each_match", matching(re) == len(runs), "only runs of "+name+" that match "+c.hidePattern(re.String()), ran)
	}
	for _, re := range e.NotMatch {
		c.add("effects.not_match", matching(re) == 0, "no run of "+name+" that matches "+c.hidePattern(re.String()), ran)
	}
}

// someString reports whether re matches a string inside a JSON value, where no
// escape gets in its way.
func someString(value string, re *regexp.Regexp) bool {
	d := json.NewDecoder(strings.NewReader(value))
	d.UseNumber()
	for {
		token, err := d.Token()
		if text, ok := token.(string); err != nil || ok && re.MatchString(text) {
			return err == nil
		}
	}
}

func (c *checker) assert(ctx context.Context, conditions []script.Condition) {
	vars := c.variables()
	for _, condition := range conditions {
		holds, err := condition.Bool(ctx, vars)
		c.add("assert", holds && err == nil, c.hidePattern(condition.Text), func() string {
			if err != nil {
				return err.Error()
			}
			return "false"
		})
	}
}

// variables returns what an assert can read.
func (o *outcome) variables() celenv.Vars {
	type call struct {
		Name   string          `json:"name"`
		Tool   string          `json:"tool"`
		Input  json.RawMessage `json:"input"`
		Output json.RawMessage `json:"output"`
		Error  string          `json:"error"`
	}
	type message struct {
		To   string `json:"to"`
		Text string `json:"text"`
	}
	calls := func(events []Event) []call {
		made := make([]call, len(events))
		for i, e := range events {
			made[i] = call{e.Name, e.Tool, json.RawMessage(e.Input), json.RawMessage(cmp.Or(e.Output, "null")), e.Error}
		}
		return made
	}
	replies, menu, messages := []string{}, []string{}, []message{}
	for _, e := range o.events {
		switch e.Kind {
		case EventReply:
			replies, menu = append(replies, e.Text), append(menu, e.Options...)
		case EventMessage:
			messages = append(messages, message{e.To, e.Text})
		}
	}
	return celenv.Vars{
		"replies": replies, "reply": strings.Join(replies, "\n"), "menu": menu, "messages": messages,
		"tools": calls(where(o.events, isTool)), "effects": calls(o.effects),
		"paused": o.paused, "lost": o.ignored != "", "contact": o.contact, "now": o.now, "tokens": o.tokens,
	}
}

func where(events []Event, keep func(Event) bool) (kept []Event) {
	for _, e := range events {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// list shows the first few events, a line each.
func list(events []Event, none string, show func(Event) string) string {
	const most = 20
	if len(events) == 0 {
		return none
	}
	var lines []string
	for _, e := range events[:min(len(events), most)] {
		lines = append(lines, show(e))
	}
	if len(events) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(events)-most))
	}
	return strings.Join(lines, "\n")
}

func amount(b script.Bounds, one, many string) string {
	switch {
	case b.Max < 0:
		return fmt.Sprintf("%d or more %s", b.Min, many)
	case b.Max == 0:
		return "no " + many
	case b.Min == 1 && b.Max == 1:
		return "exactly one " + one
	case b.Min == b.Max:
		return fmt.Sprintf("exactly %d %s", b.Min, many)
	}
	return fmt.Sprintf("%d to %d %s", b.Min, b.Max, many)
}

// quote escapes nothing, since an escaped secret would not be recognised.
func quote(text string) string { return `"` + text + `"` }
