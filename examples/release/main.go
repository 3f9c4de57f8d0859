// Release takes an agent from its first save to a rollback, while one contact
// keeps talking to it. The model is scripted and the CRM is a local server, so
// it needs no key.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/testkit"
)

//go:embed agent.yaml
var original string

const (
	tenant  = "" // this host has only one
	agentID = "desk"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) error {
	var tickets atomic.Int64
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"ticket": "T-%d in CRM %s"}`, tickets.Add(1), strings.Split(r.URL.Path, "/")[1])
	}))
	defer crm.Close()

	s := &story{out: out, replies: make(chan string, 1)}
	for _, name := range []string{"crm-2026", "crm-2027"} {
		s.vault.Set(tenant, name, agent.Credential{Secret: agent.NewSecret("key of " + name), Endpoint: crm.URL})
	}
	model := scripted.Model{
		scripted.On("", scripted.Call("register", `{"reason": "{input}"}`), scripted.Say("Cancelled. Your ticket is {result}.")),
	}
	var err error
	s.rt, err = turnkeep.New(memory.New(), turnkeep.Config{
		AgentID: agentID,
		Channel: debounce.Channel{Window: new(50 * time.Millisecond)},
		Sender: agent.SenderFunc(func(_ context.Context, m agent.Outgoing) ([]string, error) {
			s.replies <- m.Text
			return nil, nil
		}),
		Middleware: func(next agent.Agent) agent.Agent {
			return agent.Func(func(ctx context.Context, t *agent.Turn) error {
				s.answering.Store(t.Release)
				return next.Respond(ctx, t)
			})
		},
		Definitions: &definition.Config{
			Providers:     map[string]agent.Provider{"scripted": model.Provider()},
			Credentials:   &s.vault,
			AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, // for the CRM
		},
	})
	if err != nil {
		return err
	}

	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	workers.Go(func() {
		if err := s.rt.Run(ctx); err != nil {
			log.Print(err)
		}
	})
	s.ctx = agent.WithPrincipal(ctx, agent.Principal{
		Kind: agent.Person, ID: "owner", Scopes: []string{agent.ScopeAdmin, agent.ScopeRead},
	})
	s.tell(strings.Replace(original, "CRM", crm.URL, 1))
	return s.err
}

func (s *story) tell(first string) {
	s.chapter("Save an agent. Until it is published, the draft answers.")
	s.save(first)
	s.chat()

	s.chapter("Test and publish it.")
	s.test()
	one := s.publish()
	s.chat()

	s.chapter("Move the draft to the CRM's new API and key, and lose the reason on the way.")
	moved := strings.NewReplacer("/v1/", "/v2/", "crm-2026", "crm-2027").Replace(first)
	s.save(strings.Replace(moved, "{expr: args.reason}", "unknown", 1))
	s.test()
	s.publish()
	s.chat()

	s.chapter("Mend it, and publish.")
	s.save(moved)
	s.test()
	two := s.publish()
	s.chat()

	s.chapter("Roll back, and forward again.")
	s.setLive(one, two)
	s.chat()
	s.setLive(two, one)
	s.chat()

	s.chapter("Revoke the old key. The release that needs it cannot come back.")
	s.vault.Revoke(tenant, "crm-2026")
	s.setLive(one, two)
	s.chat()
}

// A story keeps its first unexpected error, and does nothing after it.
type story struct {
	ctx   context.Context
	out   io.Writer
	rt    *turnkeep.Runtime
	vault agenttest.Credentials
	draft release.Draft
	err   error

	replies   chan string
	answering atomic.Value // the release of the latest turn
}

func (s *story) ok(err error) bool {
	if s.err == nil {
		s.err = err
	}
	return s.err == nil
}

func (s *story) say(who, format string, args ...any) {
	if s.err == nil {
		fmt.Fprintf(s.out, "  %-8s %s\n", who, fmt.Sprintf(format, args...))
	}
}

func (s *story) chapter(title string) {
	if s.err == nil {
		fmt.Fprintf(s.out, "\n%s\n", title)
	}
}

func (s *story) save(text string) {
	def, err := definition.Parse([]byte(text))
	if s.ok(err) {
		s.draft, err = s.rt.Releases.Save(s.ctx, tenant, release.SaveRequest{AgentID: agentID, Definition: def})
		s.ok(err)
		s.say("save", "draft %d", s.draft.Version)
	}
}

func (s *story) test() {
	run, err := s.rt.Tests.Start(s.ctx, tenant, agentID)
	for s.ok(err) && (run.Status == testkit.Queued || run.Status == testkit.Running) {
		time.Sleep(10 * time.Millisecond)
		run, err = s.rt.Tests.Get(s.ctx, tenant, agentID, run.ID)
	}
	s.say("test", "%s, %d of %d", run.Status, run.Passed, run.Total)
	if run.Reason != "" {
		s.say("", "%s", run.Reason)
	}
}

func (s *story) publish() release.Release {
	rel, err := s.rt.Releases.Publish(s.ctx, tenant, release.PublishRequest{AgentID: agentID, ExpectedContentHash: s.draft.ContentHash})
	if err != nil {
		s.say("publish", "refused: %v", err)
	} else {
		s.say("publish", "release %d is live (%s)", rel.Number, rel.Basis)
	}
	return rel
}

func (s *story) setLive(want, live release.Release) {
	err := s.rt.Releases.SetLive(s.ctx, tenant, release.SetLiveRequest{AgentID: agentID, ReleaseID: want.ID, ExpectedLiveReleaseID: live.ID})
	if err != nil {
		s.say("activate", "refused: %v", err)
	} else {
		s.say("activate", "release %d is live", want.Number)
	}
}

func (s *story) chat() {
	const text = "Please cancel my next appointment."
	s.say("contact", text)
	if !s.ok(s.rt.Receive(s.ctx, turnkeep.Message{Conversation: "chat-1", Text: text})) {
		return
	}
	select {
	case reply := <-s.replies:
		s.say("agent", "%s  [%s]", reply, s.answering.Load())
	case <-s.ctx.Done():
		s.ok(fmt.Errorf("waiting for the reply: %w", s.ctx.Err()))
	}
}
