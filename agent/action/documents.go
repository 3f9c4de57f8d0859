package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/paging"
)

// A DocumentReader reads a host's records, which are JSON objects with a type
// and an id. It decides which types a tenant can see.
type DocumentReader interface {
	// Get returns a document, or fails with [agent.ErrNotFound].
	Get(ctx context.Context, tenant, itemType, id string) (json.RawMessage, error)

	// Search returns a page of the matching documents and the next page's cursor.
	Search(ctx context.Context, tenant string, q Query) (found []Document, next string, err error)

	// Count returns how many documents match, whatever the query's page.
	Count(ctx context.Context, tenant string, q Query) (int, error)
}

// Documents reads and writes a host's records.
type Documents interface {
	DocumentReader

	// Create stores a new document and returns its id.
	Create(ctx context.Context, tenant, itemType string, data json.RawMessage) (id string, err error)

	// Update replaces the top-level fields that patch has, removes those that
	// it sets to null and returns the document, or fails with [agent.ErrNotFound].
	Update(ctx context.Context, tenant, itemType, id string, patch json.RawMessage) (json.RawMessage, error)

	// Delete removes a document, or fails with [agent.ErrNotFound].
	Delete(ctx context.Context, tenant, itemType, id string) error
}

// A Document is one of a host's records.
type Document struct {
	ID   string          `json:"itemId"`
	Data json.RawMessage `json:"data"`
}

// A Query selects documents of one type.
type Query struct {
	Type string `json:"itemType"`

	// Where gives the value that each field must equal. A name with dots is a path.
	Where map[string]json.RawMessage `json:"where,omitempty"`

	agent.Page
}

// monitorsType is never writable, even where no source for it is configured.
const monitorsType = "monitors"

type documentRef struct {
	Type string `json:"itemType"`
	ID   string `json:"itemId"`
}

type newDocument struct {
	Type string `json:"itemType"`
	Data object `json:"data"`
}

type documentPatch struct {
	documentRef
	Data object `json:"data" jsonschema:"the fields to replace; null removes one"`
}

type gotDocument struct {
	Found bool `json:"found"`
	Document
}

type foundDocuments struct {
	Items []Document `json:"items"`
	Next  string     `json:"next"`
}

type counted struct {
	Count int `json:"count"`
}

type documents struct {
	host     Documents
	readOnly map[string]DocumentReader
}

func documentActions(c Config) (actions []agent.Action) {
	d := documents{c.Documents, c.ReadOnlyTypes}
	if d.host != nil || len(d.readOnly) > 0 {
		actions = append(actions,
			Func(GetDocument, "Get a document by its id.", agent.Read, d.get),
			Func(SearchDocuments, "List the documents whose fields have given values.", agent.Read, d.search),
			Func(CountDocuments, "Count the documents whose fields have given values.", agent.Read, d.count))
	}
	if d.host != nil {
		actions = append(actions,
			Func(CreateDocument, "Create a document.", agent.Write, d.create),
			Func(UpdateDocument, "Change fields of a document.", agent.Write, d.update),
			Func(DeleteDocument, "Delete a document.", agent.Write, d.delete))
	}
	return actions
}

func (d documents) reader(itemType string) (DocumentReader, error) {
	if r := d.readOnly[itemType]; r != nil {
		return r, nil
	}
	if d.host == nil {
		return nil, invalid("itemType: there are no documents of type %q", itemType)
	}
	return d.host, nil
}

func (d documents) writable(itemType string) error {
	if d.readOnly[itemType] != nil || itemType == monitorsType {
		return fmt.Errorf("%w: documents of type %q are read-only", agent.ErrForbidden, itemType)
	}
	return nil
}

func (d documents) get(ctx context.Context, in documentRef) (gotDocument, error) {
	r, err := d.reader(in.Type)
	if err != nil {
		return gotDocument{}, err
	}
	data, err := r.Get(ctx, ScopeFrom(ctx).Tenant, in.Type, in.ID)
	if errors.Is(err, agent.ErrNotFound) {
		return gotDocument{Document: Document{ID: in.ID}}, nil
	}
	return gotDocument{true, Document{in.ID, data}}, err
}

func (d documents) search(ctx context.Context, q Query) (out foundDocuments, err error) {
	if q.Limit, err = paging.Limit(q.Page); err != nil {
		return out, err
	}
	r, err := d.reader(q.Type)
	if err != nil {
		return out, err
	}
	if out.Items, out.Next, err = r.Search(ctx, ScopeFrom(ctx).Tenant, q); out.Items == nil {
		out.Items = []Document{}
	}
	return out, err
}

func (d documents) count(ctx context.Context, q Query) (counted, error) {
	r, err := d.reader(q.Type)
	if err != nil {
		return counted{}, err
	}
	n, err := r.Count(ctx, ScopeFrom(ctx).Tenant, q)
	return counted{n}, err
}

func (d documents) create(ctx context.Context, in newDocument) (out Document, err error) {
	if out.Data, err = encode(in.Data); err == nil {
		err = d.writable(in.Type)
	}
	if err == nil {
		out.ID, err = d.host.Create(ctx, ScopeFrom(ctx).Tenant, in.Type, out.Data)
	}
	return out, err
}

func (d documents) update(ctx context.Context, in documentPatch) (Document, error) {
	data, err := encode(in.Data)
	if err == nil {
		err = d.writable(in.Type)
	}
	if err == nil {
		data, err = d.host.Update(ctx, ScopeFrom(ctx).Tenant, in.Type, in.ID, data)
	}
	return Document{in.ID, data}, err
}

func (d documents) delete(ctx context.Context, in documentRef) (documentRef, error) {
	if err := d.writable(in.Type); err != nil {
		return in, err
	}
	return in, d.host.Delete(ctx, ScopeFrom(ctx).Tenant, in.Type, in.ID)
}
