package appaction

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

const maxTools = 1000 // of a tenant

// A Tool is one action on one connection.
type Tool struct {
	ID string `json:"id"`
	Settings

	// Connection and Enabled apply at once, also to released agents.
	Connection string `json:"connection"`
	Enabled    bool   `json:"enabled"`

	State    State    `json:"state"`
	Problem  string   `json:"problem,omitempty"` // with StateChanged: what no longer fits
	Warnings []string `json:"warnings,omitempty"`

	Version   string    `json:"version"` // of the action, when the settings were saved
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// State says whether a tool runs.
type State string

const (
	StateReady     State = "ready"
	StateOff       State = "off"
	StateReconnect State = "reconnect" // its connection has expired
	StateChanged   State = "changed"   // its action has changed incompatibly
)

type toolRecord struct {
	ID         string          `json:"id"`
	Name       string          `json:"name"`
	Connection string          `json:"connection"`
	Off        bool            `json:"off,omitzero"`
	Revision   int             `json:"revision"` // grows with each edit
	Version    string          `json:"version"`
	Settings   json.RawMessage `json:"settings"`
	Created    engine.Instant  `json:"created"`
	Updated    engine.Instant  `json:"updated"`
}

// A rosterEntry is one tool in the record that lists all of a tenant's, through
// which unique names, counts and connections in use are checked atomically.
type rosterEntry struct {
	ID         string `json:"id"`
	Name       string `json:"name"`
	Connection string `json:"connection"`
}

func toolKey(tenant, id string) store.Key { return engine.Key(tenant, kindTool, id) }

func onRoster(tenant string, also ...store.Key) engine.On {
	return engine.On{Tenant: tenant, Keys: []store.Key{engine.Key(tenant, kindRoster)}, Also: also, Once: true}
}

func getRoster(tx *engine.Tx) (roster []rosterEntry) {
	tx.Get(engine.Key(tx.Tenant, kindRoster), &roster)
	return roster
}

// getTool reads with tx.Get or tx.Peek.
func getTool(tx *engine.Tx, read func(store.Key, any) bool, id string) (t toolRecord, _ error) {
	if err := engine.CheckID("the tool's id", id); err != nil {
		return t, err
	}
	if !read(toolKey(tx.Tenant, id), &t) {
		return t, notFound("app tool", id)
	}
	return t, nil
}

// A draft is a tool with a spec applied, before it is saved.
type draft struct {
	toolRecord
	connection Connection
	form       *form // nil if the spec leaves the settings alone, and they no longer fit
	problem    error // why form is nil
	tools      int   // of the tenant
	now        time.Time
}

// draft applies a spec to a tool, or to nothing if id is empty.
func (s *Service) draft(ctx context.Context, tenant, id string, spec Spec) (*draft, error) {
	on := engine.On{Tenant: tenant, Also: connectionKeys(tenant, spec.Connection)}
	if id == "" {
		on.Also = append(on.Also, engine.Key(tenant, kindRoster))
	} else if engine.CheckID("tool", id) == nil {
		on.Also = append(on.Also, toolKey(tenant, id))
	}
	d, err := engine.Update(ctx, s.db, on, func(tx *engine.Tx) (d *draft, err error) {
		d = &draft{now: tx.Now}
		if id == "" {
			d.tools = len(getRoster(tx))
		} else if d.toolRecord, err = getTool(tx, tx.Peek, id); err != nil {
			return nil, err
		}
		if d.Connection = cmp.Or(spec.Connection, d.Connection); d.Connection != "" || spec.App == "" {
			d.connection, err = getConnection(tx, tx.Peek, d.Connection)
		}
		return d, err
	})
	if err != nil {
		return nil, err
	}
	if spec.Enabled != nil {
		d.Off = !*spec.Enabled
	}
	app, name := cmp.Or(spec.App, d.connection.App), spec.Action
	var saved *Settings
	if id != "" {
		saved = settingsOf(d.Settings)
		if cmp.Or(spec.App, saved.App) != saved.App || cmp.Or(name, saved.Action) != saved.Action {
			return nil, invalid("a tool cannot move to another action; create a new one")
		}
		app, name = saved.App, saved.Action
	}
	if d.Connection != "" && d.connection.App != app {
		return nil, invalid("connection %q is one of %s, but the action is one of %s", d.Connection, d.connection.App, app)
	}
	if saved != nil && !spec.edits() {
		d.form, d.problem = s.formOf(d.Settings)
		return d, nil
	}
	a, err := s.action(app, name)
	if err != nil {
		return nil, err
	}
	settings, err := spec.apply(a, saved)
	if err != nil {
		return nil, err
	}
	return d, d.rebind(s, a, settings)
}

func (d *draft) rebind(s *Service, a *action, settings Settings) (err error) {
	if d.form, err = s.bind(a, settings); err == nil {
		d.Name, d.Version, d.Settings = settings.Name, a.Version, d.form.raw
	}
	return err
}

// settingsOf decodes settings as far as it can. Binding reports the rest.
func settingsOf(raw json.RawMessage) *Settings {
	var s Settings
	_ = json.Unmarshal(raw, &s)
	return &s
}

func (d *draft) operation(kind OperationKind, tenant string) Operation {
	settings := settingsOf(d.Settings)
	return Operation{Kind: kind, Tenant: tenant, App: settings.App, Action: settings.Action, Tool: d.ID, Tools: d.tools}
}

var errOvertaken = errors.New("another edit came first")

// CreateTool makes a tool of an action on a connection. Unless the spec names
// it, it gets the suggested name, with a number if that is taken.
func (s *Service) CreateTool(ctx context.Context, tenant string, spec Spec) (Tool, error) {
	if spec.Connection == "" {
		return Tool{}, cmp.Or(errOf(editor(ctx)), invalid("connection is empty"))
	}
	return s.save(ctx, tenant, "", spec)
}

// UpdateTool changes a tool, which cancels the changes that it has prepared. A
// spec with Fields or a Version also brings it in line with a changed action.
func (s *Service) UpdateTool(ctx context.Context, tenant, id string, spec Spec) (Tool, error) {
	if err := cmp.Or(errOf(editor(ctx)), engine.CheckID("the tool's id", id)); err != nil {
		return Tool{}, err
	}
	return s.save(ctx, tenant, id, spec)
}

func errOf[T any](_ T, err error) error { return err }

func (s *Service) save(ctx context.Context, tenant, id string, spec Spec) (Tool, error) {
	by, err := editor(ctx)
	if err != nil {
		return Tool{}, err
	}
	kind := OpUpdate
	if id == "" {
		kind = OpCreate
	}
	for {
		d, err := s.draft(ctx, tenant, id, spec)
		if err == nil {
			err = s.permit(ctx, d.operation(kind, tenant))
		}
		if err != nil {
			return Tool{}, err
		}
		d.ID = cmp.Or(id, newID("tool"))
		on := onRoster(tenant, toolKey(tenant, d.ID), connectionKey(tenant, d.Connection))
		saved, err := engine.Update(ctx, s.db, on, func(tx *engine.Tx) (draft, error) { return s.put(tx, *d, spec, by) })
		if err == nil {
			return s.view(saved.toolRecord, saved.connection), nil
		}
		if !errors.Is(err, errOvertaken) {
			return Tool{}, err
		}
	}
}

// put saves a draft, unless what it was made from has changed.
func (s *Service) put(tx *engine.Tx, d draft, spec Spec, by agent.Principal) (_ draft, err error) {
	var current toolRecord
	exists, roster := tx.Get(toolKey(tx.Tenant, d.ID), &current), getRoster(tx)
	if current.Revision != d.Revision || !exists && len(roster) > d.tools && s.cfg.Policy != nil {
		return d, errOvertaken
	}
	if d.connection, err = getConnection(tx, tx.Get, d.Connection); err != nil {
		return d, err
	}
	if !exists && len(roster) >= maxTools {
		return d, fmt.Errorf("%w: a tenant has at most %d app tools", agent.ErrLimit, maxTools)
	}
	roster = slices.DeleteFunc(roster, func(e rosterEntry) bool { return e.ID == d.ID })
	names := naming.Set{}
	for _, e := range roster {
		names.Take(e.Name)
	}
	if free := names.Take(d.Name); free != d.Name {
		if spec.Name != "" {
			return d, fmt.Errorf("%w: another tool has the name %s", agent.ErrConflict, d.Name)
		}
		renamed := d.form.Settings
		renamed.Name = free
		if err := d.rebind(s, d.form.action, renamed); err != nil {
			return d, err
		}
	}
	d.Revision, d.Updated = d.Revision+1, engine.InstantOf(tx.Now)
	d.Created = cmp.Or(d.Created, d.Updated)
	tx.Put(toolKey(tx.Tenant, d.ID), d.toolRecord)
	tx.Put(engine.Key(tx.Tenant, kindRoster), append(roster, rosterEntry{d.ID, d.Name, d.Connection}))
	switch {
	case spec.Agent == "":
		return d, nil
	case s.db.Drafts == nil:
		return d, notFound("agent", spec.Agent)
	}
	return d, s.db.Drafts.Assign(tx, by, spec.Agent, d.ID)
}

func (s *Service) view(r toolRecord, c Connection) Tool {
	t := Tool{ID: r.ID, Settings: *settingsOf(r.Settings), Connection: r.Connection, Enabled: !r.Off, State: StateReady,
		Version: r.Version, CreatedAt: r.Created.Time(), UpdatedAt: r.Updated.Time()}
	if c.Expired {
		t.State = StateReconnect
	}
	if f, err := s.formOf(r.Settings); err != nil {
		t.State, t.Problem = StateChanged, reason(err)
	} else {
		t.Warnings = slices.Clone(f.warnings)
	}
	if r.Off {
		t.State = StateOff
	}
	return t
}

// Tool returns one tool.
func (s *Service) Tool(ctx context.Context, tenant, id string) (Tool, error) {
	if err := s.mayRead(ctx, ScopeReadTools, Operation{Tenant: tenant, Tool: id}); err != nil {
		return Tool{}, err
	}
	live, err := load(ctx, s.db, tenant, id)
	if err != nil {
		return Tool{}, err
	}
	return s.view(live.toolRecord, live.connection), nil
}

// Tools lists a tenant's tools, by id.
func (s *Service) Tools(ctx context.Context, tenant string, page agent.Page) (_ []Tool, next string, _ error) {
	if err := s.mayRead(ctx, ScopeReadTools, Operation{Tenant: tenant}); err != nil {
		return nil, "", err
	}
	records, next, err := engine.ListOf[toolRecord](ctx, s.db, engine.Key(tenant, kindTool), page, engine.Ascending)
	if err != nil {
		return nil, "", err
	}
	on := engine.On{Tenant: tenant}
	for _, r := range records {
		on.Also = append(on.Also, connectionKey(tenant, r.Connection))
	}
	connections, err := engine.Update(ctx, s.db, on, func(tx *engine.Tx) ([]Connection, error) {
		connections := make([]Connection, len(records))
		for i, r := range records {
			connections[i], _ = getConnection(tx, tx.Peek, r.Connection) // gone only if the tool has just moved
		}
		return connections, nil
	})
	tools := make([]Tool, len(connections))
	for i, c := range connections {
		tools[i] = s.view(records[i], c)
	}
	return tools, next, err
}

// DeleteTool deletes a tool, or fails with [agent.ErrConflict] if an agent's
// draft or live release lists it. Its runs stay in the log.
func (s *Service) DeleteTool(ctx context.Context, tenant, id string) error {
	if err := s.mayChange(ctx, Operation{Kind: OpDelete, Tenant: tenant, Tool: id}); err != nil {
		return err
	}
	return s.db.Do(ctx, onRoster(tenant), func(tx *engine.Tx) error {
		t, err := getTool(tx, tx.Get, id)
		if err != nil {
			return err
		}
		if s.db.Drafts != nil {
			if agents := s.db.Drafts.Listing(tx, id); len(agents) > 0 {
				return fmt.Errorf("%w: the tool %s is in the appTools of %s", agent.ErrConflict, t.Name, strings.Join(agents, ", "))
			}
		}
		tx.Delete(toolKey(tenant, id))
		tx.Put(engine.Key(tenant, kindRoster), slices.DeleteFunc(getRoster(tx), func(e rosterEntry) bool { return e.ID == id }))
		return nil
	})
}
