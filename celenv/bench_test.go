package celenv_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"

	"github.com/turnkeep/turnkeep/celenv"
)

// BenchmarkCondition compares a look-up in the cache plus an evaluation with
// cel-go alone on the same data: under its own limits on cost and time, and
// under none.
func BenchmarkCondition(b *testing.B) {
	items := slices.Repeat([]any{map[string]any{"qty": int64(1)}}, 100)
	data := map[string]any{"doc": map[string]any{"state": "paid", "total": int64(120), "items": items}}
	for _, c := range []struct{ name, expr string }{
		{"fields", `doc.state == 'paid' && doc.total > 100`},
		{"loop", `doc.items.all(i, i.qty > 0)`},
	} {
		b.Run(c.name+"/celenv", func(b *testing.B) {
			env := newEnv(b, celenv.Config{})
			for b.Loop() {
				p, _ := env.Compile(c.expr)
				if ok, err := p.Bool(b.Context(), data); !ok {
					b.Fatal(err)
				}
			}
		})
		b.Run(c.name+"/cel-go", func(b *testing.B) {
			p := bare(b, c.expr, cel.CostLimit(1_000_000), cel.InterruptCheckFrequency(100))
			for b.Loop() {
				ctx, cancel := context.WithTimeout(b.Context(), 2*time.Second)
				if out, _, err := p.ContextEval(ctx, data); out != types.True {
					b.Fatal(err)
				}
				cancel()
			}
		})
		b.Run(c.name+"/cel-go-unlimited", func(b *testing.B) {
			p := bare(b, c.expr)
			for b.Loop() {
				if out, _, err := p.Eval(data); out != types.True {
					b.Fatal(err)
				}
			}
		})
	}
}

func bare(b *testing.B, expr string, opts ...cel.ProgramOption) cel.Program {
	env, err := cel.NewEnv(cel.Variable("doc", cel.DynType))
	if err != nil {
		b.Fatal(err)
	}
	checked, issues := env.Compile(expr)
	if issues.Err() != nil {
		b.Fatal(issues.Err())
	}
	p, err := env.Program(checked, append(opts, cel.EvalOptions(cel.OptOptimize))...)
	if err != nil {
		b.Fatal(err)
	}
	return p
}

// BenchmarkRefusal times how long the default limits let each explosive expression run.
func BenchmarkRefusal(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(explosive)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := eval(newEnv(b, celenv.Config{}).Compile, explosive[name], longText); err == nil {
					b.Fatal("it was not refused")
				}
			}
		})
	}
}
