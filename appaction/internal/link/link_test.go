package link_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/appaction/internal/link"
)

const (
	google   = "1aB_cD-eFgHiJkLmNoPqRsTuVwXyZ0123456789"
	notion   = "0123456789abcdef0123456789abcdef"
	other    = "fedcba9876543210fedcba9876543210"
	airtable = "https://airtable.com/appAAAAAAAAAAAAAA/tblBBBBBBBBBBBBBB/viwCCCCCCCCCCCCCC/recDDDDDDDDDDDDDD?blocks=hide"
)

// An empty want means that the text stays.
var cases = []struct{ field, text, want string }{
	{"spreadsheetId", "https://docs.google.com/spreadsheets/d/" + google + "/edit?gid=0#gid=0", google},
	{"spreadsheet", " docs.google.com/spreadsheets/u/1/d/" + google + "\n", google},
	{"document_id", "https://docs.google.com/document/d/" + google + "/edit?usp=sharing", google},
	{"fileId", "https://drive.google.com/file/d/" + google + "/view", google},
	{"fileId", "https://drive.google.com/open?id=" + google, google},
	{"folder", "https://drive.google.com/drive/u/0/folders/" + google, google},
	{"page_id", "https://www.notion.so/team/Cafe-menu-" + notion + "?pvs=4", notion},
	{"page_id", "https://www.notion.so/" + other + "?v=" + other + "&p=" + notion, notion},
	{"database_id", "https://team.notion.site/" + notion + "?v=" + other + "&p=" + other, notion},
	{"baseId", airtable, "appAAAAAAAAAAAAAA"},
	{"tableIdOrName", airtable, "tblBBBBBBBBBBBBBB"},
	{"record_id", airtable, "recDDDDDDDDDDDDDD"},
	{"spreadsheet_id", google, ""},
	{"spreadsheet_id", "https://docs.google.com/spreadsheets/d/e/" + google + "/pubhtml", ""}, // a published copy's id is another
	{"spreadsheet_id", "https://docs.google.com.example.com/spreadsheets/d/" + google, ""},
	{"note", "https://docs.google.com/document/d/" + google, ""},
	{"document_url", "https://docs.google.com/document/d/" + google, ""},
}

func TestReduce(t *testing.T) {
	for _, c := range cases {
		if c.want == "" {
			c.want = c.text
		}
		if got := link.Reduce(c.field, c.text); got != c.want {
			t.Errorf("Reduce(%q, %q) = %q, want %q", c.field, c.text, got, c.want)
		}
	}
}

func FuzzALinkBecomesAnIDOrStays(f *testing.F) {
	for _, c := range cases {
		f.Add(c.field, c.text)
	}
	f.Fuzz(func(t *testing.T, field, text string) {
		got := link.Reduce(field, text)
		if got != text && (got == "" || url.PathEscape(got) != got || strings.Contains(got, ".") || link.Reduce(field, got) != got) {
			t.Fatalf("%q became %q, which is no id", text, got)
		}
	})
}
