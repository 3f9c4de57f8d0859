package mcp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/mcp"
)

// The server is a local stand-in for an issue tracker.
func ExampleNew() {
	tracker := sdk.NewServer(&sdk.Implementation{Name: "tracker", Version: "1"}, nil)
	for _, tool := range []*sdk.Tool{
		{Name: "add_issue"},
		{Name: "delete_issue"},
		{Name: "find_issue", Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true}},
	} {
		sdk.AddTool(tracker, tool, func(context.Context, *sdk.CallToolRequest, struct{}) (*sdk.CallToolResult, any, error) {
			return nil, nil, nil
		})
	}
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tracker }, &sdk.StreamableHTTPOptions{Stateless: true}))

	app, err := mcp.New(context.Background(), mcp.Config{ID: "tracker", URL: web.URL, Client: appaction.OneClient(web.Client())})
	web.Close()
	if err != nil {
		log.Fatal(err)
	}
	for _, action := range app.Actions {
		fmt.Println(action.Name, action.Kind)
	}
	// Output:
	// add_issue write
	// delete_issue delete
	// find_issue read
}
