// Package link finds the id in a link that someone pasted where an id belongs.
package link

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/appaction/internal/naming"
)

var (
	googlePath = regexp.MustCompile(`/(?:d|folders)/([\w-]{10,})(?:/|$)`)
	googleID   = regexp.MustCompile(`^[\w-]{10,}$`)
	notionID   = regexp.MustCompile(`(?:^|[/-])([0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/?$`)
	airtableID = regexp.MustCompile(`^(?:app|tbl|viw|rec)[0-9A-Za-z]{14}$`)

	// A field that ends in one of these words takes an id. Others, such as a
	// note or a URL, keep a link whole.
	idWords = []string{"id", "ids", "spreadsheet", "document", "doc", "file", "folder", "drive", "parent", "parents",
		"page", "database", "base", "table", "view", "record"}
)

// Reduce returns the id that text links to, if it is a link to Google Sheets,
// Docs or Drive, Notion or Airtable and the field takes an id. Otherwise it
// returns text.
func Reduce(field, text string) string {
	words := naming.Words(field)
	if len(words) == 0 || !slices.Contains(idWords, words[len(words)-1]) && !slices.Contains(words, "id") {
		return text
	}
	address := strings.TrimSpace(text)
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || strings.ContainsAny(address, " \n") {
		return text
	}
	host := "." + strings.ToLower(u.Hostname())
	switch {
	case host == ".docs.google.com" || host == ".drive.google.com":
		return cmp.Or(group(googlePath, u.Path), googleID.FindString(u.Query().Get("id")), text)
	case strings.HasSuffix(host, ".notion.so") || strings.HasSuffix(host, ".notion.site") || strings.HasSuffix(host, ".notion.com"):
		// A page that is opened over its database is named in the query.
		if page := group(notionID, u.Query().Get("p")); page != "" && !slices.Contains(words, "database") {
			return page
		}
		return cmp.Or(group(notionID, u.Path), text)
	case strings.HasSuffix(host, ".airtable.com"):
		return cmp.Or(airtable(u.Path, words), text)
	}
	return text
}

func group(re *regexp.Regexp, text string) string {
	if m := re.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// airtable picks, from the several ids in a path, the one that the field names.
func airtable(path string, words []string) string {
	prefix := "app"
	for _, w := range words {
		prefix = cmp.Or(map[string]string{"table": "tbl", "view": "viw", "record": "rec"}[w], prefix)
	}
	for segment := range strings.SplitSeq(path, "/") {
		if strings.HasPrefix(segment, prefix) && airtableID.MatchString(segment) {
			return segment
		}
	}
	return ""
}
