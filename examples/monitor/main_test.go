package main

import (
	"strings"
	"testing"
)

func TestThreeWatchesFireInTurn(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	rest := out.String()
	for _, want := range []string{
		"09:40:03  agent    Time to take the bread out!",
		`"text":"Two baking trays, please."`,
		"10:07:00  agent    Your voice note",
		"/prices/kettle: 503",
		`200 {"price":59}`,
		`{"output":{"price":47.5,`,
		"agent    Good news",
		"3 monitors fired",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("printed\n%s\nwant %q after what came before it", out.String(), want)
		}
	}
}
