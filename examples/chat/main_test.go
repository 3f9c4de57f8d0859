package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the tests start this binary as the example.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_CHAT") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), "RUN_AS_CHAT=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func converse(t *testing.T, db, window, input string) string {
	t.Helper()
	cmd := command(t, "-db", db, "-window", window)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func wantOneReply(t *testing.T, out string, quoted ...string) {
	t.Helper()
	for _, text := range quoted {
		if strings.Count(out, text) != 1 || strings.Count(out, "You said") != 1 {
			t.Errorf("printed %q, want one reply that quotes %q once", out, text)
		}
	}
}

func TestQuickLinesGetOneReply(t *testing.T) {
	db := filepath.Join(t.TempDir(), "chat.db")
	wantOneReply(t, converse(t, db, "1s", "first\r\n\nsecond\nthird"), "first", "second", "third")
	if out := converse(t, db, "1s", ""); out != "" {
		t.Errorf("a second run printed %q", out)
	}
}

func TestLinesTooLongToQuoteWholeAreAnswered(t *testing.T) {
	long := strings.Repeat("é", 100_000) + "\n"
	wantOneReply(t, converse(t, filepath.Join(t.TempDir(), "chat.db"), "2s", "first"+long+long), "first")
}

func TestHumanSilencesTheAgentUntilResumed(t *testing.T) {
	db := filepath.Join(t.TempDir(), "chat.db")
	if out := converse(t, db, "60s", "first\n/human\tI have this\nsecond\n"); out != "" {
		t.Errorf("printed %q during a pause", out)
	}
	out := converse(t, db, "0s", "/resume\nthird\n")
	if wantOneReply(t, out, "third"); strings.Contains(out, "second") {
		t.Errorf("printed %q, which answers a message from the pause", out)
	}
}

func TestKilledInsideTheWindowItAnswersOnce(t *testing.T) {
	db := filepath.Join(t.TempDir(), "chat.db")
	cmd := command(t, "-db", db, "-window", "2s")
	stdin, _ := cmd.StdinPipe()
	stderr, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	// The complaint about the second line shows that the first is durable.
	if _, err := io.WriteString(stdin, "still there\n\xff\n"); err != nil {
		t.Fatal(err)
	}
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); !strings.Contains(line, "line 2") {
		t.Fatalf("standard error has %q, want a complaint about line 2", line)
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = cmd.Wait() // it reports the kill
	wantOneReply(t, converse(t, db, "2s", ""), "still there")
}
