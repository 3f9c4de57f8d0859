package action

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/paging"
)

// MemoryDocuments is a [Documents] in memory, with every type open to every
// tenant. The zero value is empty and ready to use.
type MemoryDocuments struct {
	mu      sync.Mutex
	shelves map[[2]string]map[string]json.RawMessage // by tenant and type, then id
	created int
}

// Put adds or replaces a document.
func (m *MemoryDocuments) Put(tenant, itemType, id string, data json.RawMessage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shelf(tenant, itemType)[id] = bytes.Clone(data)
}

func (m *MemoryDocuments) shelf(tenant, itemType string) map[string]json.RawMessage {
	if m.shelves == nil {
		m.shelves = map[[2]string]map[string]json.RawMessage{}
	}
	key := [2]string{tenant, itemType}
	if m.shelves[key] == nil {
		m.shelves[key] = map[string]json.RawMessage{}
	}
	return m.shelves[key]
}

func (m *MemoryDocuments) get(tenant, itemType, id string) (json.RawMessage, error) {
	data, ok := m.shelves[[2]string{tenant, itemType}][id]
	if !ok {
		return nil, fmt.Errorf("%w: %s %q", agent.ErrNotFound, itemType, id)
	}
	return bytes.Clone(data), nil
}

// Get implements [DocumentReader].
func (m *MemoryDocuments) Get(_ context.Context, tenant, itemType, id string) (json.RawMessage, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.get(tenant, itemType, id)
}

// Search implements [DocumentReader], in the order of ids.
func (m *MemoryDocuments) Search(_ context.Context, tenant string, q Query) (found []Document, next string, err error) {
	limit, err := paging.Limit(q.Page)
	if err != nil {
		return nil, "", err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	shelf := m.shelves[[2]string{tenant, q.Type}]
	for _, id := range slices.Sorted(maps.Keys(shelf)) {
		if id < q.Cursor || !q.Matches(shelf[id]) {
			continue
		}
		if len(found) == limit {
			return found, id, nil
		}
		found = append(found, Document{id, bytes.Clone(shelf[id])})
	}
	return found, "", nil
}

// Count implements [DocumentReader].
func (m *MemoryDocuments) Count(_ context.Context, tenant string, q Query) (n int, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, data := range m.shelves[[2]string{tenant, q.Type}] {
		if q.Matches(data) {
			n++
		}
	}
	return n, nil
}

// Create implements [Documents], with the ids "doc-1", "doc-2" and so on.
func (m *MemoryDocuments) Create(_ context.Context, tenant, itemType string, data json.RawMessage) (id string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	shelf := m.shelf(tenant, itemType)
	for taken := true; taken; _, taken = shelf[id] {
		m.created++
		id = "doc-" + strconv.Itoa(m.created)
	}
	shelf[id] = bytes.Clone(data)
	return id, nil
}

// Update implements [Documents].
func (m *MemoryDocuments) Update(_ context.Context, tenant, itemType, id string, patch json.RawMessage) (json.RawMessage, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, err := m.get(tenant, itemType, id)
	if err != nil {
		return nil, err
	}
	if data, err = Patch(data, patch); err == nil {
		m.shelf(tenant, itemType)[id] = bytes.Clone(data)
	}
	return data, err
}

// Delete implements [Documents].
func (m *MemoryDocuments) Delete(_ context.Context, tenant, itemType, id string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, err := m.get(tenant, itemType, id)
	delete(m.shelves[[2]string{tenant, itemType}], id)
	return err
}

// Matches reports whether a document meets q.Where. A missing field equals null.
func (q Query) Matches(data json.RawMessage) bool {
	for path, want := range q.Where {
		got := data
		for name := range strings.SplitSeq(path, ".") {
			var fields object
			_ = json.Unmarshal(got, &fields) // what is not an object has no fields
			got = fields[name]
		}
		a, errA := canon.JSON(got)
		b, errB := canon.JSON(want)
		if errA != nil || errB != nil || !bytes.Equal(a, b) {
			return false
		}
	}
	return true
}

// Patch returns a document with the change that [Documents.Update] describes.
// The fields named in nested, such as a contact's "attributes", hold objects that
// are patched in the same way instead of being replaced.
func Patch(data, patch json.RawMessage, nested ...string) (_ json.RawMessage, err error) {
	var fields, changes object
	if len(data) > 0 && json.Unmarshal(data, &fields) != nil || json.Unmarshal(patch, &changes) != nil {
		return nil, invalid("a document and its patch must be objects")
	}
	for _, name := range nested {
		if change, ok := changes[name]; ok && !isNull(change) {
			if changes[name], err = Patch(fields[name], change); err != nil {
				return nil, err
			}
		}
	}
	return encode(merge(fields, changes, isNull))
}

func isNull(v json.RawMessage) bool { return string(v) == "null" }

// merge returns a copy of fields with the changes made.
func merge[V any](fields, changes map[string]V, removes func(V) bool) map[string]V {
	merged := map[string]V{}
	maps.Copy(merged, fields)
	for name, v := range changes {
		if merged[name] = v; removes(v) {
			delete(merged, name)
		}
	}
	return merged
}

// MemoryContacts is a [Contacts] in memory, with one contact to a conversation.
// The zero value is empty and ready to use.
type MemoryContacts struct {
	mu      sync.Mutex
	records map[agent.Ref]contactRecord
}

type contactRecord struct {
	contact      agent.Contact
	conversation ConversationUpdate
}

func (m *MemoryContacts) change(ref agent.Ref, f func(*contactRecord)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = map[agent.Ref]contactRecord{}
	}
	r := m.records[ref]
	f(&r)
	m.records[ref] = r
}

