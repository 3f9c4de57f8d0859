// Chat is a durable conversation in the terminal. Each line of standard input
// is a message from the contact, and only replies go to standard output.
//
//	/human TEXT   write as a member of the team, which pauses the agent
//	/resume       end the pause
//
// The agent is the definition in the file that -agent names, with credentials
// from the environment. Without one it is a scripted demo, which quotes what it
// answers and knows "remind me in 5 seconds".
//
// At the end of input it answers what is pending and exits; a reminder that is
// not due yet waits for the next run. Kill it at any point and start it again:
// nothing is lost and nothing is answered twice.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/examples/internal/exampleenv"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

const pollEvery = 20 * time.Millisecond

var chat = agent.Ref{Conversation: "terminal"}

func main() {
	file := flag.String("db", "chat.db", "the SQLite `file` that holds the conversation")
	window := flag.Duration("window", 3*time.Second, "the silence after which the agent answers")
	agentFile := flag.String("agent", "", "the JSON or YAML `file` that defines the agent (default a scripted demo)")
	if flag.Parse(); flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "chat: unexpected %q: messages come from standard input\n", flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *file, *agentFile, *window); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "chat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, file, agentFile string, window time.Duration) error {
	text, err := source(agentFile)
	if err != nil {
		return err
	}
	def, err := definition.Parse(text)
	if err != nil {
		return fmt.Errorf("%s: %w", agentFile, err)
	}
	offered := exampleenv.Config(def.Model)
	offered.Providers["scripted"] = scripted

	db, err := sqlite.Open(ctx, file)
	if err != nil {
		return err
	}
	defer db.Close()
	rt, err := turnkeep.New(db, turnkeep.Config{
		Definitions: &offered,
		AgentID:     agentID,
		Sender:      agent.SenderFunc(printReply),
		Channel:     debounce.Channel{Window: &window},
		Notify:      printNotice,
	})
	if err != nil {
		return err
	}
	if err := install(ctx, rt.Releases, def, text); err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(agentFile, "the demo"), err)
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- errors.Join(read(ctx, rt, os.Stdin), awaitAnswers(ctx, rt))
	}()
	if err := rt.Run(ctx); err != nil {
		return err
	}
	select {
	case err := <-ended:
		return err
	default: // interrupted while reading
		return nil
	}
}

func printReply(_ context.Context, m agent.Outgoing) ([]string, error) {
	_, err := fmt.Println(m.Text)
	return nil, err
}

func printNotice(_ context.Context, n agent.Notice) error {
	_, err := fmt.Fprintf(os.Stderr, "[%s: %s]\n", n.Kind, n.Reason)
	return err
}

// read takes in each line. One that is refused is reported and stops no other.
func read(ctx context.Context, rt *turnkeep.Runtime, in io.Reader) error {
	lines := bufio.NewReader(in)
	var refused error
	for n := 1; ; n++ {
		line, err := lines.ReadString('\n')
		if err := take(ctx, rt, strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))); err != nil {
			fmt.Fprintf(os.Stderr, "chat: line %d: %v\n", n, err)
			refused = errors.New("not every line was taken in")
		}
		if errors.Is(err, io.EOF) {
			return refused
		} else if err != nil {
			return err
		}
	}
}

func take(ctx context.Context, rt *turnkeep.Runtime, line string) error {
	m := agent.Message{Conversation: chat.Conversation, Text: line}
	if line == "" {
		return nil
	}
	switch command := strings.Fields(line)[0]; command {
	case "/resume":
		return rt.Resume(ctx, chat, debounce.ResumeOptions{})
	case "/human":
		m.Author, m.Text = agent.FromHuman, strings.TrimSpace(line[len(command):])
	}
	for {
		// A pipe can write faster than the agent answers.
		if err := rt.Receive(ctx, m); !errors.Is(err, agent.ErrLimit) {
			return err
		}
		time.Sleep(pollEvery)
	}
}

// awaitAnswers returns when no reminder is due and no turn is running or due.
func awaitAnswers(ctx context.Context, rt *turnkeep.Runtime) error {
	due := func(m monitor.Monitor) bool { return m.Type == monitor.TimeWatch && time.Until(m.FireAt) <= 0 }
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for ; ; <-tick.C {
		// In this order, since a reminder that has fired is a turn that is due.
		armed, _, err := rt.Monitors.List(ctx, "", monitor.Filter{Conversation: chat.Conversation, State: monitor.Armed}, agent.Page{})
		if err != nil {
			return err
		}
		s, err := rt.State(ctx, chat)
		if errors.Is(err, agent.ErrNotFound) {
			return nil
		}
		if err != nil || s.Due.IsZero() && !slices.ContainsFunc(armed, due) {
			return err
		}
	}
}
