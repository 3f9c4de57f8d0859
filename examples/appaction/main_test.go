package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

func TestTheGarageStory(t *testing.T) {
	var out strings.Builder
	if err := garage(asOwner(), &out); err != nil {
		t.Fatal(err)
	}
	var events []string
	for _, m := range regexp.MustCompile(`"status":"(\w+)"|(team):|:\d\d  (\w+)`).FindAllStringSubmatch(out.String(), -1) {
		events = append(events, m[1]+m[2]+m[3])
	}
	const want = "needs_confirmation wait needs_confirmation done needs_confirmation unknown team unknown unknown done"
	const sheet = `sheet: [["1243 ABC" "brakes squeal" "+12025550123"] ["9876 XYZ" "will not start" "+12025550123"]]` + "\n\nThe run log"
	if strings.Join(events, " ") != want || !strings.Contains(out.String(), sheet) {
		t.Errorf("got\n%s", &out)
	}
}

func TestADocumentsToolsArePrintedOneALine(t *testing.T) {
	var stdout, stderr strings.Builder
	if err := listTools(asOwner(), "../../appaction/openapi/testdata/clinic.yaml", &stdout, &stderr); err != nil {
		t.Fatal(err)
	}
	var names []string
	for line := range strings.Lines(stdout.String()) {
		var tool modelView
		if err := json.Unmarshal([]byte(line), &tool); err != nil || tool.Description == "" || tool.Parameters == nil {
			t.Errorf("%s: %v", line, err)
		}
		names = append(names, strings.TrimPrefix(tool.Name, "clinica_"))
	}
	if got := strings.Join(names, " "); got != "post_notes put_note patch_note list_visits book_visit ring" {
		t.Errorf("got %s", got)
	}
	if !strings.Contains(stderr.String(), "left out uploadScan: it uploads a file") {
		t.Errorf("got %s", &stderr)
	}
}
