package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
)

// idle compares a store full of conversations that have had their turn with an
// empty one.
func idle(ctx context.Context, l *lab) (result, error) {
	ld, stored := burst(pick(l.options, 20_000, 5_000)), pick(l.options, 1_000_000, 30_000)
	var empty, full []float64
	for range l.runs {
		o, err := l.trial(ctx, ld, startOurs)
		if err != nil {
			return result{}, err
		}
		empty = append(empty, o.rate())
	}

	u, err := l.fresh(ctx)
	if err != nil {
		return result{}, err
	}
	log.Printf("  storing %d conversations", stored)
	if _, err := (load{conversations: stored, fragments: 1, senders: 512}).run(ctx, u.String(), startOurs); err != nil {
		return result{}, err
	}
	// Conversations pile up over months, not minutes, so vacuum has kept up.
	if err := execute(ctx, u.String(), "VACUUM ANALYZE", "CHECKPOINT"); err != nil {
		return result{}, err
	}
	runtime.GC()
	peakHeap := watchHeap()
	for run := range l.runs {
		ld.first = stored + run*ld.conversations
		o, err := ld.run(ctx, u.String(), startOurs)
		if err != nil {
			return result{}, err
		}
		log.Printf("    accepted in %.2f s, finished in %.2f s", o.accepted.Seconds(), o.finished.Seconds())
		full = append(full, o.rate())
	}
	heap := peakHeap()

	sys, err := startOurs(ctx, u.String(), ld.window, newLedger(0))
	if err != nil {
		return result{}, err
	}
	time.Sleep(time.Second) // for it to connect
	rest, before := pick(l.options, 30*time.Second, 5*time.Second), processCPU()
	time.Sleep(rest)
	used := processCPU() - before
	return result{Ours: median(full), Peer: median(empty), Ratio: higher.ratio(median(full), median(empty)), Detail: map[string]float64{
		"conversations":  float64(stored),
		"peakHeapMB":     float64(heap) / 1e6,
		"idleCPUPercent": 100 * used.Seconds() / rest.Seconds(),
	}}, sys.Close()
}

// watchHeap samples the heap, garbage included, until it is asked for the peak.
func watchHeap() (peak func() uint64) {
	answer := make(chan uint64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for most, tick := uint64(0), time.Tick(10*time.Millisecond); ; {
			select {
			case <-tick:
				metrics.Read(sample)
				most = max(most, sample[0].Value.Uint64())
			case answer <- most:
				return
			}
		}
	}()
	return func() uint64 { return <-answer }
}

// replicas spreads messages over three runtimes that share only the database,
// as a load balancer without sticky routing would.
func replicas(ctx context.Context, l *lab) (result, error) {
	var count tally
	open := func(ctx context.Context, url string) (closingStore, error) {
		s, err := postgres.Open(ctx, url)
		return countingStore{s, &count}, err
	}
	three := func(ctx context.Context, url string, window time.Duration, l *ledger) (system, error) {
		b := new(balancer)
		for range 3 {
			sys, err := startOursOn(ctx, open, url, window, l)
			if err != nil {
				return nil, errors.Join(err, b.Close())
			}
			b.replicas = append(b.replicas, sys)
		}
		return b, nil
	}
	on := func(start starter) func() (float64, error) {
		return func() (float64, error) {
			o, err := l.trial(ctx, burst(pick(l.options, 20_000, 5_000)), start)
			return o.rate(), err
		}
	}
	r, err := l.compare(higher, contender{"ours", on(three)}, contender{"one replica", on(startOurs)})
	transactions := float64(count.transactions.Load())
	r.Detail = map[string]float64{
		"transactions":    transactions,
		"conflictPercent": 100 * float64(count.conflicts.Load()) / max(1, transactions),
	}
	return r, err
}

type tally struct{ transactions, conflicts atomic.Int64 }

type countingStore struct {
	*postgres.Store
	*tally
}

func (s countingStore) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	committed, err := s.Store.Commit(ctx, txs)
	s.transactions.Add(int64(len(committed)))
	for _, ok := range committed {
		if !ok {
			s.conflicts.Add(1)
		}
	}
	return committed, err
}

type balancer struct{ replicas []system }

func (b *balancer) Receive(ctx context.Context, conversation, id, text string) error {
	return b.replicas[rand.IntN(len(b.replicas))].Receive(ctx, conversation, id, text)
}

func (b *balancer) Settle() error { return b.each(system.Settle) }
func (b *balancer) Close() error  { return b.each(system.Close) }

func (b *balancer) each(f func(system) error) (err error) {
	for _, sys := range b.replicas {
		err = errors.Join(err, f(sys))
	}
	return err
}
