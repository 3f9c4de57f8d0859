package definition

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/document"
)

const (
	maxExprs    = 5000      // in a definition
	maxExprText = 256 << 10 // their bytes in all, which bound the time to compile
	maxRendered = 1536 << 10
)

// A template is JSON text with holes for the values of expressions. Values are
// put in as JSON and never looked at again, so data cannot become an expression.
type template struct {
	text      []byte
	holes     []hole
	urlPrefix string
}

type hole struct {
	offset  int
	path    string
	program *celenv.Program
}

type templateRules struct {
	steps       int      // how many have run by then
	unevaluated []string // top-level fields to leave as they are
	http        bool
}

// torn reports whether n is what YAML makes of {expr: f(a, b)}, which would
// otherwise be passed on as data.
func torn(n *document.Node) bool {
	text, _ := n.Field("expr").Text()
	return len(n.Children) > 1 && strings.Count(text, "(") > strings.Count(text, ")")
}

func hasExpr(n *document.Node) bool { return n.IsExpr() || slices.ContainsFunc(n.Children, hasExpr) }

func (c *compiler) template(root string, input *document.Node, rules templateRules) *template {
	t := new(template)
	var verbatim []*document.Node
	for _, name := range rules.unevaluated {
		verbatim = append(verbatim, input.Field(name))
	}
	url := input.Field("url")
	t.text = input.Append(nil, root, func(out []byte, path string, n *document.Node) ([]byte, bool) {
		if torn(n) {
			c.problem(path, "YAML has split this expression at its commas: put it in quotes")
		}
		if slices.Contains(verbatim, n) {
			return append(out, n.JSON()...), true
		}
		if !n.IsExpr() {
			return out, false
		}
		isURL := rules.http && n == url
		if p := c.expression(path, n, rules.steps, isURL, strings.HasPrefix(strings.ToLower(path[len(root):]), ".headers")); p != nil {
			t.holes = append(t.holes, hole{len(out), path, p})
			if isURL {
				t.urlPrefix = p.Prefix()
			}
		}
		return out, true
	})
	return t
}

// expression compiles an {"expr": ...}. It returns nil after a problem.
func (c *compiler) expression(path string, n *document.Node, steps int, url, secret bool) *celenv.Program {
	text, ok := n.Children[0].Text()
	if !ok {
		c.problem(path+".expr", "want an expression as text: put it in quotes")
		return nil
	}
	spent := c.exprs > maxExprs || c.text > maxExprText
	if c.exprs, c.text = c.exprs+1, c.text+len(text); spent || len(c.problems) == maxProblems {
		return nil
	}
	if c.exprs > maxExprs || c.text > maxExprText {
		c.problem(path, "a definition may have at most %d expressions, of %d bytes in all", maxExprs, maxExprText)
		return nil
	}
	compile := c.env.Compile
	if url {
		compile = c.env.CompileURL
	}
	p, err := compile(text)
	if e, ok := errors.AsType[*celenv.Error](err); ok && secret {
		err = &celenv.Error{Line: e.Line, Column: e.Column, Message: "the expression does not compile"}
	}
	if !c.check(path+".expr", err) {
		return nil
	}
	for _, literal := range p.Literals(stepFunction) {
		_, err := stepIndex(literal, steps)
		c.check(path+".expr", err)
	}
	return p
}

func stepIndex(arg any, steps int) (int, error) {
	n, ok := arg.(int64)
	if !ok || n < 0 || n >= int64(steps) {
		return 0, fmt.Errorf("there is no earlier step %v: steps count from 0, and %d come before this", arg, steps)
	}
	return int(n), nil
}

func (t *template) render(ctx context.Context, vars celenv.Vars) (json.RawMessage, error) {
	out, from := make([]byte, 0, len(t.text)+32*len(t.holes)), 0
	for _, h := range t.holes {
		value, err := h.program.JSON(ctx, vars)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.path, err)
		}
		if out = append(append(out, t.text[from:h.offset]...), value...); len(out) > maxRendered {
			return nil, fmt.Errorf("%w: %s: the values come to more than %d bytes", agent.ErrTooLarge, h.path, maxRendered)
		}
		from = h.offset
	}
	return append(out, t.text[from:]...), nil
}
