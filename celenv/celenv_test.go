package celenv_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/celenv"
)

const doc = `{"n": 3, "whole": 10.0, "price": 2.5, "id": 9007199254740993, "wide": 18446744073709551615,
	"huge": 123456789012345678901234567890, "name": "Ada <L>", "none": null, "path": "../a b?x=1#&",
	"a": {"b": {"c": 7}}, "items": [{"qty": 1}, {"qty": 4}], "base": "https://crm.example/v1"}`

var vars = celenv.Vars{"doc": json.RawMessage(doc), "now": time.Date(2027, 3, 7, 9, 30, 0, 0, time.UTC)}

func newEnv(t testing.TB, c celenv.Config) *celenv.Env {
	t.Helper()
	c.Variables = []string{"doc", "now"}
	env, err := celenv.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return env
}

func eval(compile func(string) (*celenv.Program, error), expr string, vars celenv.Vars) (string, error) {
	p, err := compile(expr)
	if err != nil {
		return "", err
	}
	out, err := p.JSON(context.Background(), vars)
	return string(out), err
}

var values = map[string]string{
	`doc.n == 3 && doc.n == 3.0 && doc.n > 2.5 && doc.price < 3`:   `true`,
	`doc.n in [1.0, 3.0] && doc.n != 4`:                            `true`,
	`[doc.n + 1, doc.whole + 1, doc.whole % 4]`:                    `[4,11,2]`,
	`[doc.price * 2, doc.n * 1.5, (doc.n + 1) * 0.5, 1 + 0.5]`:     `[5,4.5,2,1.5]`,
	`[doc.whole / 4, doc.whole / 5, int(doc.whole) / 4, 7 / 2]`:    `[2.5,2,2,3]`,
	`[doc.id, doc.id + 1, doc.id == 9007199254740992]`:             `[9007199254740993,9007199254740994,false]`,
	`[doc.wide, doc.wide - 1, doc.huge]`:                           `[18446744073709551615,18446744073709551614,123456789012345678901234567890]`,
	`[string(doc.huge), doc.huge == doc.huge]`:                     `["123456789012345678901234567890",true]`,
	`doc.items[doc.n - 2].qty`:                                     `4`,
	`doc.items.filter(i, i.qty > 1).map(i, i.qty * 2)`:             `[8]`,
	`doc.items.exists(i, i.qty == 4) && has(doc.a.b)`:              `true`,
	`doc.name.lowerAscii().split(' ').join('-')`:                   `"ada-<l>"`,
	`'%s has %d'.format([doc.name.substring(0, 3), doc.n])`:        `"Ada has 3"`,
	`doc.name.matches('^A') && !matches(doc.name, doc.base)`:       `true`,
	`[doc.?missing.?x.orValue('no'), doc.?missing, doc.?n]`:        `["no",null,3]`,
	`{'z': 1, ?'gone': doc.?missing, 'a': doc.none}`:               `{"a":null,"z":1}`,
	`[maps.get(doc, 'a.b.c', 0), maps.get(doc, 'a.x.c', 0)]`:       `[7,0]`,
	`[maps.get(doc, 'n.x', 0), maps.get(doc.none, 'x', 0)]`:        `[0,0]`,
	`[maps.get(doc, 'items.1.qty', 0), maps.get([], '0', 9)]`:      `[4,9]`,
	`[now + duration('1h'), now.getHours('+01:00')]`:               `["2027-03-07T10:30:00Z",10]`,
	`[doc.?whole.orValue(0) / 4, (true ? doc.whole : 0) / 4]`:      `[2.5,2.5]`,
	`[(doc.whole + 0) / 4, -doc.whole / 4, [0, doc.whole][1] / 4]`: `[2.5,-2.5,2.5]`,
	`[string(doc.price * 1000001), string(doc.price * 4e6)]`:       `["2500002.5","10000000"]`,
	`doc.items.all(i, doc.name.matches('^.{1,500}$'))`:             `true`,
	`doc.items.map(i, {'a': {'b': [{'c': {'d': [i.qty]}}]}})[0]`:   `{"a":{"b":[{"c":{"d":[1]}}]}}`,
	`doc.missing == 1 || true`:                                     `true`,
}

func TestValues(t *testing.T) {
	env := newEnv(t, celenv.Config{})
	var decoded any
	dec := json.NewDecoder(strings.NewReader(doc))
	dec.UseNumber()
	parsed, err := celenv.Parse([]byte(doc))
	if err := errors.Join(err, dec.Decode(&decoded)); err != nil {
		t.Fatal(err)
	}
	for expr, want := range values {
		for _, doc := range []any{vars["doc"], parsed, decoded} {
			if got, err := eval(env.Compile, expr, celenv.Vars{"doc": doc, "now": vars["now"]}); got != want || err != nil {
				t.Errorf("%s over a %T = %s, %v; want %s", expr, doc, got, err, want)
			}
		}
	}
}

