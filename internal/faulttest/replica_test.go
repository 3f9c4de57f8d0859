//go:build unix

package faulttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/rpc"
	"os"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

const (
	replicaEnv = "TURNKEEP_FAULT_REPLICA" // holds a setup, and makes the test binary a replica
	lease      = 2 * time.Second
)

// parts are the keys of the messages that every turn sends.
var parts = [...]string{"first", "second"}

// A setup says which store to open.
type setup struct {
	SQLite, Postgres string
	Skew             time.Duration // of the local clock from the server's
}

type closableStore interface {
	store.Store
	io.Closer
}

func (s setup) open(ctx context.Context) (closableStore, error) {
	if s.SQLite != "" {
		return sqlite.Open(ctx, s.SQLite)
	}
	db, err := postgres.Open(ctx, s.Postgres)
	return skewedStore{db, skewedClock(s.Skew)}, err
}

// A skewedStore keeps the server's time but gives its workers a wrong clock.
type skewedStore struct {
	*postgres.Store
	clock skewedClock
}

func (s skewedStore) Clock() clock.Clock { return s.clock }

type skewedClock time.Duration

func (c skewedClock) Now() time.Time { return time.Now().Add(time.Duration(c)) }

func (c skewedClock) At(t time.Time, f func()) func() bool {
	return clock.Real{}.At(t.Add(-time.Duration(c)), f)
}

// A Replica is the host service. It takes calls on standard input, and reports
// what its agent and its sender do as events.
type Replica struct {
	debouncer *debounce.Debouncer
	monitors  *monitor.Service
	events    io.Writer
	runs      atomic.Int64
	stall     atomic.Pointer[chan struct{}] // for the next turn to wait on
	release   atomic.Pointer[chan struct{}]
}

func newReplica(s store.Store, events io.Writer) (r *Replica, err error) {
	r = &Replica{events: events}
	db := engine.Open(s, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})))
	r.debouncer, err = debounce.New(db, debounce.Config{
		Agent:   agent.Func(r.respond),
		Sender:  agent.SenderFunc(r.send),
		Channel: debounce.Channel{Window: new(30 * time.Millisecond)},
		Limits:  debounce.Limits{Lease: lease, Attempts: 100}, // however unlucky, no turn may fail
		Logger:  db.Log(),
	})
	if err != nil {
		return nil, err
	}
	r.monitors, err = monitor.New(db, monitor.Config{
		Documents: readyDocuments{},
		Limits:    monitor.Limits{PerTenant: math.MaxInt16},
		Lease:     lease,
	})
	return r, err
}

// serve is the main function of a replica. It ends with its standard input,
// and so does not outlive the test.
func serve(encoded string) error {
	var s setup
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	db, err := s.open(ctx)
	if err != nil {
		return err
	}
	r, err := newReplica(db, os.NewFile(3, "events"))
	if err != nil {
		return err
	}
	if err := rpc.Register(r); err != nil {
		return err
	}
	go func() {
		defer stop()
		rpc.ServeConn(duplex{os.Stdin, os.Stdout})
	}()
	return errors.Join(r.debouncer.Run(ctx), db.Close())
}

type duplex struct {
	io.Reader
	io.WriteCloser
}

// callTimeout is a webhook's patience.
const callTimeout = 5 * time.Second

func (r *Replica) Receive(m agent.Message, _ *struct{}) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	return r.debouncer.Receive(ctx, m)
}

func (r *Replica) Arm(w monitor.Watch, receipt *monitor.Receipt) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	*receipt, err = r.monitors.Arm(ctx, w)
	return err
}

// Cancel answers with the state in which the monitor ended.
func (r *Replica) Cancel(m monitor.Monitor, state *monitor.State) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	m, err := r.monitors.Cancel(ctx, m.Tenant, m.ID)
	if *state = m.State; errors.Is(err, agent.ErrConflict) {
		return nil
	}
	return err
}

// Stall makes the next turn wait between its two sends until Release, so that
// a fault is sure to find one in the middle.
func (r *Replica) Stall(struct{}, *struct{}) error {
	gate := make(chan struct{})
	r.release.Store(&gate)
	r.stall.Store(&gate)
	return nil
}

func (r *Replica) Release(struct{}, *struct{}) error {
	close(*r.release.Load())
	return nil
}

// Ping answers once the replica is up.
func (r *Replica) Ping(struct{}, *struct{}) error { return nil }

// respond is a careless agent: it ignores cancellation, and words its replies
// anew in each attempt.
func (r *Replica) respond(ctx context.Context, t *agent.Turn) error {
	ctx = context.WithoutCancel(ctx)
	run := fmt.Sprintf("%d.%d", os.Getpid(), r.runs.Add(1))
	r.report(event{Kind: started, Run: run, Ref: t.Ref, Turn: t.ID, At: t.Now})
	defer r.report(event{Kind: returned, Run: run})
	for _, f := range t.Fragments {
		r.report(event{Kind: saw, Run: run, Subject: f.ID, At: time.Now()})
	}
	for i, part := range parts {
		if i > 0 && len(t.Earlier) == 0 { // else the second send may be a replay, which needs no lease
			if gate := r.stall.Swap(nil); gate != nil {
				r.report(event{Kind: stalled, Run: run})
				<-*gate
			}
		}
		r.report(event{Kind: asked, Run: run, Subject: part})
		m := agent.Message{Text: "Reply from run " + run, Metadata: map[string]string{"run": run, "part": part}}
		if _, err := t.Send(ctx, m, agent.Key(part)); err != nil && !errors.Is(err, agent.ErrUnknown) {
			r.report(event{Kind: refused, Run: run})
			return err
		}
	}
	return nil
}

// send is a provider with some latency each way and no deduplication.
func (r *Replica) send(_ context.Context, m agent.Outgoing) ([]string, error) {
	time.Sleep(rand.N(5 * time.Millisecond))
	r.report(event{Kind: sent, Run: m.Metadata["run"], Subject: m.Metadata["part"]})
	time.Sleep(rand.N(5 * time.Millisecond))
	return []string{"provider-" + m.Key}, nil
}

func (r *Replica) report(e event) {
	if err := json.NewEncoder(r.events).Encode(e); err != nil {
		os.Exit(1) // the test is gone
	}
}

type readyDocuments struct{}

func (readyDocuments) Get(context.Context, string, string, string) (json.RawMessage, error) {
	return json.RawMessage(`{"ready": true}`), nil
}
