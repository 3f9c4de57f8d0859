package sheets_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/sheets"
	"github.com/turnkeep/turnkeep/store/memory"
)

// A tool adds a row whose cells come from the model and from the conversation.
// The server is a local stand-in for Google's.
func ExampleNew() {
	google := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Println(r.URL.Path, string(body))
	}))
	defer google.Close()
	app, err := sheets.New(sheets.Config{BaseURL: google.URL, Client: appaction.OneClient(google.Client())})
	check(err)
	svc, err := appaction.New(memory.New(), appaction.Config{Apps: []appaction.App{app}})
	check(err)

	ctx := agent.WithPrincipal(context.Background(), agent.Principal{
		Kind: agent.Person, Scopes: []string{appaction.ScopeWriteTools, appaction.ScopeWriteActions},
	})
	conn, err := svc.CreateConnection(ctx, "", appaction.Connection{App: sheets.App})
	check(err)
	tool, err := svc.CreateTool(ctx, "", appaction.Spec{
		Connection: conn.ID, Action: sheets.AddRow, Confirmation: appaction.ConfirmNone,
		Fields: []appaction.FieldSetting{
			appaction.Fixed("spreadsheet_id", "https://docs.google.com/spreadsheets/d/1GarageRepairBookings/edit"),
			{Key: "row", Columns: []appaction.FieldSetting{appaction.AI("Fault", "What is wrong"), appaction.Variable("Phone", "caller_number")}},
		},
	})
	check(err)

	caller := appaction.Caller{Ref: agent.Ref{Conversation: "call-1"}, Channel: agent.ChannelCall, Contact: agent.Contact{Phone: "+12025550123"}}
	result, err := svc.Call(ctx, caller, tool.ID, json.RawMessage(`{"fault": "Brakes"}`))
	check(err)
	fmt.Println(result.Status)
	// Output:
	// /v4/spreadsheets/1GarageRepairBookings/values/A1:append {"majorDimension":"ROWS","values":[["Brakes","+12025550123"]]}
	// done
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
