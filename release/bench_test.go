package release_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/release"
)

func withTools(n int) *definition.Definition {
	tools := make([]string, n)
	for i := range tools {
		step := httpStep(fmt.Sprint("https://crm.example/", i), `{"X-Key": "secret"}`)
		tools[i] = fmt.Sprintf(`{"name": "tool_%d", "description": %q, "steps": [%s]}`, i, strings.Repeat("word ", 100), step)
	}
	return saying("one", `"tools": [`+strings.Join(tools, ",")+`]`)
}

func BenchmarkOperations(b *testing.B) {
	for _, tools := range []int{1, 10, 100} {
		def := withTools(tools)
		run := func(name string, op func(*host, release.Draft, release.Release) error) {
			b.Run(fmt.Sprintf("%s/tools=%d", name, tools), func(b *testing.B) {
				h := newHost(b)
				d := h.save(def)
				rel := expect.Must(h.tryPublish(d))
				b.ReportAllocs()
				for b.Loop() {
					expect.OK(op(h, d, rel))
				}
			})
		}
		run("save", func(h *host, d release.Draft, _ release.Release) error {
			return expect.Failure(h.trySave(d.Definition))
		})
		run("publish", func(h *host, d release.Draft, _ release.Release) error { return expect.Failure(h.tryPublish(d)) })
		run("compare", func(h *host, _ release.Draft, rel release.Release) error {
			return expect.Failure(h.Compare(h.ctx, tenant, desk, rel.ID, release.TheDraft))
		})
		run("pinned", func(h *host, _ release.Draft, rel release.Release) error {
			return expect.Failure(h.Program(h.ctx, tenant, desk, rel.ID))
		})
	}
}
