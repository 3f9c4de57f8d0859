// Replay runs a chat log through the real debouncer on a manual clock and shows
// what each reply window would have saved and cost, so that a team can choose one.
//
//	replay [-window 10s] [-pause 30m] [-json] [FILE]
//
// FILE is JSON Lines, one message each:
//
//	{"at": "2027-03-01T09:00:00Z", "conversation": "a", "id": "1", "from": "contact", "text": "hi"}
//
// "from" is "contact" or "human". Without FILE it replays a small made-up sample.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/debounce"
)

//go:embed sample.jsonl
var sample []byte

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	const s = time.Second
	windows := []time.Duration{3 * s, 10 * s, 30 * s, 60 * s}
	flags := flag.NewFlagSet("replay", flag.ExitOnError)
	flags.Func("window", "replay only this `duration`", func(text string) error {
		window, err := time.ParseDuration(text)
		windows = []time.Duration{window}
		return err
	})
	pause := flags.Duration("pause", 0, "the pause after a human's last message; by default each adds an hour")
	asJSON := flags.Bool("json", false, "print one line per turn instead of the table; needs -window")
	if err := flags.Parse(args); err != nil {
		return err
	}
	rest := flags.Args()
	if err := flags.Parse(rest[min(1, len(rest)):]); err != nil { // flags may follow the file
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected %q: give one file", flags.Arg(0))
	}
	if *asJSON && len(windows) > 1 {
		return errors.New("-json needs -window")
	}

	data := sample
	if len(rest) > 0 {
		var err error
		if data, err = os.ReadFile(rest[0]); err != nil {
			return err
		}
	}
	log, err := parse(data)
	if err != nil {
		return err
	}
	results := make([][]turn, len(windows))
	var replays errgroup.Group
	for i, window := range windows {
		replays.Go(func() (err error) {
			results[i], err = replay(ctx, log, debounce.Channel{Window: &window, Pause: *pause})
			return err
		})
	}
	if err := replays.Wait(); err != nil {
		return err
	}
	if *asJSON {
		return printTurns(stdout, results[0])
	}
	return printTable(stdout, windows, results)
}

func printTurns(w io.Writer, turns []turn) error {
	out := bufio.NewWriter(w)
	enc := json.NewEncoder(out)
	enc.SetEscapeHTML(false)
	for _, t := range turns {
		if err := enc.Encode(t); err != nil {
			return err
		}
	}
	return out.Flush()
}

func printTable(w io.Writer, windows []time.Duration, results [][]turn) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "window\tmessages answered\tturns\tturns saved\tmean delay\tp95 delay\tlongest delay\t")
	for i, turns := range results {
		var waits []time.Duration
		var sum time.Duration
		for _, t := range turns {
			waits = append(waits, t.waits...)
		}
		for _, wait := range waits {
			sum += wait
		}
		n := len(waits)
		if n == 0 {
			fmt.Fprintf(table, "%gs\t0\t0\t-\t-\t-\t-\t\n", windows[i].Seconds())
			continue
		}
		slices.Sort(waits)
		saved := n - len(turns)
		fmt.Fprintf(table, "%gs\t%d\t%d\t%d (%.1f%%)\t%.1fs\t%.1fs\t%.1fs\t\n", windows[i].Seconds(), n, len(turns),
			saved, 100*float64(saved)/float64(n), sum.Seconds()/float64(n), waits[(n*95+99)/100-1].Seconds(), waits[n-1].Seconds())
	}
	fmt.Fprintln(table, "\nSaved is against one turn per message. A delay runs from a message to the start of its turn.")
	return table.Flush()
}
