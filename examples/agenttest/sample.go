package main

import (
	_ "embed"

	"github.com/turnkeep/turnkeep/agent/scripted"
)

//go:embed sample.yaml
var sample []byte

// script stands in for the sample's model, and understands nothing.
var script = scripted.Model{
	scripted.On("tuesday", scripted.Call("rebook", `{"day":"Tuesday"}`), scripted.Say("Tuesday it is. You are booked for {result}.")),
	scripted.On("thursday", scripted.Call("rebook", `{"day":"Thursday"}`), scripted.Say("I cannot tell whether that went through. We will check and write to you.")),
	scripted.On("complaint", scripted.Call("hand_over", `{}`), scripted.Say("A colleague will write to you.")),
	scripted.On("", scripted.Call("offer_days", `{}`)),
}
