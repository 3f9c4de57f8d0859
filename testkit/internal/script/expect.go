package script

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/document"
)

var (
	whenEnv   = environment("input", "args", "tool", "now")
	assertEnv = environment("replies", "reply", "menu", "messages", "tools", "effects", "paused", "lost", "contact", "now", "tokens")
)

func environment(variables ...string) func() *celenv.Env {
	return sync.OnceValue(func() *celenv.Env {
		env, err := celenv.New(celenv.Config{Variables: variables})
		if err != nil {
			panic(err) // the names are constants
		}
		return env
	})
}

func (p *parser) expect(path string, in *expectText) Expect {
	e := Expect{Menu: in.Menu, Paused: in.Paused, Lost: in.Lost}
	if in.Replies != nil {
		if in.Replies.Min == nil && in.Replies.Max == nil {
			p.fail(path+".replies", "want min, max or both")
		}
		e.Replies = new(p.bounds(path+".replies", *in.Replies))
	}
	e.ReplyMatch = p.patternList(path+".reply_match", in.ReplyMatch)
	e.ReplyNotMatch = p.patternList(path+".reply_not_match", in.ReplyNotMatch)
	e.Required = p.tools(path+".tools_required", in.Required, false)
	e.Forbidden = p.tools(path+".tools_forbidden", in.Forbidden, true)
	for i, name := range in.Order {
		e.Order = append(e.Order, p.name(document.Index(path+".tools_order", i), name, true, false))
	}
	for i := range in.Effects {
		e.Effects = append(e.Effects, p.effect(document.Index(path+".effects", i), &in.Effects[i]))
	}
	p.each(path+".assert", in.Assert, func(path string, item json.RawMessage) {
		e.Assert = append(e.Assert, *p.condition(path, item, assertEnv()))
	})
	if e.Judge = p.texts(path+".judge", in.Judge); e.Judge != nil && p.suite.Judged == nil {
		p.suite.Judged = new(p.place(path + ".judge"))
	}
	return e
}

func (p *parser) bounds(path string, in boundsText) Bounds {
	b := Bounds{Max: -1}
	if in.Min != nil {
		if b.Min = *in.Min; b.Min < 0 {
			p.fail(path+".min", "is negative")
		}
	}
	if in.Max != nil {
		if b.Max = *in.Max; b.Max < max(b.Min, 0) {
			p.fail(path+".max", "is %d, want at least %d", b.Max, max(b.Min, 0))
		}
	}
	return b
}

func (p *parser) tools(path string, items []json.RawMessage, negative bool) (uses []ToolUse) {
	for i, item := range items {
		path := document.Index(path, i)
		var in toolText
		if opens(item, '"') && json.Unmarshal(item, &in.Name) == nil {
			uses = append(uses, ToolUse{Name: p.name(path, in.Name, true, negative)})
			continue
		}
		if !p.decode(path, item, &in) {
			continue
		}
		use := ToolUse{Name: p.name(path+".name", in.Name, true, negative)}
		for _, arg := range slices.Sorted(maps.Keys(in.Args)) {
			path := path + ".args." + arg
			use.Args = append(use.Args, Argument{arg, p.pattern(path, in.Args[arg])})
			if negative && use.Name != "" {
				tool := &p.suite.Names[len(p.suite.Names)-1]
				tool.Args = append(tool.Args, Name{Place: p.place(path), Text: arg})
			}
		}
		uses = append(uses, use)
	}
	return uses
}

func (p *parser) effect(path string, in *effectText) Effect {
	e := Effect{
		Count:     p.bounds(path, boundsText{in.Min, in.Max}),
		Match:     p.patternList(path+".match", in.Match),
		EachMatch: p.patternList(path+".each_match", in.EachMatch),
		NotMatch:  p.patternList(path+".not_match", in.NotMatch),
	}
	if in.Min == nil && in.Max == nil {
		e.Count.Min = 1
	}
	negative := e.Count.Min == 0 && e.Match == nil
	e.Action = p.name(path+".action", in.Action, false, negative)
	if in.Tool != "" {
		e.Tool = p.name(path+".tool", in.Tool, true, negative)
	}
	return e
}

func (p *parser) patternList(path string, texts []string) (patterns []*regexp.Regexp) {
	for i, text := range texts {
		patterns = append(patterns, p.pattern(document.Index(path, i), text))
	}
	return patterns
}

func (p *parser) pattern(path, text string) *regexp.Regexp {
	if re := p.patterns[text]; re != nil {
		return re
	}
	re, err := regexp.Compile(text)
	switch {
	case text == "":
		p.fail(path, "is empty, and so matches anything")
	case strings.Contains(text, "\b"):
		// Such a pattern compiles, and never matches.
		p.fail(path, `holds a backspace: inside double quotes, write \b as \\b`)
	case err != nil:
		p.fail(path, "bad regular expression (RE2 syntax): %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	default:
		p.patterns[text] = re
	}
	return re
}

// condition reads {"expr": "..."}, or the expression alone.
func (p *parser) condition(path string, value json.RawMessage, env *celenv.Env) *Condition {
	var in conditionText
	if !opens(value, '"') || json.Unmarshal(value, &in.Expr) != nil {
		if !p.decode(path, value, &in) {
			return &Condition{}
		}
		path += ".expr"
	}
	program, err := env.Compile(in.Expr)
	if err != nil {
		p.fail(path, "bad expression: %v", err)
	}
	return &Condition{in.Expr, program}
}
