// Bench measures turnkeep against River and DBOS on a throwaway PostgreSQL
// cluster. docs/performance.md describes the cases.
//
//	go run . -case ingest -json
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
)

type options struct {
	name    string
	json    bool
	quick   bool
	runs    int
	only    string
	profile string
}

func main() {
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	var o options
	flag.StringVar(&o.name, "case", "all", "all, or one of "+strings.Join(names, ", "))
	flag.BoolVar(&o.json, "json", false, "print one JSON line per case")
	flag.BoolVar(&o.quick, "quick", false, "one run of a smaller load")
	flag.IntVar(&o.runs, "runs", 0, "take the median of this many runs (default 3, or 1 with -quick)")
	flag.StringVar(&o.only, "only", "", "run one system alone: ours, river or dbos")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile to this `file`")
	flag.Parse()
	log.SetFlags(0)
	if o.name != "all" && !slices.Contains(names, o.name) {
		log.Fatalf("bench: -case is %q, want all or one of %s", o.name, strings.Join(names, ", "))
	}
	if !slices.Contains([]string{"", "ours", "river", "dbos"}, o.only) {
		log.Fatalf("bench: -only is %q, want ours, river or dbos", o.only)
	}
	if o.runs <= 0 {
		o.runs = pick(o, 3, 1)
	}
	if err := run(o); err != nil {
		log.Fatal("bench: ", err)
	}
}

// pick chooses between the full and the quick size of something.
func pick[T any](o options, full, quick T) T {
	if o.quick {
		return quick
	}
	return full
}

func run(o options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	lab, err := newLab(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.cluster.Close()) }()
	if err := lab.warm(ctx); err != nil {
		return err
	}
	if o.profile != "" {
		f, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	for _, c := range cases {
		if o.name != "all" && o.name != c.name {
			continue
		}
		log.Printf("%s: %s", c.name, c.unit)
		r, err := c.run(ctx, lab)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if r.Case = c.name; o.json {
			err = json.NewEncoder(os.Stdout).Encode(r)
		} else {
			_, err = fmt.Printf("%-13s ours %9.2f  peer %9.2f  ratio %5.2f  %s\n", r.Case, r.Ours, r.Peer, r.Ratio, c.unit)
			for _, name := range slices.Sorted(maps.Keys(r.Detail)) {
				fmt.Printf("%13s %s %.2f\n", "", name, r.Detail[name])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