func TestGoValuesReadLikeTheirJSON(t *testing.T) {
	type order struct {
		Count float64 `json:"count"`
	}
	env := newEnv(t, celenv.Config{})
	for _, doc := range []any{order{3}, &order{3}, map[string]any{"count": 3.0}, map[string]float64{"count": 3}} {
		if got, err := eval(env.Compile, `doc.count % 2`, celenv.Vars{"doc": doc}); got != "1" {
			t.Errorf("over a %T: %s, %v", doc, got, err)
		}
	}
}

func TestCompileErrorsHaveAPosition(t *testing.T) {
	env := newEnv(t, celenv.Config{})
	for expr, want := range map[string]string{
		"doc.n ==":              "1:9: Syntax error",
		"doc.n > 1 &&\n  dok.n": "2:3: undeclared reference to 'dok'",
		"nope(doc)":             "1:5: undeclared reference to 'nope'",
		"doc.s.matches('(')":    "1:15: error parsing regexp",
		" ":                     "1:1: the expression is empty",
	} {
		_, err := env.Compile(expr)
		if e, ok := errors.AsType[*celenv.Error](err); !ok || !strings.HasPrefix(e.Error(), want) {
			t.Errorf("Compile(%q) = %v, want %s", expr, err, want)
		}
	}
}

func TestConditionsThatCannotBeJudgedFail(t *testing.T) {
	env := newEnv(t, celenv.Config{})
	for expr, want := range map[string]string{
		`doc.missing == 1`:  "no such key: missing",
		`doc.n`:             "want true or false",
		`doc.none`:          "want true or false",
		`doc.name > 1`:      "no such overload: > on string and int",
		`'#' + doc.n == ''`: "no such overload: + on string and int",
		`doc.n / 0 == 1`:    "division by zero",
	} {
		p, err := env.Compile(expr)
		if err != nil {
			t.Fatal(err)
		}
		if ok, err := p.Bool(t.Context(), vars); ok || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s = %v, %v; want %s", expr, ok, err, want)
		}
	}
}

func TestHostFunctions(t *testing.T) {
	env := newEnv(t, celenv.Config{Functions: []celenv.Function{
		{Name: "crm.describe", Args: 2, Call: func(args []any) (any, error) { return fmt.Sprintf("%T %v", args[0], args[1]), nil }},
		{Name: "broken", Call: func([]any) (any, error) { panic("boom") }},
		{Name: "late", Args: 1},
	}})
	late := celenv.Vars{"doc": vars["doc"], "late": celenv.Func(func(args []any) (any, error) { return args, nil })}
	if got, err := eval(env.Compile, `crm.describe(late(doc.n)[0], doc.a)`, late); got != `"int64 map[b:map[c:7]]"` {
		t.Errorf("got %s, %v", got, err)
	}
	for _, expr := range []string{`broken()`, `late(1)`} {
		if _, err := eval(env.Compile, expr, vars); err == nil {
			t.Errorf("%s did not fail", expr)
		}
	}
	if _, err := celenv.New(celenv.Config{Functions: []celenv.Function{{Name: "size", Args: 1}}}); err == nil {
		t.Error("a function replaced a built-in one")
	}
}

func TestValuesInAURLStayValues(t *testing.T) {
	env := newEnv(t, celenv.Config{})
	const encoded = `..%2Fa%20b%3Fx%3D1%23%26`
	for expr, want := range map[string]string{
		`'https://x.example/' + doc.path + '?id=' + doc.id`:         `"https://x.example/` + encoded + `?id=9007199254740993"`,
		`doc.base + '/' + (doc.path + '/notes')`:                    `"https://crm.example/v1/` + encoded + `/notes"`,
		`doc.base + (doc.n > 1 ? '?q=' + doc.path.trim() : '/all')`: `"https://crm.example/v1?q=` + encoded + `"`,
		`doc.base + '/' + string(doc.n + 1)`:                        `"https://crm.example/v1/4"`,
		`doc.base + '?max=' + dyn(doc.price * 1e6)`:                 `"https://crm.example/v1?max=2500000"`,
		`doc.base`:                                         `"https://crm.example/v1"`,
		`'https://x.example' + doc.name`:                   "cannot be part of a URL's host",
		`'https://x.example' + (doc.name + '/')`:           "cannot be part of a URL's host",
		`doc.base + '/' + doc.?id2.orValue('') + '/notes'`: "path is empty",
		`doc.base + '/?q=' + doc.?q.orValue('')`:           `"https://crm.example/v1/?q="`,
		`'https://x.example/' + doc.none`:                  "cannot be part of a URL",
		`'https://x.example/%s'.format([doc.path])`:        "join a URL with +",
		`(doc.base + '/' + doc.path).trim()`:               "join a URL with +",
		`doc.base + (doc.n > 1 ? doc.path : '/all')`:       "mixes a value",
	} {
		got, err := eval(env.CompileURL, expr, vars)
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s = %s, %v; want %s", expr, got, err, want)
		}
	}
}

