// Agenttest runs an agent's tests against its real provider, with credentials
// from the environment. Everything but the model is sandboxed.
//
//	agenttest -agent FILE [-tests FILE] [-junit FILE] [-html FILE]
//
// Without -agent it runs a sample on a scripted model. It exits with 0 if all
// tests passed, 1 if one failed, 2 on invalid input, and 3 if they could not
// run. go run turns 2 and 3 into 1, so build it for CI.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

// The exit codes.
const (
	passed = iota
	failed
	invalid
	couldNotRun
)

type options struct {
	agent, tests, junit, html, record, replay string
	only                                      []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code, err := run(ctx, os.Args[1:], os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "agenttest:", err)
	}
	os.Exit(code)
}

func run(ctx context.Context, args []string, out io.Writer) (code int, _ error) {
	o, err := parse(args)
	if err != nil {
		return invalid, err
	}
	cfg := testkit.Config{Progress: func(t testkit.TestResult) { fmt.Fprint(out, report.Brief(t)) }}
	if o.record != "" {
		cfg.Record = new(testkit.Recording)
	}
	if o.replay != "" {
		if cfg.Replay, err = testkit.LoadRecording(o.replay); err != nil {
			return invalid, err
		}
	}
	runner, title, err := load(o.agent, o.tests, cfg)
	if err != nil {
		return invalid, err
	}

	fmt.Fprintf(out, "Testing %s\n\n", title)
	result, err := runner.Run(ctx, o.only...)
	if err != nil && ctx.Err() != nil {
		return couldNotRun, err
	} else if err != nil {
		return invalid, err
	}
	fmt.Fprint(out, report.Summary(result))

	err = errors.Join(write(o.junit, report.JUnit, title, result), write(o.html, report.HTML, title, result))
	if cfg.Record != nil {
		err = errors.Join(err, cfg.Record.Save(o.record))
	}
	switch {
	case result.Status == testkit.Failed:
		return failed, err
	case result.Status != testkit.Passed:
		return couldNotRun, err
	case err != nil:
		return invalid, err
	}
	return passed, nil
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("agenttest", flag.ExitOnError) // with 2
	flags.StringVar(&o.agent, "agent", "", "the JSON or YAML `file` that defines the agent (default a scripted sample)")
	flags.StringVar(&o.tests, "tests", "", "the JSON or YAML `file` of tests (default the agent's own)")
	flags.StringVar(&o.junit, "junit", "", "write a JUnit XML report to `file`")
	flags.StringVar(&o.html, "html", "", "write an HTML report to `file`")
	flags.StringVar(&o.record, "record", "", "save the model's answers in `file`")
	flags.StringVar(&o.replay, "replay", "", "take the model's answers from `file`, which needs no key")
	flags.Func("only", "run only the test of this `name`; may be repeated", func(name string) error {
		o.only = append(o.only, name)
		return nil
	})
	switch err = flags.Parse(args); {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q; name files with -agent and -tests", flags.Arg(0))
	case o.agent == "" && o.tests != "":
		return o, errors.New("-tests needs -agent")
	case o.record != "" && o.only != nil:
		return o, errors.New("-record with -only would leave the other tests out of the recording")
	}
	// An empty variable in a CI script must not make the sample pass in the agent's place.
	flags.Visit(func(f *flag.Flag) {
		if f.Name != "only" && f.Value.String() == "" {
			err = fmt.Errorf("-%s is empty, want a file", f.Name)
		}
	})
	// Now, and not once the tokens are spent.
	for _, file := range []string{o.junit, o.html, o.record} {
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(file), 0o755))
	}
	return o, err
}

func write(file string, render func(io.Writer, string, *testkit.Result) error, title string, r *testkit.Result) error {
	if file == "" {
		return nil
	}
	var b bytes.Buffer
	if err := render(&b, title, r); err != nil {
		return err
	}
	return os.WriteFile(file, b.Bytes(), 0o644)
}
