// Command monitor plays a morning with the three kinds of watch, on a manual
// clock: a reminder, a transcription job and a price.
//
// The agent is the definition in agent.yaml. Its model is scripted, so it needs
// no key; the shop is a real HTTP server on the loopback interface.
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store/memory"
)

//go:embed agent.yaml
var shopAgent string

// The first three rules answer wakes, which they recognise by their notes.
var model = scripted.Model{
	scripted.On("Note: Remind", scripted.Say("Time to take the bread out!")),
	scripted.On("Note: Pass the transcript", scripted.Say("Your voice note asks for two baking trays.")),
	scripted.On("Note: Say that the price", scripted.Say("Good news: the kettle is now under 50.")),

	scripted.On("bread",
		scripted.Call("remind", `{"minutes": 40, "about": "take the bread out"}`),
		scripted.Say("I will remind you in 40 minutes.")),
	scripted.On("voice note",
		scripted.Call("transcribe", `{}`),
		scripted.Say("I am having it transcribed and will get back to you.")),
	scripted.On("kettle",
		scripted.Call("price_alert", `{"product": "kettle", "limit": 50}`),
		scripted.Say("I will keep an eye on it.")),
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	s := &stage{out: out, clock: clock.NewManual(time.Date(2030, 3, 4, 9, 0, 0, 0, time.UTC))}
	shop := httptest.NewServer(s.shop())
	defer shop.Close()

	var jobs action.MemoryDocuments
	rt, err := turnkeep.New(memory.New(memory.Options{Clock: s.clock}), turnkeep.Config{
		AgentID:    "shop",
		Sender:     s,
		Middleware: s.showWakes,
		Definitions: &definition.Config{
			Providers:     map[string]agent.Provider{"scripted": model.Provider()},
			Documents:     &jobs,
			AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")},
		},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	})
	if err != nil {
		return err
	}
	def, err := definition.Parse([]byte(strings.ReplaceAll(shopAgent, "SHOP_URL", shop.URL)))
	if err != nil {
		return err
	}
	author := agent.WithPrincipal(ctx, agent.Principal{Kind: agent.Person, ID: "author", Scopes: []string{"automation:admin"}})
	if _, err := rt.Releases.Save(author, "", release.SaveRequest{AgentID: "shop", Definition: def}); err != nil {
		return err
	}

	say := func(text string) func() error {
		return func() error {
			s.print("contact", text)
			return rt.Receive(ctx, turnkeep.Message{Conversation: "chat", Text: text})
		}
	}
	finishJob := func() error {
		s.print("host", "the transcription job is done")
		jobs.Put("", "ct:transcriptions", "doc-1", json.RawMessage(`{"status":"done","text":"Two baking trays, please."}`))
		return rt.Monitors.DocumentChanged(ctx, "", "ct:transcriptions", "doc-1")
	}
	for _, scene := range []struct {
		do   func() error
		then time.Duration
	}{
		{say("Remind me to take the bread out in 40 minutes."), time.Hour},
		{say("What does my voice note say?"), 7 * time.Minute},
		{finishJob, 53 * time.Minute},
		{say("Tell me when the kettle is under 50."), 2 * time.Hour},
	} {
		if err := scene.do(); err != nil {
			return err
		}
		if err := s.clock.Play(ctx, scene.then, rt.RunDue); err != nil {
			return err
		}
	}

	fired, _, err := rt.Monitors.List(ctx, "", monitor.Filter{State: monitor.Fired}, agent.Page{})
	s.print("host", fmt.Sprint(len(fired), " monitors fired"))
	return err
}

// A stage prints what happens, with the clock's time.
type stage struct {
	clock *clock.Manual

	mu  sync.Mutex
	out io.Writer
}

func (s *stage) print(who, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	text = strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 19))
	fmt.Fprintf(s.out, "%s  %-7s  %s\n", s.clock.Now().Format(time.TimeOnly), who, text)
}

// Send is the channel to the contact.
func (s *stage) Send(_ context.Context, m agent.Outgoing) ([]string, error) {
	s.print("agent", m.Text)
	return []string{m.Key}, nil
}

func (s *stage) showWakes(next agent.Agent) agent.Agent {
	return agent.Func(func(ctx context.Context, t *agent.Turn) error {
		for _, e := range t.Input {
			if e.Kind == agent.KindEvent {
				s.print("event", e.Text)
			}
		}
		return next.Respond(ctx, t)
	})
}

// shop is down until 11:25, and lowers its price at 11:45.
func (s *stage) shop() http.HandlerFunc {
	opens := s.clock.Now().Add(2*time.Hour + 25*time.Minute)
	return func(w http.ResponseWriter, r *http.Request) {
		open := s.clock.Now().Sub(opens)
		if open < 0 {
			s.print("shop", "GET "+r.URL.Path+": 503")
			http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
			return
		}
		body := `{"price":59}`
		if open >= 20*time.Minute {
			body = `{"price":47.5}`
		}
		s.print("shop", "GET "+r.URL.Path+": 200 "+body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body)
	}
}
