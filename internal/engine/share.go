package engine

import (
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

const maxServed = 64

// A share divides a queue's slots among tenants, in two ways. A named tenant
// never holds more than three quarters of them, so slow jobs cannot shut others
// out. And while there is a backlog, tenants that filled a claim sit out the
// next ones, so a long queue cannot either.
type share struct {
	slots, used int
	held        map[string]int
	served      []string // in this round

	// Skipping a tenant makes the store read past its backlog. When that finds
	// little, it is put off, to keep it to a twentieth of the time.
	skipAfter time.Time
}

// A plan is the next claim. A limit of 0 means none.
type plan struct {
	limit    int
	skip     []string
	rotating bool // skip includes the served tenants
	blocked  bool // by a full queue or tenant
	patience time.Duration
}

func (s *share) plan(now time.Time) plan {
	most := max(1, s.slots*3/4)
	p := plan{limit: min(s.slots-s.used, most), patience: pollInterval}
	for tenant, n := range s.held {
		if tenant == "" {
			continue // a host without tenants has nobody to leave room for
		}
		if n >= most {
			p.skip = append(p.skip, tenant)
		} else {
			p.limit = min(p.limit, most-n)
		}
	}
	p.blocked = p.limit == 0 || len(p.skip) > 0
	if !now.Before(s.skipAfter) {
		p.skip, p.rotating = append(p.skip, s.served...), len(s.served) > 0
	} else if len(p.skip) > 0 {
		p.limit, p.patience = 0, s.skipAfter.Sub(now)
	}
	return p
}

// claimed accounts for a claim and reports whether another should follow.
func (s *share) claimed(p plan, records []store.Record, took time.Duration) (more bool) {
	if s.held == nil && len(records) > 0 {
		s.held = map[string]int{}
	}
	s.used += len(records)
	taken := map[string]int{}
	for _, r := range records {
		s.held[r.Due.Tenant]++
		taken[r.Due.Tenant]++
	}
	if len(records) < p.limit {
		if len(p.skip) > 0 {
			s.served, s.skipAfter = nil, time.Now().Add(min(20*took, pollInterval))
		}
		return p.rotating
	}
	for tenant, n := range taken {
		// A small claim says little, unless the tenant holds more besides.
		if n*8 >= len(records) && s.held[tenant]*maxServed >= s.slots && !slices.Contains(s.served, tenant) {
			s.served = append(s.served, tenant)
		}
	}
	s.served = s.served[max(0, len(s.served)-maxServed):]
	return true
}

func (s *share) done(tenant string) {
	s.used--
	if s.held[tenant]--; s.held[tenant] == 0 {
		delete(s.held, tenant)
	}
}
