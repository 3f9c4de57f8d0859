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
		"shown": shown, "flawless": flawless, "remarkable": remarkable,
		"truncated": func() string { return truncated },
		"ordinal":   func(i int) int { return i + 1 },
	}).Parse(pageSource))
})

// HTML writes the run as one page with the given title. The page has no script
// and loads nothing.
func HTML(w io.Writer, title string, r *testkit.Result) error {
	return page().Execute(w, struct {
		Title  string
		Result *testkit.Result
	}{title, r})
}
