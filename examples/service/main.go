// Service is a whole host to copy: a webhook in, a sender out, every feature,
// the admin API, telemetry and a graceful shutdown. README.md walks through it.
//
//	service -addr 127.0.0.1:8080 -db bot.db -token "$TOKEN"
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/anthropic"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/mcp"
	"github.com/turnkeep/turnkeep/agent/openai"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/otel"
	"github.com/turnkeep/turnkeep/store"
)

const (
	tenant = "" // this host has only one

	// drain is how long requests may go on at shutdown, as turns may by default.
	drain = 10 * time.Second
)

type options struct {
	addr, db, agentID   string
	token, webhookToken string
	sendURL, sendToken  string
}

func main() {
	var o options
	flag.StringVar(&o.addr, "addr", "127.0.0.1:8080", "listen on `HOST:PORT`")
	flag.StringVar(&o.db, "db", "", "a SQLite `FILE` or a postgres:// URL (default $TURNKEEP_DB, or turnkeep.db)")
	flag.StringVar(&o.token, "token", "", "the owner's bearer `TOKEN`; without one there is no admin API (default $TURNKEEP_TOKEN)")
	flag.StringVar(&o.agentID, "agent", "desk", "the `ID` of the saved agent that answers the webhook's messages")
	flag.StringVar(&o.sendURL, "send", "", "post replies to this `URL`, instead of printing them")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "service: it takes flags and no arguments; see -help")
		os.Exit(2)
	}
	// Secrets are no flag defaults, which -help would print.
	o.db = cmp.Or(o.db, os.Getenv("TURNKEEP_DB"), "turnkeep.db")
	o.token = cmp.Or(o.token, secret("TURNKEEP_TOKEN"))
	o.webhookToken = cmp.Or(secret("TURNKEEP_WEBHOOK_TOKEN"), o.token)
	o.sendToken = secret("TURNKEEP_SEND_TOKEN")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, o); err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}

// secret drops the newline that a value read from a file ends in.
func secret(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

func run(ctx context.Context, o options) error {
	sender, err := newSender(o.sendURL, o.sendToken)
	if err != nil {
		return err
	}
	db, err := open(ctx, o.db)
	if err != nil {
		return err
	}
	defer db.Close()
	flush, err := exportTelemetry(ctx)
	if err != nil {
		return err
	}
	defer flush() // before Close, since its last collection reads the backlog

	own := &records{db: db.own}
	rt, err := newRuntime(db.store, own, o.agentID, sender)
	if err != nil {
		return err
	}
	handler, err := routes(rt, db.store, own, o)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.addr)
	if err != nil {
		return err
	}
	slog.Info("listening", "url", "http://"+listener.Addr().String(), "agent", o.agentID, "admin", o.token != "", "webhook", o.webhookToken != "")
	return serve(ctx, rt, listener, handler)
}

func newRuntime(db store.Store, own *records, agentID string, sender agent.Sender) (*turnkeep.Runtime, error) {
	tel, err := otel.New(otel.Config{})
	if err != nil {
		return nil, err
	}

	gpt, claude := openai.Provider(), anthropic.Provider()
	definitions := definition.Config{
		Providers:   map[string]agent.Provider{"openai": gpt, "anthropic": claude, "scripted": demoModel.Provider()},
		Credentials: agent.EnvCredentials{"OPENAI_API_KEY": gpt.BaseURL, "ANTHROPIC_API_KEY": claude.BaseURL},
		MCP:         mcp.Connect,

		// For a model on this machine. Remove it before others may save drafts.
		AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")},

		Documents:     own,
		ReadOnlyTypes: map[string]action.DocumentReader{contacts: own, conversations: own, variables: own},
		Contacts:      own,
		Variables:     own,
	}

	rt, err := turnkeep.New(db, turnkeep.Config{
		AgentID:     agentID,
		Sender:      sender,
		Resolve:     own.resolve,
		Definitions: &definitions,
		Apps:        &appaction.Config{Apps: []appaction.App{demoApp}},
		Middleware:  tel.Middleware,
		OnFate:      tel.OnFate,
		// Set Notify to tell your team what needs a person. Until then it is logged.
	})
	if err != nil {
		return nil, err
	}
	own.monitors = rt.Monitors
	_, err = tel.ObserveBacklog(rt)
	return rt, err
}

func routes(rt *turnkeep.Runtime, db store.Store, own *records, o options) (http.Handler, error) {
	mux := http.NewServeMux()
	mux.Handle("POST /webhook", webhook(rt, o.webhookToken))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		if _, _, err := db.Get(ctx, nil); err != nil {
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		}
	})
	if o.token != "" {
		api, err := admin.New(rt, admin.Config{Authenticate: admin.Bearer(o.token, tenant, admin.Owner("owner")), Erase: own.erase})
		if err != nil {
			return nil, err
		}
		mux.Handle("/v1/", api)
		mux.Handle("/mcp", api.MCP())
	}
	return mux, nil
}

// serve answers requests and runs turns until ctx ends, then drains both at
// once. What is accepted meanwhile is durable, and waits for the next process.
func serve(ctx context.Context, rt *turnkeep.Runtime, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      90 * time.Second, // trying an app tool may take 30 s
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return rt.Run(ctx) })
	g.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	g.Go(func() error {
		<-ctx.Done()
		slog.Info("draining")
		ctx, cancel := context.WithTimeout(context.Background(), drain)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close() // their senders get no answer, and deliver again
		}
		return nil
	})
	return g.Wait()
}
