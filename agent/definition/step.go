package definition

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/internal/netguard"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// StepInfo describes a compiled step.
type StepInfo struct {
	Path   string      `json:"path"`           // such as tools[0].steps[1]
	Tool   string      `json:"tool,omitempty"` // empty outside a tool
	Action string      `json:"action"`
	Class  agent.Class `json:"class"` // the one that it runs with; never empty
}

type step struct {
	StepInfo
	action     agent.Action
	schema     *schema.Schema // of the input, if that has to be checked at each run
	input      *template
	credential string
}

func (c *compiler) sequence(path, tool string, steps []Step) sequence {
	s := sequence{log: c.log}
	if c.atMost(path, len(steps), maxSteps) {
		for i := range steps {
			s.steps = append(s.steps, c.step(document.Index(path, i), tool, i, steps[i]))
		}
	}
	return s
}

func (c *compiler) step(path, tool string, index int, def Step) step {
	a, offered := c.actions[def.Action]
	if !offered {
		c.problem(path+".action", "the host offers no action %.100q; it has %s", def.Action, strings.Join(slices.Sorted(maps.Keys(c.actions)), ", "))
	}
	at := path + ".input"
	input := c.read(at, def.Input)
	rules := templateRules{steps: index, unevaluated: a.Unevaluated, http: a.Name == action.HTTP}
	s := step{input: c.template(at, input, rules), credential: def.Credential}
	if input.IsExpr() && (rules.http || len(a.Unevaluated) > 0) {
		// Or data could choose where a request goes, or supply an expression.
		c.problem(at, "write out the fields of this action; each can be an expression")
	}

	var url string
	if rules.http {
		url = c.request(at, input, s.input)
		if method, literal := input.Field("method").Text(); def.ReadOnly || input.Field("method") == nil || literal && netguard.Reads(strings.ToUpper(method)) {
			a.Class = agent.Read
		}
	} else if def.ReadOnly && offered && !a.Class.ReadOnly() {
		c.problem(path+".readOnly", "%s is of the class %s; only an HTTP request can be declared a read", a.Name, a.Class)
	}
	c.usesCredential(path+".credential", def.Credential, url)

	if len(a.Schema) > 0 {
		var err error
		if s.schema, err = schema.Compile(a.Schema); c.check(path+".action", err) && !input.IsExpr() {
			c.fields(at, input, a, s.schema)
		}
	}
	s.action, s.StepInfo = a, StepInfo{path, tool, def.Action, a.Class}
	return s
}

// request checks an HTTP step's URL, and returns as much of it as is known.
func (c *compiler) request(path string, input *document.Node, t *template) string {
	if url, literal := input.Field("url").Text(); literal {
		_, err := netguard.ParseURL(url)
		c.check(path+".url", err)
		return url
	}
	if _, rest, _ := strings.Cut(t.urlPrefix, "://"); strings.ContainsAny(rest, "/?") {
		return t.urlPrefix
	}
	return ""
}

// fields checks what can be known of an input before its expressions run: the
// names of its fields, and the values of those that have none.
func (c *compiler) fields(path string, input *document.Node, a agent.Action, whole *schema.Schema) {
	var shape struct {
		Properties map[string]json.RawMessage
		Required   []string
		Additional json.RawMessage `json:"additionalProperties"`
	}
	before := len(c.problems)
	if input.Kind == '{' && json.Unmarshal(a.Schema, &shape) == nil {
		for _, name := range shape.Required {
			if input.Field(name) == nil {
				c.problem(document.Join(path, name), "is required")
			}
		}
		for _, field := range input.Children {
			property, known := shape.Properties[field.Key]
			if !known && string(shape.Additional) == "false" {
				c.problem(document.Join(path, field.Key), "unknown field; want one of %s", strings.Join(slices.Sorted(maps.Keys(shape.Properties)), ", "))
			} else if known && !hasExpr(field) {
				// A property that refers to the rest of its schema does not compile alone.
				if s, err := schema.Compile(property); err == nil {
					c.check(document.Join(path, field.Key), s.Validate(field.JSON()))
				}
			}
		}
	}
	if len(c.problems) == before && !hasExpr(input) {
		c.check(path, whole.Validate(input.JSON()))
	}
}
