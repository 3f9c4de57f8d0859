package sheets_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/apptest"
	"github.com/turnkeep/turnkeep/appaction/sheets"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const oneColumn = `[{"key":"spreadsheet_id","value":"s"},{"key":"row","columns":[{"key":"A"}]}]`

func serve(t *testing.T, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server
}

func tool(t *testing.T, url string, client appaction.ClientFunc, fields string) apptest.Tool {
	app, err := sheets.New(sheets.Config{BaseURL: url, Client: client})
	return apptest.New(t, app, err).Tool(sheets.AddRow, fields)
}

func TestARowIsAppendedAsTyped(t *testing.T) {
	requests := make(chan string, 1)
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintln(r.Method, r.RequestURI, r.Header.Get("Content-Type"), string(body))
		fmt.Fprint(w, `{"spreadsheetId":"x","updates":{"updatedRows":1}}`)
	})
	client := appaction.OneClient(server.Client())
	result := tool(t, server.URL, client, `[
		{"key":"spreadsheet_id","value":"https://docs.google.com/spreadsheets/d/1AbC-dEf_GhIjK/edit#gid=0"},{"key":"sheet","value":"Ann's 1/2?"},
		{"key":"row","columns":[{"key":"A"},{"key":"B"},{"key":"Phone"},{"key":"N","type":"number"},{"key":"Card","type":"integer"}]}]`,
	).Call(`{"a":"=SUM(1,2)","b":"-5","n":2.5,"card":12345678901234567}`, appaction.StatusDone)
	apptest.Equal(t, <-requests, "POST /v4/spreadsheets/1AbC-dEf_GhIjK/values/%27Ann%27%27s%201%2F2%3F%27:append?valueInputOption=RAW&insertDataOption=INSERT_ROWS "+
		`application/json {"majorDimension":"ROWS","values":[["=SUM(1,2)","-5","`+apptest.Phone+`",2.5,"12345678901234567"]]}`+"\n")
	apptest.Equal(t, string(result.Data), `{"updates":{"updatedRows":1}}`)

	tool(t, server.URL, client, oneColumn).Call(`{"a":"x"}`, appaction.StatusDone)
	if got := <-requests; !strings.HasPrefix(got, "POST /v4/spreadsheets/s/values/A1:append?") {
		t.Errorf("without a sheet: %s", got)
	}
}

func TestWhatAnAnswerMeansForAWrite(t *testing.T) {
	for status, want := range map[int]appaction.Status{
		200: appaction.StatusDone, 303: appaction.StatusDone, 301: appaction.StatusFailed, 307: appaction.StatusFailed, 302: appaction.StatusUnknown,
		400: appaction.StatusFailed, 403: appaction.StatusFailed, 401: appaction.StatusReconnect, 429: appaction.StatusTryAgain,
		500: appaction.StatusUnknown, 503: appaction.StatusUnknown,
	} {
		var requests atomic.Int32
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			requests.Add(1)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			fmt.Fprint(w, `{"error":{"message":"Unable to parse range","token":"hunter2"}}`)
		})
		text := tool(t, server.URL, appaction.OneClient(server.Client()), oneColumn).Call(`{"a":"x"}`, want).Text()
		if requests.Load() != 1 || strings.Contains(text, "hunter2") || want == appaction.StatusFailed && !strings.Contains(text, "Unable to parse") {
			t.Errorf("HTTP %d gave %s after %d requests", status, text, requests.Load())
		}
	}
}

// net/http would send this POST again: its connection is reused, and the host's
// transport gives it an idempotency key.
func TestAConnectionDroppedAfterTheRequestWasReadIsUnknown(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	})
	client := &http.Client{Transport: endpoint.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("Idempotency-Key", "k")
		return server.Client().Transport.RoundTrip(r)
	})}
	addRow := tool(t, server.URL, appaction.OneClient(client), oneColumn)
	addRow.Call(`{"a":"first"}`, appaction.StatusDone)
	addRow.Call(`{"a":"second"}`, appaction.StatusUnknown)
	addRow.Call(`{"a":"second"}`, appaction.StatusUnknown)
	apptest.Equal(t, requests.Load(), 2)
}

func TestASuccessWhoseBodyIsCutOffIsDone(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") })
	tool(t, server.URL, appaction.OneClient(server.Client()), oneColumn).Call(`{"a":"x"}`, appaction.StatusDone)
}

func TestWhatNeverLeftIsNotUnknown(t *testing.T) {
	server := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
	failing := func(err error) appaction.ClientFunc {
		return appaction.OneClient(&http.Client{Transport: endpoint.RoundTripFunc(func(*http.Request) (*http.Response, error) { return nil, err })})
	}
	undialled := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, context.DeadlineExceeded }}
	for _, c := range []struct {
		client appaction.ClientFunc
		want   appaction.Status
	}{
		{appaction.OneClient(&http.Client{Transport: undialled}), appaction.StatusTryAgain},
		{failing(errors.New("the token service is down")), appaction.StatusTryAgain},
		{failing(appaction.ErrReconnect), appaction.StatusReconnect},
		{func(context.Context, appaction.Connection) (*http.Client, error) { return nil, appaction.ErrReconnect }, appaction.StatusReconnect},
	} {
		tool(t, server.URL, c.client, oneColumn).Call(`{"a":"x"}`, c.want)
	}
}
