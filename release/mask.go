package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// maskPattern leaves out a mask's brackets, as YAML does with one that is not in quotes.
var maskPattern = regexp.MustCompile(`hidden:[0-9a-f]{16}`)

// mask returns what a reader sees of a header. It is a keyed hash of endpoint,
// name and value, so it finds its value again wherever its step has moved to,
// and finds nothing once it points somewhere else.
func (h *head) mask(u headerUse) string {
	value, _ := canon.JSON(u.Value) // saving has checked it
	return "[hidden:" + h.sign("header", u.Endpoint, strings.ToLower(u.Name), string(value))[:16] + "]"
}

// valueMask changes only with the header itself, which suits a comparison.
func (h *head) valueMask(u headerUse) string {
	u.Endpoint = ""
	return h.mask(u)
}

// hide returns the definition with its header values masked.
func (v version) hide(l labels, mask func(headerUse) string) (*definition.Definition, error) {
	def, err := v.decode(l)
	if err != nil {
		return nil, err
	}
	return mapHeaders(def, func(u headerUse) (json.RawMessage, error) { return json.Marshal(mask(u)) })
}

// unmask returns the content of a save with the value of each mask put back.
func (s *Service) unmask(ctx context.Context, tenant string, req SaveRequest) (*content, error) {
	d, err := update(ctx, s, engine.On{Tenant: tenant}, req.AgentID, s.draft)
	if errors.Is(err, agent.ErrNotFound) {
		return nil, fmt.Errorf("%w: the definition has hidden values of another agent; enter them again", agent.ErrInvalid)
	} else if err != nil {
		return nil, err
	}
	if req.BaseVersion != nil && *req.BaseVersion != d.Saves {
		return nil, d.stale()
	}
	known := map[string]json.RawMessage{}
	learn := func(v version) error {
		_, err := v.hide(labels{}, func(u headerUse) string {
			known[d.mask(u)] = u.Value
			return ""
		})
		return err
	}
	if err := learn(d.version); err != nil {
		return nil, err
	}
	def, err := mapHeaders(req.Definition, func(u headerUse) (json.RawMessage, error) {
		var mask string
		if json.Unmarshal(u.Value, &mask) != nil || mask != "["+maskPattern.FindString(mask)+"]" || mask == "[]" {
			return u.Value, nil
		}
		if known[mask] == nil { // perhaps the view was of a release
			err := s.eachRelease(ctx, tenant, req.AgentID, func(v version) (bool, error) {
				err := learn(v)
				return known[mask] == nil, err
			})
			if err != nil {
				return nil, err
			}
		}
		if u.Value = known[mask]; u.Value == nil || d.mask(u) != mask {
			return nil, fmt.Errorf("%w: %s: the hidden value belongs to another endpoint or header, or has been replaced; enter the value again",
				agent.ErrInvalid, u.Path)
		}
		return u.Value, nil
	})
	if err != nil {
		return nil, err
	}
	c, err := newContent(*def)
	if err != nil {
		return nil, err
	}
	if stray := maskPattern.Find(c.definition); stray != nil {
		return nil, fmt.Errorf("%w: [%s] can only be the whole value of its header, in quotes; or enter the value itself", agent.ErrInvalid, stray)
	}
	return c, nil
}

// eachRelease calls f with an agent's releases, newest first, while it wants more.
func (s *Service) eachRelease(ctx context.Context, tenant, agentID string, f func(version) (more bool, err error)) error {
	r := engine.Under(engine.Key(tenant, releaseKind, agentID), 0)
	r.Reverse = true
	return s.db.Each(ctx, r, func(records []store.Record) (bool, error) {
		for _, rel := range engine.DecodeAll[Release](ctx, s.db, records) {
			v, err := s.getRelease(ctx, tenant, agentID, rel.ID)
			if err != nil {
				return false, err
			}
			if more, err := f(v); !more || err != nil {
				return false, err
			}
		}
		return true, nil
	})
}
