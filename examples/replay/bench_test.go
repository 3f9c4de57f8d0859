package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnkeep/turnkeep/internal/corpus"
)

func BenchmarkRealLog(b *testing.B) {
	file := filepath.Join(b.TempDir(), "log.jsonl")
	if err := os.WriteFile(file, corpus.Read(b, "chat/stripe-irc.jsonl"), 0o600); err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if err := run(b.Context(), []string{file}, io.Discard); err != nil {
			b.Fatal(err)
		}
	}
}
