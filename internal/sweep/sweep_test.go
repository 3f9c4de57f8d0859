package sweep

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/store"
)

var (
	seed  = flag.Uint64("seed", 1, "of the random inputs")
	table = flag.String("table", "", "write the results to this `file`, as a Markdown table")
)

func TestMain(m *testing.M) { stores.Main(m) }

// A point is one use of an entry point. Its name is the method's, and then the
// variant after a colon. prepare is not timed; what it returns is.
type point struct {
	name    string
	prepare func(w *world) func()
}

// just is the prepare of a call that needs none.
func just(f func(*world)) func(*world) func() {
	return func(w *world) func() { return func() { f(w) } }
}

var points = slices.Concat(conversationPoints, monitorPoints, releasePoints, testPoints, appPoints)

var backends = []struct {
	name string
	open func(testing.TB, clock.Clock) store.Store
}{{"memory", stores.Memory}, {"sqlite", stores.SQLite}, {"postgres", stores.Postgres}}

var sizes = []int{1, 10}

// A cost is what one call took: the median time, and the mean of the rest.
type cost struct {
	time                   time.Duration
	trips, records, allocs float64
}

func measure(w *world, p point, more func() bool) (c cost) {
	w.settle()
	var took []time.Duration
	for more() {
		w.after = func() {}
		call := p.prepare(w)
		var before, after runtime.MemStats
		trips, records := w.store.trips.Load(), w.store.records.Load()
		runtime.ReadMemStats(&before)
		began := time.Now()
		call()
		took = append(took, time.Since(began))
		runtime.ReadMemStats(&after)
		c.trips += float64(w.store.trips.Load() - trips)
		c.records += float64(w.store.records.Load() - records)
		c.allocs += float64(after.Mallocs - before.Mallocs)
		w.after()
	}
	slices.Sort(took)
	n := float64(len(took))
	return cost{took[len(took)/2], c.trips / n, c.records / n, c.allocs / n}
}

type cell struct {
	point, store string
	size         int
}

func BenchmarkSweep(b *testing.B) {
	costs := map[cell]cost{}
	for _, s := range backends {
		for _, size := range sizes {
			b.Run(fmt.Sprintf("store=%s/size=%d", s.name, size), func(b *testing.B) {
				w := newWorld(b, s.open, size)
				for _, p := range points {
					b.Run(p.name, func(b *testing.B) {
						c := measure(w, p, b.Loop)
						costs[cell{p.name, s.name, size}] = c
						b.ReportMetric(float64(c.time), "ns/op")
						b.ReportMetric(c.trips, "trips/op")
						b.ReportMetric(c.records, "records/op")
						b.ReportMetric(c.allocs, "allocs/op")
					})
				}
			})
		}
	}
	if *table != "" {
		if err := os.WriteFile(*table, markdown(costs), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

// markdown shows each figure as "usual size / ten times that". The counts are
// those on the memory store.
func markdown(costs map[cell]cost) []byte {
	out := []byte("| Entry point | Round trips | Records read | Allocations | Memory, ms | SQLite, ms | PostgreSQL, ms |\n|---|--:|--:|--:|--:|--:|--:|\n")
	for _, p := range points {
		out = fmt.Appendf(out, "| `%s` |", p.name)
		column := func(store string, decimals int, of func(cost) float64) {
			small, large := costs[cell{p.name, store, sizes[0]}], costs[cell{p.name, store, sizes[1]}]
			if small.time == 0 || large.time == 0 {
				out = append(out, " not run |"...)
			} else {
				out = fmt.Appendf(out, " %.*f / %.*f |", decimals, of(small), decimals, of(large))
			}
		}
		column("memory", 0, func(c cost) float64 { return c.trips })
		column("memory", 0, func(c cost) float64 { return c.records })
		column("memory", 0, func(c cost) float64 { return c.allocs })
		for _, s := range backends {
			column(s.name, 2, func(c cost) float64 { return c.time.Seconds() * 1000 })
		}
		out = append(out, '\n')
	}
	return out
}

func TestEveryPointRuns(t *testing.T) {
	w := newWorld(t, stores.Memory, 1)
	for _, p := range points {
		t.Run(p.name, func(*testing.T) {
			n := 0
			measure(w, p, func() bool { n++; return n <= 2 })
		})
	}
}

func TestEveryMethodHasAPoint(t *testing.T) {
	w := newWorld(t, stores.Memory, 1)
	for prefix, feature := range map[string]any{"": w.Runtime, "Monitors.": w.Monitors, "Releases.": w.Releases, "Tests.": w.Tests, "Apps.": w.Apps} {
		for m := range reflect.TypeOf(feature).Methods() {
			// These are the runtime's own, whichever feature they are called on.
			if prefix != "" && slices.Contains([]string{"Run", "RunDue", "EraseTenant"}, m.Name) {
				continue
			}
			if !slices.ContainsFunc(points, func(p point) bool { return strings.Split(p.name, ":")[0] == prefix+m.Name }) {
				t.Errorf("%s%s is not in the sweep", prefix, m.Name)
			}
		}
	}
}
