// Package sheets is the Google Sheets app. Its action adds a row.
package sheets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/rest"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

// The names of the app and its action, whose fields are spreadsheet_id, sheet and row.
const (
	App    = "google_sheets"
	AddRow = "add_row"
)

// Config configures the app.
type Config struct {
	// Client returns a client with the scope https://www.googleapis.com/auth/spreadsheets.
	Client appaction.ClientFunc

	BaseURL string // https://sheets.googleapis.com by default
}

const addRowInput = `{
	"type": "object",
	"required": ["spreadsheet_id", "row"],
	"properties": {
		"spreadsheet_id": {"type": "string", "pattern": "^[A-Za-z0-9_-]+$", "x-mode": "fixed", "description": "The spreadsheet's link or id"},
		"row": {"type": "array", "format": "row", "minItems": 1, "items": {"type": ["string", "number", "boolean"]}, "description": "The cells, from the table's first column on"},
		"sheet": {"type": "string", "description": "The name of the tab; the first one by default"}
	}
}`

// New returns the app.
func New(cfg Config) (appaction.App, error) {
	cfg.BaseURL = strings.TrimSuffix(cmp.Or(cfg.BaseURL, "https://sheets.googleapis.com"), "/")
	if _, err := endpoint.Parse("BaseURL", cfg.BaseURL); err != nil {
		return appaction.App{}, err
	}
	if cfg.Client == nil {
		return appaction.App{}, fmt.Errorf("%w: Client is nil", agent.ErrInvalid)
	}
	return appaction.App{ID: App, Name: "Google Sheets", Actions: []appaction.Action{{
		Name: AddRow, Title: "Add a row", Description: "Adds a row to a spreadsheet.", Version: "1",
		Kind: appaction.Write, Input: json.RawMessage(addRowInput), Run: cfg.addRow,
	}}}, nil
}

// A cell holds a number as a float64, which keeps 15 digits.
var longInteger = regexp.MustCompile(`^-?[0-9]{16,}$`)

func (cfg Config) addRow(ctx context.Context, c appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
	var in struct {
		Spreadsheet string            `json:"spreadsheet_id"`
		Sheet       string            `json:"sheet"`
		Row         []json.RawMessage `json:"row"`
	}
	if err := json.Unmarshal(input, &in); err != nil {
		return nil, err
	}
	for i, cell := range in.Row {
		if longInteger.Match(cell) {
			in.Row[i] = fmt.Appendf(nil, "%q", cell)
		}
	}
	body, err := json.Marshal(struct {
		MajorDimension string              `json:"majorDimension"`
		Values         [][]json.RawMessage `json:"values"`
	}{"ROWS", [][]json.RawMessage{in.Row}})
	if err != nil {
		return nil, err
	}
	table := "A1" // of the first tab
	if in.Sheet != "" {
		table = "'" + strings.ReplaceAll(in.Sheet, "'", "''") + "'"
	}
	// RAW stores text as it is, so nothing becomes a formula, a date or a number.
	// INSERT_ROWS overwrites nothing that lies below the table.
	return rest.Do(ctx, cfg.Client, c, rest.Request{
		Method: http.MethodPost,
		URL: cfg.BaseURL + "/v4/spreadsheets/" + url.PathEscape(in.Spreadsheet) + "/values/" + url.PathEscape(table) +
			":append?valueInputOption=RAW&insertDataOption=INSERT_ROWS",
		Header: http.Header{"Content-Type": {"application/json"}},
		Body:   body,
	})
}
