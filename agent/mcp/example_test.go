package mcp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/turnkeep/turnkeep/agent/mcp"
)

func Example() {
	// This server stands in for a CRM's.
	remote := sdk.NewServer(&sdk.Implementation{Name: "crm"}, nil)
	for _, name := range []string{"customer.find", "customer.update"} {
		remote.AddTool(&sdk.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}, nil)
	}
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return remote }, &sdk.StreamableHTTPOptions{Stateless: true}))
	defer server.Close()

	crm, err := mcp.New(mcp.Config{URL: server.URL, ReadOnly: []string{"customer.find"}})
	if err != nil {
		log.Fatal(err)
	}
	tools, err := crm.Tools(context.Background()) // or give crm.Tools to loop.Config.Sources
	if err != nil {
		log.Fatal(err)
	}
	for _, tool := range tools {
		fmt.Println(tool.Name, tool.Class)
	}
	// Output:
	// customer_find read
	// customer_update write
}
