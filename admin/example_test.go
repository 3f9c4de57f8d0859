package admin_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/store/memory"
)

func Example() {
	rt, err := turnkeep.New(memory.New(), turnkeep.Config{Definitions: &definition.Config{}})
	if err != nil {
		log.Fatal(err)
	}
	api, err := admin.New(rt, admin.Config{Authenticate: admin.Bearer("s3cret", "", admin.Owner("ops"))})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/v1/", api)
	mux.Handle("/mcp", api.MCP())
	server := httptest.NewServer(mux)
	defer server.Close()

	post := func(operation, body string) {
		req, _ := http.NewRequest(http.MethodPost, server.URL+"/v1/"+operation, strings.NewReader(body))
		req.Header.Set("Authorization", "Bearer s3cret")
		resp, err := server.Client().Do(req)
		if err != nil {
			log.Fatal(err)
		}
		defer resp.Body.Close()
		var answer struct {
			Version int
			Error   *struct{ Code, Message string }
		}
		if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
			log.Fatal(err)
		}
		if answer.Error != nil {
			fmt.Println(resp.StatusCode, answer.Error.Code, "-", answer.Error.Message)
			return
		}
		fmt.Println(resp.StatusCode, "version", answer.Version)
	}
	post("saveDraft", `{"agentId": "desk", "definition": {"instructions": "Take cancellations."}}`)
	post("saveDraft", `{"agentId": "desk", "definition": {"instructions": 7}}`)
	post("publish", `{"agentId": "desk"}`)
	// Output:
	// 200 version 1
	// 400 invalid - line 1: definition.instructions: got a number, want text: put it in quotes
	// 400 invalid - expectedContentHash: this field is required
}
