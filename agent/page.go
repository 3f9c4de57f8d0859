package agent

// A Page selects part of a list. The zero value is the first page.
type Page struct {
	Cursor string `json:"cursor,omitempty"` // as the previous page returned it; the last page returns ""
	Limit  int    `json:"limit,omitempty"`  // 50 by default, 500 at most
}
