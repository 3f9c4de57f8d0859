package main

import (
	"bytes"
	"os"
	"testing"
)

func TestREADMEShowsThisProgram(t *testing.T) {
	program, err := os.ReadFile("main.go")
	check(err)
	readme, err := os.ReadFile("../../README.md")
	check(err)
	if !bytes.Contains(readme, append(append([]byte("```go\n"), program...), "```\n"...)) {
		t.Error("the README's first program differs from main.go")
	}
}
