package openai_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/openai"
)

func ExampleNew() {
	// A canned answer stands in for the API. Leave BaseURL out to reach the real one.
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"choices": [{"message": {"content": "Hello."}}], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}`)
	}))
	defer api.Close()

	model, err := openai.New(agent.ModelConfig{Name: "gpt-4o", BaseURL: api.URL + "/v1", Key: "your key"})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := agent.Generate(context.Background(), model, agent.ModelRequest{
		Messages: []agent.ModelMessage{{Role: agent.RoleUser, Text: "Hi"}},
	})
	fmt.Println(answer.Message.Text, answer.Usage.Total(), err)
	// Output: Hello. 11 <nil>
}