// Put sets a conversation's contact.
func (m *MemoryContacts) Put(ref agent.Ref, c agent.Contact) {
	m.change(ref, func(r *contactRecord) { r.contact = c })
}

// Contact returns a conversation's contact.
func (m *MemoryContacts) Contact(ref agent.Ref) agent.Contact {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[ref].contact
}

// Conversation returns the sum of a conversation's updates.
func (m *MemoryContacts) Conversation(ref agent.Ref) ConversationUpdate {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[ref].conversation
}

// UpdateContact implements [Contacts].
func (m *MemoryContacts) UpdateContact(_ context.Context, in agent.Ref, _ string, u ContactUpdate) error {
	m.change(in, func(r *contactRecord) {
		c := &r.contact
		c.Name, c.Phone, c.Email = *cmp.Or(u.Name, &c.Name), *cmp.Or(u.Phone, &c.Phone), *cmp.Or(u.Email, &c.Email)
		c.Attributes = merge(c.Attributes, u.Attributes, isNil)
	})
	return nil
}

// UpdateConversation implements [Contacts].
func (m *MemoryContacts) UpdateConversation(_ context.Context, ref agent.Ref, u ConversationUpdate) error {
	m.change(ref, func(r *contactRecord) {
		c := &r.conversation
		c.Channel, c.Assignee = cmp.Or(u.Channel, c.Channel), cmp.Or(u.Assignee, c.Assignee)
		c.Attributes = merge(c.Attributes, u.Attributes, isNil)
	})
	return nil
}

func isNil(v any) bool { return v == nil }

// MemoryVariables is a [Variables] in memory. The zero value is empty and ready
// to use.
type MemoryVariables struct {
	values sync.Map // by tenant and name
}

// Set gives a variable a value, which must encode as JSON.
func (m *MemoryVariables) Set(tenant, name string, value any) {
	m.values.Store([2]string{tenant, name}, value)
}

// Variable implements [Variables].
func (m *MemoryVariables) Variable(_ context.Context, tenant, name string) (json.RawMessage, error) {
	value, ok := m.values.Load([2]string{tenant, name})
	if !ok {
		return nil, agent.ErrNotFound
	}
	return encode(value)
}
