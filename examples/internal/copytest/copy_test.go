//go:build unix

// Package copytest runs the service's tests in a copy of it, as its users do.
package copytest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/turnkeep/turnkeep/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestACopyOfTheServiceWorksInItsOwnModule(t *testing.T) {
	const module = "github.com/turnkeep/turnkeep"
	root, err := filepath.Abs("../../..")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(root, "examples", "service"))); err != nil {
		t.Fatal(err)
	}
	run := func(t *testing.T, name string, args ...string) {
		cmd := exec.CommandContext(t.Context(), name, args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	// The library's requirements stand in for go mod tidy, which needs a network.
	run(t, "cp", filepath.Join(root, "go.mod"), filepath.Join(root, "go.sum"), ".")
	run(t, "go", "mod", "edit", "-module", "bot", "-require", module+"@v0.0.0", "-replace", module+"="+root)
	run(t, "go", "vet")
	t.Run("postgres", func(t *testing.T) {
		t.Setenv("SERVICE_TEST_POSTGRES", pgtest.URL(t))
		run(t, "go", "test", "-run", "/postgres")
	})
}
