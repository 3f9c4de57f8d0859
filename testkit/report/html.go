package report

import (
	_ "embed"
	"html/template"
	"io"
	"sync"

	"github.com/turnkeep/turnkeep/testkit"
)

//go:embed page.html
var pageSource string

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"words": words, "tally": tally, "totals": totals, "mark": mark,
		"shown": shown, "novel": novel, "remarkable": remarkable, "troubleFirst": troubleFirst,
		"truncated": func() string { return truncated },
		"ordinal":   func(i int) int { return i + 1 },
	}).Parse(pageSource))
})

func troubleFirst(tests []testkit.TestResult) []testkit.TestResult {
	var trouble, passed []testkit.TestResult
	for _, t := range tests {
		if t.Status == testkit.Passed {
			passed = append(passed, t)
		} else {
			trouble = append(trouble, t)
		}
	}
	return append(trouble, passed...)
}

// HTML writes the run as one page with the given title, and with the tests that
// did not pass on top. The page has no script and loads nothing.
func HTML(w io.Writer, title string, r *testkit.Result) error {
	return page().Execute(w, struct {
		Title  string
		Result *testkit.Result
	}{title, r})
}
