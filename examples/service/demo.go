package main

import (
	"context"
	"encoding/json"

	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
)

// The stand-ins that let the service be tried without a key. Delete this file
// once you have a model and an app.

// demoModel is the provider "scripted". It understands nothing.
var demoModel = scripted.Model{
	scripted.On("monitor", scripted.Say("Here is your reminder.")),
	scripted.On("remind", scripted.Call("remind", `{"minutes": 60}`), scripted.Say("I will remind you in an hour.")),
	scripted.On("", scripted.Say("You wrote: {input}")),
}

// demoApp reaches no other system and keeps nothing.
var demoApp = appaction.App{ID: "demo", Name: "Demo calendar", Actions: []appaction.Action{{
	Name:        "free_times",
	Description: "List the free times of a day. The answer is made up.",
	Kind:        appaction.Read,
	Input:       json.RawMessage(`{"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}`),
	Run: func(context.Context, appaction.Connection, json.RawMessage) (json.RawMessage, error) {
		return json.RawMessage(`{"times": ["09:30", "14:00"]}`), nil
	},
}, {
	Name:        "book_visit",
	Description: "Book a visit. It only answers with what it was sent.",
	Input: json.RawMessage(`{"type": "object", "required": ["day", "time"],
		"properties": {"day": {"type": "string"}, "time": {"type": "string"}, "calendar": {"type": "string"}}}`),
	Run: func(_ context.Context, _ appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
		return input, nil
	},
}}}
