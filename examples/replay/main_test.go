package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/corpus"
)

func output(t *testing.T, log string, args ...string) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "log.jsonl")
	if err := os.WriteFile(file, []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err := run(t.Context(), append(args, file), &out)
	return out.String(), err
}

func TestPrintsOneLinePerTurn(t *testing.T) {
	const want = `{"conversation":"dental","at":"2027-03-01T09:00:19Z","ids":["m1","m2","m3"]}
{"conversation":"garage","at":"2027-03-01T09:00:54Z","ids":["m4","m5"]}
{"conversation":"dental","at":"2027-03-01T09:01:22Z","ids":["m6","m7"]}
{"conversation":"garage","at":"2027-03-01T09:01:45Z","ids":["m8"]}
{"conversation":"shop","at":"2027-03-01T09:03:30Z","ids":["m11"]}
{"conversation":"shop","at":"2027-03-01T09:03:46Z","ids":["m12","m13"]}
{"conversation":"shop","at":"2027-03-01T09:04:30Z","ids":["m14"]}
`
	first, rest, _ := strings.Cut(string(sample), "\n")
	for name, log := range map[string]string{
		"as shipped":       string(sample),
		"saved on Windows": "\uFEFF" + strings.ReplaceAll(string(sample), "\n", "\r\n\r\n"),
		"from a database":  strings.ReplaceAll(string(sample), "01T", "01 "),
		"out of order":     rest + first,
		"redelivered":      string(sample) + first,
	} {
		got, err := output(t, log, "-json", "-window", "10s")
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestFlagsMayFollowTheFile(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), []string{"-json", "sample.jsonl", "-window", "10s"}, &out)
	if turns := strings.Count(out.String(), "\n"); turns != 7 || err != nil {
		t.Errorf("got %d turns and %v, want 7", turns, err)
	}
}

func TestTableShowsWhatAWindowSavesAndCosts(t *testing.T) {
	out, err := output(t, string(sample), "-window", "10s")
	if want := "10s 12 7 5 (41.7%) 11.9s 19.0s 19.0s"; err != nil || !strings.Contains(strings.Join(strings.Fields(out), " "), want) {
		t.Errorf("got %v and\n%s\nwant the row %q", err, out, want)
	}
}

func TestBadLineIsAnErrorWithItsNumber(t *testing.T) {
	first, _, _ := strings.Cut(string(sample), "\n")
	for _, bad := range []string{
		"hello",
		strings.Replace(first, "2027-03-01T", "01/03/2027 ", 1),
		strings.Replace(first, `"contact"`, `"bot"`, 1),
		strings.Replace(first, `"id"`, `"key"`, 1),
		strings.Replace(first, "m1", strings.Repeat("m", 300), 1),
	} {
		if out, err := output(t, first+"\n\n"+bad); out != "" || err == nil || !strings.HasPrefix(err.Error(), "line 3: ") {
			t.Errorf("%s: got %q and %v, want only an error about line 3", bad, out, err)
		}
	}
}

// The real log has no humans, so its turns follow from the gaps alone.
func TestRealLogMatchesItsGaps(t *testing.T) {
	log, err := parse(corpus.Read(t, "chat/stripe-irc.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	const window = 20 * time.Second
	type open struct{ first, closes time.Time }
	windows, want := map[string]open{}, 0
	for _, l := range log {
		w := windows[l.Conversation]
		if !l.At.Before(w.closes) {
			w.first = l.At
			want++
		}
		w.closes = w.first.Add(min(l.At.Sub(w.first)+window, 5*window))
		windows[l.Conversation] = w
	}
	turns, err := replay(t.Context(), log, debounce.Channel{Window: new(window)})
	if err != nil || len(turns) != want {
		t.Errorf("got %d turns and %v, want %d", len(turns), err, want)
	}
}
