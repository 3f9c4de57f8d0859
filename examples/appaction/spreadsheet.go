package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

// A spreadsheet answers the one request of the Sheets REST API that the app makes.
type spreadsheet struct {
	stalled atomic.Bool

	mu   sync.Mutex
	rows [][]string
}

func (s *spreadsheet) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v4/spreadsheets/{id}/values/'Bookings':append", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Values [][]string }
		raw, err := io.ReadAll(r.Body)
		if err != nil || json.Unmarshal(raw, &body) != nil || r.URL.Query().Get("valueInputOption") != "RAW" {
			http.Error(w, `{"error":{"code":400,"status":"INVALID_ARGUMENT"}}`, http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		s.rows = append(s.rows, body.Values...)
		last := len(s.rows)
		s.mu.Unlock()
		if s.stalled.Load() {
			<-r.Context().Done()
			return
		}
		fmt.Fprintf(w, `{"spreadsheetId":%q,"updates":{"updatedRange":"Bookings!A%d:C%[2]d","updatedRows":1}}`, r.PathValue("id"), last)
	})
	return mux
}

func (s *spreadsheet) content() [][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.rows)
}
