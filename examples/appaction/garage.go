package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http/httptest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/sheets"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store/memory"
)

// The sheet is fixed, plate and fault come from the model, and the phone
// number from the call.
var logRepair = appaction.Spec{
	Action:  sheets.AddRow,
	Name:    "log_repair",
	UseWhen: "The caller wants to book a repair and has given the plate and the fault.",
	Fields: []appaction.FieldSetting{
		appaction.Fixed("spreadsheet_id", "https://docs.google.com/spreadsheets/d/1GarageRepairBookings/edit#gid=0"),
		appaction.Fixed("sheet", "Bookings"),
		{Key: "row", Columns: []appaction.FieldSetting{
			appaction.AI("Plate", "The car's number plate"),
			appaction.AI("Fault", "What is wrong, in the caller's words"),
			appaction.Variable("Phone", "caller_number"),
		}},
	},
}

// The scripted model's calls.
var calls = []struct {
	title   string
	after   time.Duration
	args    string
	stalled bool // Sheets takes the request and never answers
}{
	{"The first call returns a summary to read back", 0, `{"plate":"1234 ABC","fault":"brakes squeal"}`, false},
	{"One second later is too early", time.Second, `{"plate":"1234 ABC","fault":"brakes squeal"}`, false},
	{"The caller corrects the plate: a changed value starts over", 6 * time.Second, `{"plate":"1243 ABC","fault":"brakes squeal"}`, false},
	{"The caller says yes: the confirmed write", 6 * time.Second, `{"fault":"brakes squeal","plate":"1243 ABC"}`, false},
	{"A second car", 20 * time.Second, `{"plate":"9876 XYZ","fault":"will not start"}`, false},
	{"Confirmed, but a timeout leaves the outcome unknown", 6 * time.Second, `{"plate":"9876 XYZ","fault":"will not start"}`, true},
	{"The same values are refused until a person has checked", 6 * time.Second, `{"plate":"9876 XYZ","fault":"will not start"}`, false},
}

func garage(ctx context.Context, w io.Writer) error {
	sheet := &spreadsheet{}
	server := httptest.NewServer(sheet.handler())
	defer server.Close()
	app, err := sheets.New(sheets.Config{BaseURL: server.URL, Client: appaction.OneClient(server.Client())})
	if err != nil {
		return err
	}
	now := clock.NewManual(time.Date(2030, 3, 14, 9, 0, 0, 0, time.UTC))
	svc, err := appaction.New(memory.New(memory.Options{Clock: now}), appaction.Config{
		Apps:    []appaction.App{app},
		Timeout: time.Second,
		Notify: func(_ context.Context, n agent.Notice) error {
			_, err := fmt.Fprintf(w, "  team:  check %s in %s, its outcome is %s\n", n.Reason, n.Conversation, n.Kind)
			return err
		},
	})
	if err != nil {
		return err
	}
	tool, err := setUp(ctx, svc, w)
	if err != nil {
		return err
	}

	caller := appaction.Caller{Ref: agent.Ref{Conversation: "call-1"}, Channel: agent.ChannelCall, Contact: agent.Contact{Phone: "+12025550123"}}
	for _, call := range calls {
		now.Advance(call.after)
		sheet.stalled.Store(call.stalled)
		result, err := svc.Call(ctx, caller, tool.ID, json.RawMessage(call.args))
		if err != nil {
			return err
		}
		fmt.Fprintf(w, "\n%s\n  model: %s\n  tool:  %s\n  sheet: %q\n", call.title, call.args, result.Text(), sheet.content())
		if _, err := svc.RunDue(ctx); err != nil { // a service would have Run going
			return err
		}
	}

	runs, _, err := svc.Runs(ctx, "", appaction.RunFilter{Tool: tool.ID}, agent.Page{})
	fmt.Fprintln(w, "\nThe run log, newest first")
	for _, run := range runs {
		fmt.Fprintf(w, "  %s  %-7s  %s  %s\n", run.StartedAt.Format(time.TimeOnly), run.Status, run.Input, cmp.Or(run.Error, "ok"))
	}
	return err
}

func setUp(ctx context.Context, svc *appaction.Service, w io.Writer) (appaction.Tool, error) {
	connection, err := svc.CreateConnection(ctx, "", appaction.Connection{App: sheets.App})
	if err != nil {
		return appaction.Tool{}, err
	}
	spec := logRepair
	spec.Connection = connection.ID
	preview, err := svc.Preview(ctx, "", "", spec)
	if err != nil {
		return appaction.Tool{}, err
	}
	fmt.Fprintf(w, "A garage's phone line, with a scripted model and a stand-in for Google Sheets.\n\n")
	fmt.Fprintf(w, "The preview of what the model sees\n  name:        %s\n  description: %s\n  parameters:  %s\n", preview.Name, preview.Description, preview.Parameters)
	for _, f := range preview.Hidden {
		fmt.Fprintf(w, "  hidden:      %s is %s %s%s\n", f.Path, f.Mode, f.Value, f.Variable)
	}
	return svc.CreateTool(ctx, "", spec)
}