// explosive holds expressions that would take years or terabytes.
var explosive = map[string]string{
	"length":            strings.Repeat("1 + ", 1<<20) + "1",
	"nesting":           strings.Repeat("(", 4000) + "1" + strings.Repeat(")", 4000),
	"nodes":             "[" + strings.Repeat("[],", 2500) + "]",
	"operations":        "[" + strings.Repeat("[],", 1900) + "]",
	"literal in a loop": "doc.substring(0, 3000).split('').map(a, [" + strings.Repeat("1,", 1900) + "]).size()",
	"types":             "[1]" + strings.Repeat(".map(a, {a: a})", 40),
	"deep types":        "[1]" + strings.Repeat(".map(a, [[[[[[[[a]]]]]]]])", 10),
	"deep optionals":    strings.Repeat("optional.of(", 90) + "1" + strings.Repeat(")", 90),
	"loops":             strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x, ", 12) + "true" + strings.Repeat(")", 12),
	"idle loops":        "[doc.split('')].map(l, l.map(a, l.filter(b, false)))",
	"swallowed error":   "[doc.split('')].exists(l, l.exists(a, l.exists(b, 1 / 0 == 1))) || true",
	"doubled text":      "[doc]" + strings.Repeat(".map(s, s + s)", 40),
	"doubled list":      "[[1]]" + strings.Repeat(".map(l, l + l)", 40),
	"shared result":     "[1]" + strings.Repeat(".map(a, dyn([a, a]))", 40),
	"shared equality":   "[1]" + strings.Repeat(".map(a, dyn([a, a]))", 40) + ".all(a, a == a)",
	"shared search":     "[1]" + strings.Repeat(".map(a, dyn([a, a]))", 40) + ".all(a, a in [a])",
	"shared format":     "'%s'.format([dyn([1])" + strings.Repeat(".map(a, dyn([a, a]))", 40) + "])",
	"replace":           "doc.replace('', doc).replace('', doc)",
	"join":              "doc.split('').join(doc).split('').join(doc)",
	"pattern":           "doc.matches('" + strings.Repeat("a{1000}", 100) + "')",
	"match":             "doc.matches('" + strings.Repeat("a{0,999}", 4) + "b')",
}

var longText = celenv.Vars{"doc": strings.Repeat("a", 20_000)}

func TestExplosiveExpressionsAreRefused(t *testing.T) {
	env := newEnv(t, celenv.Config{MaxCost: 30_000, Timeout: time.Hour})
	for name, expr := range explosive {
		_, err := eval(env.Compile, expr, longText)
		e, positioned := errors.AsType[*celenv.Error](err)
		if !errors.Is(err, celenv.ErrLimit) && (!positioned || !strings.Contains(e.Message, "limit")) {
			t.Errorf("%s: %.200v", name, err)
		}
	}
}

func TestEvaluationEndsWithItsTimeOrContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := celenv.Function{Name: "slow", Call: func([]any) (any, error) { time.Sleep(time.Millisecond); return true, nil }}
		p, err := newEnv(t, celenv.Config{Functions: []celenv.Function{slow}}).Compile(`doc.split('').all(x, slow())`)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := p.Bool(t.Context(), longText); !errors.Is(err, celenv.ErrLimit) {
			t.Errorf("after the time limit: %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := p.Bool(ctx, longText); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("after the context's deadline: %v", err)
		}
	})
}

func TestCacheIsBounded(t *testing.T) {
	env := newEnv(t, celenv.Config{CacheSize: 4})
	first := make([]*celenv.Program, 20)
	for i := range first {
		first[i], _ = env.Compile(fmt.Sprint(i))
		if again, _ := env.Compile(fmt.Sprint(i)); again != first[i] {
			t.Fatal("an expression was compiled twice in a row")
		}
	}
	kept := 0
	for i := range first {
		if again, _ := env.Compile(fmt.Sprint(i)); again == first[i] {
			kept++
		}
	}
	if kept > 4 {
		t.Errorf("%d programs were kept, want at most 4", kept)
	}
}

func FuzzExpression(f *testing.F) {
	for expr := range values {
		f.Add(expr, doc)
	}
	env := newEnv(f, celenv.Config{MaxCost: 10_000})
	f.Fuzz(func(t *testing.T, expr, doc string) {
		if _, err := celenv.Parse([]byte(doc)); err == nil && doc != "" && !json.Valid([]byte(doc)) {
			t.Errorf("Parse accepted %q", doc)
		}
		for _, compile := range []func(string) (*celenv.Program, error){env.Compile, env.CompileURL} {
			if out, err := eval(compile, expr, celenv.Vars{"doc": json.RawMessage(doc)}); err == nil && !json.Valid([]byte(out)) {
				t.Errorf("the result %q is not JSON", out)
			}
		}
	})
}
