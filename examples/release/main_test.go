package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestStory(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	beats := regexp.MustCompile(`v\d\.  \[\w+-\d|passed,|failed,|\(tested\)|not passed|revoked`)
	want := []string{
		"v1.  [draft-1",
		"passed,", "(tested)", "v1.  [release-1",
		"failed,", "not passed", "v1.  [release-1",
		"passed,", "(tested)", "v2.  [release-2",
		"v1.  [release-1", "v2.  [release-2",
		"revoked", "v2.  [release-2",
	}
	if diff := cmp.Diff(want, beats.FindAllString(out.String(), -1)); diff != "" {
		t.Errorf("(-want +got):\n%s\nin:\n%s", diff, &out)
	}
}
