package turnkeep_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/turnkeep/turnkeep"

// linked returns every package of the module with all that it links.
func linked(t *testing.T) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	deps := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, ".")) {
		fields := strings.Fields(line)
		deps[fields[0]] = fields[1:]
	}
	return deps
}

func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

func TestImports(t *testing.T) {
	deps := linked(t)

	t.Run("only leaves link drivers and SDKs", func(t *testing.T) {
		for heavy, leaves := range map[string][]string{
			"github.com/jackc":                {"./store/postgres", "./internal/pgtest", "./internal/stores"},
			"modernc.org":                     {"./store/sqlite", "./internal/stores"},
			"github.com/openai":               {"./agent/openai"},
			"github.com/anthropics":           {"./agent/anthropic"},
			"github.com/modelcontextprotocol": {"./agent/mcp", "./appaction/mcp", "./admin", "./internal/mcpconn"},
			"go.opentelemetry.io":             {"./otel", "./agent/anthropic"}, // the SDK brings the API
		} {
			found := false
			for pkg, links := range deps {
				links := slices.ContainsFunc(links, func(dep string) bool { return under(dep, heavy) })
				if found = found || links; links && !under(pkg, append(leaves, "./examples", "./internal/faulttest")...) {
					t.Errorf("%s links %s", pkg, heavy)
				}
			}
			if !found {
				t.Errorf("nothing links %s, so its rule is out of date", heavy)
			}
		}
	})

	t.Run("debounce on memory links next to nothing", func(t *testing.T) {
		for _, dep := range slices.Concat(deps["./debounce"], deps["./store/memory"]) {
			host, _, _ := strings.Cut(dep, "/")
			if host != "." && strings.Contains(host, ".") && !under(dep, "github.com/go-json-experiment/json", "github.com/google/btree") {
				t.Errorf("it links %s", dep)
			}
		}
	})

	t.Run("features stand alone", func(t *testing.T) {
		features := []string{"./debounce", "./monitor", "./release", "./appaction"}
		for _, feature := range features {
			for _, dep := range deps[feature] {
				if slices.Contains(features, dep) || dep == "./testkit" {
					t.Errorf("%s links %s", feature, dep)
				}
			}
		}
	})

	t.Run("a service links no test code", func(t *testing.T) {
		if len(deps["."]) == 0 || slices.Contains(deps["."], "testing") {
			t.Errorf("the root package links %q", deps["."])
		}
	})
}
