package monitor_test

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
)

var crowdSize = flag.Int("monitors", 20_000, "how many armed monitors the larger case of BenchmarkCrowd has")

// The defaults.
const (
	perTenant = 50
	sweep     = 5 * time.Minute
)

// BenchmarkCrowd measures hints and the sweep among few and among many armed
// monitors, each on a document of its own.
func BenchmarkCrowd(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func(testing.TB, clock.Clock) store.Store) {
		for _, size := range []int{1000, *crowdSize / perTenant * perTenant} {
			b.Run(fmt.Sprint("armed=", size), func(b *testing.B) {
				c := &crowd{size: size}
				c.clock.set(start, false)
				s := open(b, &c.clock)
				c.seed(b, s)
				c.lab = newLab(b, s)
				// What the first case arms anew is not swept during the second.
				b.Run("hint", func(b *testing.B) { c.hints(b, start.Add(sweep/2)) })
				b.Run("hint-while-sweeping", func(b *testing.B) { c.hints(b, start.Add(sweep)) })
				b.Run("sweep", c.sweeps)
			})
		}
	})
}

type crowd struct {
	*lab
	clock     dial
	size, ops int
}

func nthTenant(n int) string { return fmt.Sprintf("tenant-%07d", n) }

func nthWatch(i int) monitor.Watch {
	w := jobDone(agent.Ref{Tenant: nthTenant(i / perTenant), Conversation: strconv.Itoa(i % perTenant / 10)})
	w.ItemType, w.ItemID, w.TTL = "ct:jobs", strconv.Itoa(i%perTenant), 7*day
	return w
}

// seed arms and checks one tenant's watches, and copies its records for the
// rest, which is many times quicker. Their sweeps are spread over one period.
func (c *crowd) seed(b *testing.B, s store.Store) {
	first := stores.Memory(b, &c.clock)
	newLab(b, first).armAll(perTenant, nthWatch)
	records, err := first.Scan(b.Context(), store.Range{End: "\xff", Limit: store.MaxTxOps})
	ok(b, err)

	const tenantsPerCommit = 40
	var g errgroup.Group
	g.SetLimit(2)
	for from, tenants := 0, c.size/perTenant; from < tenants; from += tenantsPerCommit {
		g.Go(func() error {
			var txs []store.Tx
			for n := from; n < min(from+tenantsPerCommit, tenants); n++ {
				txs = append(txs, c.copyFor(n, records))
			}
			_, err := s.Commit(b.Context(), txs)
			return err
		})
	}
	ok(b, g.Wait())
}

func (c *crowd) copyFor(n int, records []store.Record) (tx store.Tx) {
	original, tenant, i := nthTenant(0), nthTenant(n), n*perTenant
	for _, r := range records {
		r.Key, r.Version = store.Key(tenant)+r.Key[len(original):], store.Absent
		r.Value = bytes.ReplaceAll(r.Value, []byte(original), []byte(tenant))
		if r.Due.Queue != "" {
			r.Due.Tenant = tenant
		}
		if r.Due.Queue == "monitor.sweep" {
			r.Due.At = r.Due.At.Add(sweep / time.Duration(c.size) * time.Duration(i)).Truncate(time.Microsecond)
			i++
		}
		tx = append(tx, store.Op{Kind: store.Put, Record: r})
	}
	return tx
}

// An operation of hints runs from a hint to the start of its turn, in real time.
func (c *crowd) hints(b *testing.B, from time.Time) {
	c.clock.set(from, true)
	defer c.run()()
	var calls time.Duration
	var waits []time.Duration
	began, reads := time.Now(), c.reads.Load()
	for b.Loop() {
		c.ops++
		w := nthWatch(c.ops * 7919 % c.size)
		c.ready.Store([2]string{w.Tenant, w.ItemID}, true)
		hinted := time.Now()
		ok(b, c.DocumentChanged(b.Context(), w.Tenant, w.ItemType, w.ItemID))
		calls += time.Since(hinted)
		<-c.woken
		waits = append(waits, time.Since(hinted))

		b.StopTimer()
		c.ready.Clear()
		w.Conversation = fmt.Sprint("again-", c.ops)
		_, err := c.Arm(b.Context(), w) // keeps the number armed
		ok(b, err)
		b.StartTimer()
	}
	slices.Sort(waits)
	swept := max(0, c.reads.Load()-reads-2*int64(b.N)) // each operation has a hinted check and a first one
	b.ReportMetric(calls.Seconds()*1e3/float64(b.N), "hint-ms")
	b.ReportMetric(waits[b.N/2].Seconds()*1e3, "p50-ms")
	b.ReportMetric(waits[b.N*99/100].Seconds()*1e3, "p99-ms")
	b.ReportMetric(float64(swept)/time.Since(began).Seconds(), "swept/s")
}

// An operation of sweeps checks about a thousand documents that have not changed.
func (c *crowd) sweeps(b *testing.B) {
	advance := func(d time.Duration) {
		c.clock.set(c.clock.Now().Add(d), false)
		_, err := c.RunDue(b.Context())
		ok(b, err)
	}
	advance(0)
	reads := c.reads.Load()
	for b.Loop() {
		advance(sweep * 1000 / time.Duration(c.size))
	}
	rate := float64(c.reads.Load()-reads) / b.Elapsed().Seconds()
	b.ReportMetric(rate, "swept/s")
	b.ReportMetric(float64(c.size)/rate, "s/sweep")
}

// A dial is a clock that is set by hand, and then stands or runs.
type dial struct {
	mu       sync.Mutex
	shows    time.Time
	runsFrom time.Time // zero while it stands
}

func (d *dial) set(t time.Time, run bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shows, d.runsFrom = t, (time.Time{}); run {
		d.runsFrom = time.Now()
	}
}

func (d *dial) Now() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.runsFrom.IsZero() {
		return d.shows
	}
	return d.shows.Add(time.Since(d.runsFrom))
}

func (d *dial) At(t time.Time, f func()) func() bool { return time.AfterFunc(t.Sub(d.Now()), f).Stop }
