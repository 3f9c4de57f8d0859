package mcp_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/apptest"
	"github.com/turnkeep/turnkeep/appaction/mcp"
	"github.com/turnkeep/turnkeep/internal/corpus"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A server is one on the official SDK, which validates each call's arguments.
type server struct {
	app      appaction.App
	calls    chan map[string]any                       // the arguments, and the tool's name under ""
	sabotage atomic.Pointer[func(http.ResponseWriter)] // answers calls instead
	posts    atomic.Int32                              // of calls
}

func serve(t *testing.T, tools ...*sdk.Tool) *server {
	s := &server{calls: make(chan map[string]any, 10)}
	official := sdk.NewServer(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	for _, tool := range tools {
		sdk.AddTool(official, tool, func(_ context.Context, r *sdk.CallToolRequest, _ map[string]any) (*sdk.CallToolResult, any, error) {
			args := map[string]any{"": tool.Name}
			if err := json.Unmarshal(r.Params.Arguments, &args); err != nil || args["fail"] == true {
				return nil, nil, errors.New("no such issue")
			}
			s.calls <- args
			return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: `{"id":1,"title":"ok"}`}}}, nil, nil
		})
	}
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return official }, &sdk.StreamableHTTPOptions{Stateless: true})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(`"tools/call"`)) {
			s.posts.Add(1)
			if sabotage := s.sabotage.Load(); sabotage != nil {
				(*sabotage)(w)
				return
			}
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	var err error
	if s.app, err = mcp.New(t.Context(), mcp.Config{ID: "github", URL: web.URL, Client: appaction.OneClient(web.Client())}); err != nil {
		t.Fatal(err)
	}
	return s
}

func tool(name string, hints *sdk.ToolAnnotations) *sdk.Tool {
	return &sdk.Tool{Name: name, Annotations: hints, InputSchema: json.RawMessage(`{"type":"object","required":["fail"],"properties":{"fail":{"type":"boolean"}}}`)}
}

func TestHintsChooseTheKindAndTheHostOverrulesThem(t *testing.T) {
	reads, destroys := &sdk.ToolAnnotations{ReadOnlyHint: true}, &sdk.ToolAnnotations{DestructiveHint: new(true)}
	s := serve(t, tool("unmarked", nil), tool("look", reads), tool("wipe", destroys), tool("delete_all", reads), tool("lies", reads), tool("reset", destroys))
	host := apptest.New(t, s.app, errors.Join(s.app.Overrule("lies", appaction.Delete), s.app.Overrule("reset", appaction.Write)))
	kinds := map[string]appaction.Kind{}
	for _, a := range host.Actions {
		kinds[a.Name] = a.Kind
	}
	apptest.Equal(t, kinds, map[string]appaction.Kind{"unmarked": appaction.Write, "look": appaction.Read, "reset": appaction.Write})
	apptest.Equal(t, slices.Sorted(maps.Keys(host.LeftOut)), []string{"delete_all", "lies", "wipe"})
}

func TestAWriteIsSentOnceHoweverItEnds(t *testing.T) {
	status := func(code int) func(http.ResponseWriter) { return func(w http.ResponseWriter) { w.WriteHeader(code) } }
	for _, c := range []struct {
		sabotage func(http.ResponseWriter)
		want     appaction.Status
	}{
		{func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, appaction.StatusUnknown},
		{status(http.StatusBadGateway), appaction.StatusUnknown},
		{status(http.StatusUnauthorized), appaction.StatusReconnect},
		{status(http.StatusForbidden), appaction.StatusFailed},
		{status(http.StatusTooManyRequests), appaction.StatusTryAgain},
	} {
		s := serve(t, tool("write", nil))
		s.sabotage.Store(&c.sabotage)
		apptest.New(t, s.app, nil).Tool("write", "[]").Call(`{"fail":false}`, c.want)
		apptest.Equal(t, s.posts.Load(), 1)
	}
	result := apptest.New(t, serve(t, tool("write", nil)).app, nil).Tool("write", "[]").Call(`{"fail":true}`, appaction.StatusFailed)
	apptest.Equal(t, string(result.Data), `"no such issue"`)
}

func TestGitHubsTools(t *testing.T) {
	tools := corpus.Lines[*sdk.Tool](t, "github-mcp/tools.jsonl")
	s := serve(t, tools...)
	host := apptest.New(t, s.app, nil)
	apptest.Equal(t, slices.Sorted(maps.Keys(host.LeftOut)), []string{
		"actions_run_trigger", "delete_file", "delete_repository", "label_write", "manage_notification_subscription", "projects_write", "remove_sub_issue",
	})
	apptest.Equal(t, len(host.Actions), len(tools)-len(host.LeftOut))

	// Those that were left out must work too, for a host that overrules their hints.
	for name := range host.LeftOut {
		if err := s.app.Overrule(name, appaction.Write); err != nil {
			t.Fatal(err)
		}
	}
	host = apptest.New(t, s.app, nil)
	apptest.Equal(t, len(host.Actions), len(tools))
	for _, action := range host.Actions {
		for _, fields := range []string{"[]", apptest.AllOn(action.Fields)} {
			tool := host.Tool(action.Name, fields)
			var args map[string]any
			if err := json.Unmarshal([]byte(tool.Sample()), &args); err != nil {
				t.Fatal(err)
			}
			apptest.Equal(t, string(tool.Call(tool.Sample(), appaction.StatusDone).Data), `{"title":"ok"}`)
			got := <-s.calls
			apptest.Equal(t, got[""], any(action.Name))
			for _, f := range action.Fields {
				if value, given := args[f.Param]; given && !strings.Contains(f.Path, ".") {
					apptest.Equal(t, got[f.Key], value)
				}
			}
		}
	}
}
