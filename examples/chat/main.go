// Chat is a durable conversation in the terminal. Each line of standard input
// is a message from the contact, and only replies go to standard output.
//
//	/human TEXT   write as a member of the team, which pauses the agent
//	/resume       end the pause
//
// At the end of input it answers what is pending and exits. Kill it at any
// point and start it again: nothing is lost and nothing is answered twice.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

var chat = agent.Ref{Conversation: "terminal"}

func main() {
	file := flag.String("db", "chat.db", "the SQLite `file` that holds the conversation")
	window := flag.Duration("window", 3*time.Second, "the silence after which the agent answers")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *file, *window); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "chat:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, file string, window time.Duration) error {
	db, err := sqlite.Open(ctx, file)
	if err != nil {
		return err
	}
	defer db.Close()
	d, err := debounce.New(db, debounce.Config{
		Agent:   agent.Func(demo),
		Sender:  agent.SenderFunc(printReply),
		Channel: debounce.Channel{Window: &window},
		Notify:  printNotice,
	})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- errors.Join(read(ctx, d, os.Stdin), awaitAnswers(ctx, d))
	}()
	if err := d.Run(ctx); err != nil {
		return err
	}
	select {
	case err := <-ended:
		return err
	default: // interrupted while reading
		return nil
	}
}

// demo is a scripted agent: it quotes what it answers.
func demo(ctx context.Context, t *agent.Turn) error {
	return t.Reply(ctx, `You said: "`+strings.ReplaceAll(t.Text(), "\n", " / ")+`"`)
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
func read(ctx context.Context, d *debounce.Debouncer, in io.Reader) error {
	lines := bufio.NewReader(in)
	var refused error
	for n := 1; ; n++ {
		line, err := lines.ReadString('\n')
		if err := take(ctx, d, strings.TrimSpace(strings.TrimPrefix(line, "\uFEFF"))); err != nil {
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

func take(ctx context.Context, d *debounce.Debouncer, line string) error {
	m := agent.Message{Conversation: chat.Conversation, Text: line}
	switch command, text, _ := strings.Cut(line, " "); command {
	case "":
		return nil
	case "/resume":
		return d.Resume(ctx, chat, debounce.ResumeOptions{})
	case "/human":
		m.Author, m.Text = agent.FromHuman, text
	}
	return d.Receive(ctx, m)
}

// awaitAnswers returns when no turn is running or due.
func awaitAnswers(ctx context.Context, d *debounce.Debouncer) error {
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for ; ; <-tick.C {
		s, err := d.State(ctx, chat)
		if errors.Is(err, agent.ErrNotFound) {
			return nil
		}
		if err != nil || s.Due.IsZero() {
			return err
		}
	}
}
