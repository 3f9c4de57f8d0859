//go:build unix

package faulttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/pgtest"
	"github.com/turnkeep/turnkeep/monitor"
)

func TestMain(m *testing.M) {
	if encoded := os.Getenv(replicaEnv); encoded != "" {
		if err := serve(encoded); err != nil {
			fmt.Fprintln(os.Stderr, "replica:", err)
			os.Exit(1)
		}
		return
	}
	pgtest.Main(m)
}

func TestReplicasOnPostgres(t *testing.T) {
	cluster := pgtest.Private(t)
	restart := func(*scene, context.Context, int) error { return cluster.Restart() }
	play(t, setup{Postgres: cluster.URL}, fault{"SIGKILL", (*scene).kill}, fault{"SIGSTOP", (*scene).freeze}, fault{"database crash", restart})
}

// Processes on one machine share a clock, and one that is frozen in a commit
// holds SQLite's only write lock, so the other faults do not apply.
func TestProcessesOnSQLite(t *testing.T) {
	kill := fault{"SIGKILL", (*scene).kill}
	play(t, setup{SQLite: filepath.Join(t.TempDir(), "fault.db")}, kill, kill)
}

// A fault does harm, to the replica with a given number if to any, and then
// undoes it.
type fault struct {
	name   string
	strike func(s *scene, ctx context.Context, victim int) error
}

// A scene is one run of the test.
type scene struct {
	fleet   *fleet
	load    *load
	witness *witness
}

// play sends waves of messages, with a fault in the middle of each.
func play(t *testing.T, where setup, faults ...fault) {
	seed, messages := setting(t, "TURNKEEP_FAULT_SEED", 1), setting(t, "TURNKEEP_FAULT_MESSAGES", 150*len(faults))
	wave := max(1, min(messages/len(faults), 1000))
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	s, finish := begin(t, where, uint64(seed))

	struck := map[string]int{}
	for s.load.begun.Load() < int64(messages) {
		for _, i := range random.Perm(len(faults)) {
			victim, at := random.IntN(len(skews)), s.load.begun.Load()+int64(wave/4+random.IntN(wave/2+1))
			g, ctx := errgroup.WithContext(t.Context())
			g.Go(func() error { return s.load.wave(ctx, wave) })
			g.Go(func() error {
				if err := await(ctx, "the wave", func() error { return unless(s.load.begun.Load() >= at) }); err != nil {
					return err
				}
				return faults[i].strike(s, ctx, victim)
			})
			if err := g.Wait(); err != nil {
				t.Fatalf("%s after message %d: %v", faults[i].name, at, err)
			}
			struck[faults[i].name]++
		}
	}

	db, err := where.open(t.Context())
	must(t, err)
	defer func() { must(t, db.Close()) }()
	reader, err := newReplica(db, nil) // never run
	must(t, err)
	a := audit{T: t, scene: s, Replica: reader}
	a.awaitQuiet()
	must(t, finish())
	t.Logf("seed %d, faults %v", seed, struck)
	a.check()
}

// begin starts the replicas, all at once on an empty database. finish stops
// them and returns when the witness has seen all that they did.
func begin(t *testing.T, where setup, seed uint64) (_ *scene, finish func() error) {
	r, w, err := os.Pipe()
	must(t, err)
	f := &fleet{setup: where, events: w, log: t.Output()}
	s := &scene{
		fleet:   f,
		load:    &load{fleet: f, seed: seed, accepted: map[agent.Ref][]string{}, monitors: map[id]monitor.State{}},
		witness: newWitness(),
	}
	var following, starting errgroup.Group
	following.Go(func() error { return errors.Join(s.witness.follow(r), r.Close()) })
	end := func(how func(*process) error) error {
		err := f.each(how)
		_ = w.Close() // perhaps for the second time
		return errors.Join(err, following.Wait())
	}
	t.Cleanup(func() { must(t, end((*process).kill)) })
	for i := range skews {
		starting.Go(func() error { return f.start(i) })
	}
	must(t, starting.Wait())
	return s, func() error { return end((*process).stop) }
}

// kill replaces a replica, in the middle of at least one turn.
func (s *scene) kill(ctx context.Context, victim int) error {
	p := s.fleet.replicas[victim].Load()
	if _, err := s.stall(ctx, p); err != nil {
		return err
	}
	if err := p.kill(); err != nil {
		return err
	}
	return s.fleet.start(victim)
}

// freeze stops a replica in the middle of a turn until another has taken that
// turn over, and then lets it try to go on.
func (s *scene) freeze(ctx context.Context, victim int) error {
	p := s.fleet.replicas[victim].Load()
	r, err := s.stall(ctx, p)
	if err != nil {
		return err
	}
	if err := p.freeze(true); err != nil {
		return err
	}
	if err := await(ctx, "a takeover", s.seen(func() bool { return r.superseded })); err != nil {
		return err
	}
	if err := errors.Join(p.freeze(false), p.tell("Release")); err != nil {
		return err
	}
	if err := await(ctx, "the fenced turn to end", s.seen(func() bool { return r.returned })); err != nil {
		return err
	}
	if !s.witness.sees(func() bool { return r.refused }) {
		return fmt.Errorf("turn %v was not refused its send after it lost its lease", r.turn)
	}
	return nil
}

// stall returns a run of p's that waits between its sends. It sends further
// messages for as long as the other replicas get all the turns.
func (s *scene) stall(ctx context.Context, p *process) (r *run, err error) {
	var before int
	s.witness.sees(func() bool { before = len(s.witness.stalls); return true })
	if err := p.tell("Stall"); err != nil {
		return nil, err
	}
	found := s.seen(func() bool {
		if stalls := s.witness.stalls; len(stalls) > before {
			r = stalls[before]
		}
		return r != nil
	})
	err = await(ctx, "a turn to stall", func() error {
		if found() == nil {
			return nil
		}
		return cmp.Or(s.load.next(ctx), errNotYet)
	})
	return r, err
}

func (s *scene) seen(f func() bool) func() error {
	return func() error { return unless(s.witness.sees(f)) }
}

var errNotYet = errors.New("it has not happened")

func unless(done bool) error {
	if done {
		return nil
	}
	return errNotYet
}

func setting(t *testing.T, name string, fallback int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	if err != nil || n <= 0 {
		t.Fatalf("%s is %q, want a positive number", name, os.Getenv(name))
	}
	return n
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
