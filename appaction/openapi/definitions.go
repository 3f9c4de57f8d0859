package openapi

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
)

// In a large API nearly every schema leads to every other, through optional
// members. An action takes only those nearby, within these limits. The others
// accept anything, and the app still checks them.
const (
	maxDefinitions     = 64
	maxDefinitionBytes = 100 << 10
)

// A definition is a schema that others refer to.
type definition struct {
	ref, name string
	schema    json.RawMessage // once loaded
	links
}

// links are the definitions that a schema refers to: those that each value may
// need, and those in optional members.
type links struct{ needed, optional []*definition }

func (s *source) definition(ref string) *definition {
	if s.definitions[ref] == nil {
		s.definitions[ref] = &definition{ref: ref, name: fmt.Sprintf("%s_%.6x", naming.Snake("schema", path.Base(ref)), sha256.Sum256([]byte(ref)))}
	}
	return s.definitions[ref]
}

func (s *source) load(d *definition) (err error) {
	if d.schema != nil {
		return nil
	}
	target, ok := flat.Resolve(s.root, d.ref)
	if !ok {
		return dangling(d.ref)
	}
	d.schema, err = json.Marshal(s.convert(target, &d.links))
	return err
}

// nearby returns the definitions for a schema, by name. It takes whole rings
// around the schema, each one optional member further out, so the result does
// not depend on the order of the links.
func (s *source) nearby(from links) (map[string]json.RawMessage, error) {
	taken, size := map[string]json.RawMessage{}, 0
	for ring, distance := from.needed, 0; distance == 0 || len(ring) > 0; distance++ {
		var next []*definition
		if distance == 0 {
			next = slices.Clone(from.optional)
		}
		found := map[string]json.RawMessage{}
		for queue := slices.Clone(ring); len(queue) > 0; queue = queue[1:] {
			d := queue[0]
			if taken[d.name] != nil || found[d.name] != nil {
				continue
			}
			if err := s.load(d); err != nil {
				return nil, err
			}
			found[d.name], size = d.schema, size+len(d.schema)
			queue, next = append(queue, d.needed...), append(next, d.optional...)
		}
		if distance > 0 && size > maxDefinitionBytes || distance > 1 && len(taken)+len(found) > maxDefinitions {
			for _, d := range ring {
				if taken[d.name] == nil {
					taken[d.name] = json.RawMessage("{}")
				}
			}
			break
		}
		maps.Copy(taken, found)
		ring = next
	}
	return taken, nil
}
