package release

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// Status relates an agent's draft to what contacts get.
type Status struct {
	LiveReleaseID string `json:"liveReleaseId"` // empty until a release is activated
	Serving       string `json:"serving"`       // the next turn's [agent.Turn.Release]
	Releases      int64  `json:"releases"`      // how many there are

	DraftVersion int64  `json:"draftVersion"`
	ContentHash  string `json:"contentHash"` // of the draft

	DraftDiffers  bool `json:"draftDiffers"`  // from what serves, in any way
	HeadersDiffer bool `json:"headersDiffer"` // a header value was changed, added or removed
}

// Status returns an agent's status.
func (s *Service) Status(ctx context.Context, tenant, agentID string) (Status, error) {
	d, sides, err := s.pair(ctx, tenant, agentID, func(tx *engine.Tx, d draft) (sides [2]version, err error) {
		sides = [2]version{d.version, d.version}
		if d.Serving != d.Draft {
			sides[0], err = d.load(tx, d.Serving)
		}
		return sides, err
	})
	if err != nil {
		return Status{}, err
	}
	return Status{
		LiveReleaseID: d.Live, Serving: d.Serving, Releases: d.Releases, DraftVersion: d.Saves, ContentHash: d.hash,
		DraftDiffers:  !reflect.DeepEqual(sides[0].fields, sides[1].fields),
		HeadersDiffer: sides[0].headers.differ(sides[1].headers),
	}, nil
}

// TheDraft stands for the draft in [Service.Compare].
const TheDraft = "draft"

// A Change is one field in which two versions differ.
type Change struct {
	// Path is like tools["book"].steps[0].input.url. Things with unique names go
	// by them, and a change of their order alone is a change to the list of names.
	// The settings of an app tool are under appToolSettings and its id.
	Path string `json:"path"`

	From json.RawMessage `json:"from,omitempty"` // nil if the field was added
	To   json.RawMessage `json:"to,omitempty"`   // nil if it was removed
}

// Compare returns the changes that lead from one version to another. Each is a
// release's id or [TheDraft]. A changed header value shows as two masks.
func (s *Service) Compare(ctx context.Context, tenant, agentID, from, to string) ([]Change, error) {
	_, sides, err := s.pair(ctx, tenant, agentID, func(tx *engine.Tx, d draft) (sides [2]version, err error) {
		for i, id := range []string{from, to} {
			if sides[i] = d.version; id != TheDraft && err == nil {
				sides[i], err = d.release(tx, id)
			}
		}
		return sides, err
	})
	if err != nil {
		return nil, err
	}
	changes := diff{}
	changes.value("", sides[0].fields, sides[1].fields)
	return changes, nil
}

// A side is a version laid out for comparing, with no header value in it.
type side struct {
	fields  any
	headers headers
}

// headers lists the masks of a version three times: all together, by their
// owner, and by their owner and endpoint.
type headers map[place][]string

type place struct{ owner, endpoint string }

// differ compares the places that both versions have. So a value that went to
// another endpoint counts, and a renamed tool or a new URL does not.
func (h headers) differ(other headers) bool {
	for at, masks := range h {
		if others, both := other[at]; both && !slices.Equal(slices.Sorted(slices.Values(masks)), slices.Sorted(slices.Values(others))) {
			return true
		}
	}
	return false
}

// pair reads the two versions that pick chooses, at one instant.
func (s *Service) pair(ctx context.Context, tenant, agentID string, pick func(*engine.Tx, draft) ([2]version, error)) (_ draft, sides [2]side, _ error) {
	if _, err := agent.Authorize(ctx, agent.ScopeRead); err != nil {
		return draft{}, sides, err
	}
	type picked struct {
		draft
		versions [2]version
	}
	p, err := update(ctx, s, engine.On{Tenant: tenant}, agentID, func(tx *engine.Tx, h *head) (p picked, err error) {
		if p.draft, err = s.draft(tx, h); err == nil {
			p.versions, err = pick(tx, p.draft)
		}
		return p, err
	})
	for i := 0; i < len(sides) && err == nil; i++ {
		sides[i], err = p.side(p.versions[i])
	}
	return p.draft, sides, err
}

func (h *head) side(v version) (side, error) {
	s := side{headers: headers{{}: nil}}
	def, err := v.hide(labels{}, func(u headerUse) string {
		mask := h.valueMask(u)
		for _, at := range []place{{}, {owner: u.Owner}, {u.Owner, u.Endpoint}} {
			s.headers[at] = append(s.headers[at], mask)
		}
		return mask
	})
	if err != nil {
		return s, err
	}
	all := struct {
		*definition.Definition
		Settings map[string]json.RawMessage `json:"appToolSettings"`
	}{def, map[string]json.RawMessage{}}
	for _, tool := range v.AppTools {
		all.Settings[tool.ID] = tool.Settings
	}
	raw, err := marshal(all)
	if err == nil {
		raw, err = canon.JSON(raw)
	}
	if err != nil {
		return s, err
	}
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	err = dec.Decode(&s.fields)
	return s, err
}
