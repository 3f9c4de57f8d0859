package storetest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

var claimRules = []rule{
	{"ClaimTakesWhatIsDue", "Claim takes the records of its queue whose Due.At is not after the store's time", func(t *trial) {
		other := dueIn(-time.Hour, "other", "")
		other.Due.Queue = queue + "2"
		r := t.create(dueIn(-time.Hour, "past", ""), dueIn(0, "present", ""), dueIn(time.Microsecond, "future", ""), other, record("idle", ""))
		t.keys("Claim", t.claim(store.Claim{}).Records, "past", "present")
		t.same("the records left behind", t.get("future", "other", "idle"), r[2:]...)
		t.clock.Advance(time.Microsecond)
		t.keys("Claim a microsecond later", t.claim(store.Claim{}).Records, "future")
		t.keys("Claim of the other queue", t.claim(store.Claim{Queue: other.Due.Queue}).Records, "other")
	}},
	{"ClaimEarliestFirst", "Claim takes at most Limit records, the earliest first", func(t *trial) {
		t.create(dueIn(-1*time.Second, "a", "x"), dueIn(-5*time.Second, "b", "z"), dueIn(-2*time.Second, "c", "z"),
			dueIn(-4*time.Second, "d", "y"), dueIn(-3*time.Second, "e", "x"))
		for _, want := range [][]store.Key{{"b", "d"}, {"c", "e"}, {"a"}, nil} {
			t.keys("Claim of 2", t.claim(store.Claim{Limit: 2}).Records, want...)
		}
	}},
	{"Count", "a Counter counts what a claim could take, up to the limit, and says how long the earliest has been due", func(t *trial) {
		counter, ok := t.store.(store.Counter)
		if !ok {
			return
		}
		count := func(limit int, want store.Backlog) {
			if got, err := counter.Count(t.ctx, queue, limit); err != nil || got != want {
				t.failf("Count up to %d is %+v, %v; want %+v", limit, got, err, want)
			}
		}
		count(9, store.Backlog{})
		other := dueIn(-time.Hour, "other", "")
		other.Due.Queue = queue + "2"
		t.create(dueIn(0, "a", "x"), dueIn(-time.Minute, "b", "y"), dueIn(-time.Second, "c", ""), dueIn(time.Microsecond, "future", ""), other)
		count(9, store.Backlog{Due: 3, Age: time.Minute})
		count(1, store.Backlog{Due: 1, Age: time.Minute})
		t.claim(store.Claim{Limit: 1})
		count(9, store.Backlog{Due: 2, Age: time.Second})
	}},
	{"ClaimLeases", "Claim gives a record a new Version, sets Lease to it, moves Due.At by the lease and keeps the rest", func(t *trial) {
		before := t.create(dueIn(-time.Hour, "a\x00\xff", "t\x00é"))[0]
		got := t.claim(store.Claim{Lease: 1500 * time.Microsecond}).Records
		t.keys("Claim", got, before.Key)
		want := before
		want.Version, want.Lease, want.Due.At = got[0].Version, got[0].Version, start.Add(1500*time.Microsecond)
		t.same("the claimed record", got, want)
		t.same("the stored record", t.get(before.Key), want)
		t.refuse("a Put with the version from before the claim", put(before))
		t.apply(put(got[0]))
	}},
	{"LeaseExcludes", "no other claim returns a record until its lease ends; then one does, with a new token", func(t *trial) {
		t.create(dueIn(0, "a", ""))
		first := t.claim(store.Claim{}).Records
		t.keys("the first Claim", first, "a")
		t.clock.Advance(lease - time.Microsecond)
		t.keys("Claim during the lease", t.claim(store.Claim{}).Records)
		t.clock.Advance(time.Microsecond)
		second := t.claim(store.Claim{}).Records
		t.keys("Claim at the end of the lease", second, "a")
		if second[0].Lease == first[0].Lease {
			t.failf("two claims gave the token %d", first[0].Lease)
		}
		t.refuse("a Put by the former holder", put(first[0]))
	}},
	{"PutRequeues", "Put alone decides a record's queue, time and lease, even while it is leased", func(t *trial) {
		t.create(dueIn(0, "extended", ""), dueIn(0, "finished", ""), dueIn(0, "moved", ""), dueIn(0, "sooner", ""))
		r := t.claim(store.Claim{}).Records
		t.keys("the first Claim", r, "extended", "finished", "moved", "sooner")
		r[0].Due.At = start.Add(3 * lease)
		r[1].Due, r[1].Lease = store.Due{}, 0
		r[2].Due.Queue = "elsewhere"
		r[3].Due.At = start
		t.apply(puts(r)...)
		t.holds(r...)
		t.keys("Claim at once", t.claim(store.Claim{Lease: time.Hour}).Records, "sooner")
		t.clock.Advance(2 * lease)
		t.keys("Claim after the first leases", t.claim(store.Claim{}).Records)
		t.keys("Claim of the other queue", t.claim(store.Claim{Queue: "elsewhere"}).Records, "moved")
		t.clock.Advance(lease)
		t.keys("Claim after the extension", t.claim(store.Claim{}).Records, "extended")
	}},
	{"ClaimSkipsTenants", "the records of skipped tenants stay where they are and do not count towards Limit", func(t *trial) {
		skip := []string{"", "a\x00b", `q"',{}\`}
		backlog := numbered("backlog", 300)
		for i := range backlog {
			backlog[i].Due = store.Due{Queue: queue, Tenant: skip[i%len(skip)], At: start.Add(-time.Hour)}
		}
		backlog = t.create(backlog...)
		t.create(dueIn(0, "1", "a"), dueIn(0, "2", "a\x00c"), dueIn(0, "3", "A\x00B"), dueIn(0, "4", "\x00"))
		t.keys("Claim", t.claim(store.Claim{Skip: skip, Limit: 4}).Records, "1", "2", "3", "4")
		t.same("the skipped records", t.get(keysOf(backlog)...), backlog...)
		t.keys("Claim without Skip", t.claim(store.Claim{Limit: len(backlog)}).Records, keysOf(backlog)...)
	}},
	{"ClaimNamesNext", "Next is the queue's earliest Due.At after Now once the claim is done, of any tenant, or zero", func(t *trial) {
		other := dueIn(time.Millisecond, "other", "")
		other.Due.Queue = queue + "2"
		t.create(other)
		t.instant("Next of an empty queue", t.claim(store.Claim{}).Next, time.Time{})

		r := t.create(dueIn(time.Hour, "late", ""), dueIn(time.Second, "soon", "skipped"))
		t.instant("Next with nothing due", t.claim(store.Claim{Skip: []string{"skipped"}}).Next, r[1].Due.At)
		t.apply(remove(r[1]))
		t.instant("Next after a Delete", t.claim(store.Claim{}).Next, r[0].Due.At)

		t.create(dueIn(0, "a", ""))
		t.instant("Next after leasing a record", t.claim(store.Claim{}).Next, start.Add(lease))

		// Passing over a due record allows an earlier answer, but not one that makes a worker spin.
		t.create(dueIn(0, "b", "skipped"), dueIn(0, "c", ""), dueIn(0, "d", ""))
		for _, limit := range []int{1, 100, 100} {
			next := t.claim(store.Claim{Skip: []string{"skipped"}, Limit: limit}).Next
			if !next.After(start) || next.After(start.Add(lease)) {
				t.failf("Next with due records left is %v, want after %v and by %v", next, start, start.Add(lease))
			}
		}
	}},
	{"Listen", "Listen, if the store has it, hinders no call and runs until its context is done", func(t *trial) {
		n, ok := t.store.(store.Notifier)
		if !ok {
			return
		}
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		var returned atomic.Bool
		done := make(chan error, 1)
		go func() {
			err := n.Listen(ctx, func(string) {})
			returned.Store(true)
			done <- err
		}()
		for _, r := range numbered("k", 10) {
			t.create(dueIn(0, r.Key, ""))
			t.keys("Claim", t.claim(store.Claim{}).Records, r.Key)
		}
		if returned.Load() {
			t.failf("Listen returned early, with error %v", <-done)
		}
		cancel()
		select {
		case err := <-done:
			if err != nil && !errors.Is(err, context.Canceled) {
				t.failf("Listen: %v", err)
			}
		case <-time.After(time.Minute):
			t.failf("Listen still runs a minute after its context was cancelled")
		}
	}},
}
