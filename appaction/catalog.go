package appaction

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/paging"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// AppInfo describes an app.
type AppInfo struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Actions int       `json:"actions"` // how many it offers
	LeftOut []LeftOut `json:"leftOut,omitempty"`
}

// ActionInfo describes an action that can become a tool.
type ActionInfo struct {
	App         string  `json:"app"`
	Name        string  `json:"name"`
	Title       string  `json:"title"`
	Description string  `json:"description,omitempty"`
	Version     string  `json:"version"`
	Kind        Kind    `json:"kind"`
	ToolName    string  `json:"toolName"` // as suggested
	Fields      []Field `json:"fields"`   // the required ones first
}

// An ActionFilter selects actions. The zero value selects all.
type ActionFilter struct {
	App    string `json:"app,omitempty"`
	Search string `json:"search,omitempty"` // words that the app, name, title or description must all hold
}

type app struct {
	AppInfo
	actions []*action
	byName  map[string]*action
}

// An action is an [Action] that is ready for use. It does not change.
type action struct {
	Action
	app, toolName string
	search        string
	input         *schema.Schema
	fields        []*field
	objects       [][]string // that every input has
	choices       []flat.Choice
}

// Register adds an app, or replaces the one with its ID, in this process. Tools
// follow their actions' changes, and stop at one that is incompatible.
func (s *Service) Register(source App) error {
	if schema.CheckToolName(source.ID) != nil {
		return invalid("app id %q: want 1 to 64 letters, digits, _ or -, beginning with a letter", source.ID)
	}
	a := &app{AppInfo: AppInfo{ID: source.ID, Name: cmp.Or(source.Name, source.ID), LeftOut: slices.Clone(source.LeftOut)}, byName: map[string]*action{}}
	toolNames := naming.Set{}
	for _, each := range source.Actions {
		compiled, err := compile(each)
		if a.byName[each.Name] != nil {
			err = errors.New("an earlier action has the same name")
		}
		if err != nil {
			a.LeftOut = append(a.LeftOut, LeftOut{each.Name, reason(err)})
			continue
		}
		compiled.app, compiled.toolName = a.ID, toolNames.Take(naming.Snake("tool", a.ID, each.Name))
		compiled.search = searchable(a.ID, a.Name, each.Name, compiled.Title, each.Description)
		a.actions, a.byName[each.Name] = append(a.actions, compiled), compiled
	}
	a.Actions = len(a.actions)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apps[a.ID], s.forms = a, nil
	return nil
}

func compile(a Action) (*action, error) {
	if a.Kind == "" && naming.Deletes(a.Name) {
		a.Kind = Delete
	}
	switch a.Kind = cmp.Or(a.Kind, Write); {
	case a.Kind == Delete:
		return nil, errors.New("it deletes or destroys data")
	case a.Kind != Read && a.Kind != Write:
		return nil, fmt.Errorf("its kind is %q, want read, write or delete", a.Kind)
	case a.Run == nil:
		return nil, errors.New("it has no Run")
	}
	if err := engine.CheckID("its name", a.Name); err != nil {
		return nil, err
	}
	if len(a.Input) == 0 {
		a.Input = json.RawMessage(`{"type":"object"}`)
	}
	input, err := schema.CompileObject(a.Input)
	if err != nil {
		return nil, err
	}
	flattened, err := flat.Flatten(a.Input)
	if err != nil {
		return nil, err
	}
	a.Title, a.Version = cmp.Or(a.Title, naming.Label(a.Name)), cmp.Or(a.Version, digest(string(a.Kind), string(a.Input))[:8])
	fields := suggest(flattened.Fields)
	for _, c := range flattened.Choices {
		choice(c).suggest(fields)
	}
	return &action{Action: a, input: input, fields: fields, objects: flattened.Objects, choices: flattened.Choices}, nil
}

// reason returns an error's text without the sentinel's.
func reason(err error) string { return strings.TrimPrefix(err.Error(), agent.ErrInvalid.Error()+": ") }

func searchable(texts ...string) string {
	text := strings.Join(texts, " ")
	return strings.Join(naming.Words(text), " ") + " " + strings.ToLower(text)
}

func (a *action) info() ActionInfo {
	return ActionInfo{a.app, a.Name, a.Title, a.Description, a.Version, a.Kind, a.toolName, describeFields(a.fields)}
}

func (s *Service) app(id string) (*app, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if a := s.apps[id]; a != nil {
		return a, nil
	}
	return nil, notFound("app", id)
}

func (s *Service) allApps() []*app {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.apps), func(a, b *app) int { return cmp.Compare(a.ID, b.ID) })
}

func (s *Service) action(appID, name string) (*action, error) {
	a, err := s.app(appID)
	if err != nil {
		return nil, err
	}
	if found := a.byName[name]; found != nil {
		return found, nil
	}
	if i := slices.IndexFunc(a.LeftOut, func(l LeftOut) bool { return l.Action == name }); i >= 0 {
		return nil, fmt.Errorf("%w is not offered: %s", notFound("action", name), a.LeftOut[i].Reason)
	}
	return nil, notFound("action", name)
}

// Apps lists the apps, by id.
func (s *Service) Apps(ctx context.Context, tenant string) ([]AppInfo, error) {
	if err := s.mayRead(ctx, ScopeReadActions, Operation{Tenant: tenant}); err != nil {
		return nil, err
	}
	infos := []AppInfo{}
	for _, a := range s.allApps() {
		infos = append(infos, AppInfo{a.ID, a.Name, a.Actions, slices.Clone(a.LeftOut)})
	}
	return infos, nil
}

// Actions lists or searches the actions on offer, in their apps' order.
func (s *Service) Actions(ctx context.Context, tenant string, q ActionFilter, page agent.Page) (_ []ActionInfo, next string, _ error) {
	if err := s.mayRead(ctx, ScopeReadActions, Operation{Tenant: tenant, App: q.App}); err != nil {
		return nil, "", err
	}
	limit, err := paging.Limit(page)
	if err != nil {
		return nil, "", err
	}
	start, err := strconv.Atoi(cmp.Or(page.Cursor, "0"))
	if err != nil || start < 0 {
		return nil, "", invalid("cursor is not one that a list returned")
	}
	if _, err := s.app(q.App); q.App != "" && err != nil {
		return nil, "", err
	}
	words, infos, seen := naming.Words(q.Search), []ActionInfo{}, 0
	for _, app := range s.allApps() {
		for _, a := range app.actions {
			if q.App != "" && q.App != a.app || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(a.search, w) }) {
				continue
			}
			if len(infos) == limit {
				return infos, strconv.Itoa(seen), nil
			}
			if seen++; seen > start {
				infos = append(infos, a.info())
			}
		}
	}
	return infos, "", nil
}

// Action returns one action.
func (s *Service) Action(ctx context.Context, tenant, app, name string) (ActionInfo, error) {
	if err := s.mayRead(ctx, ScopeReadActions, Operation{Tenant: tenant, App: app, Action: name}); err != nil {
		return ActionInfo{}, err
	}
	a, err := s.action(app, name)
	if err != nil {
		return ActionInfo{}, err
	}
	return a.info(), nil
}
