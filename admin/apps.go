package admin

import (
	"context"
	"time"

	"github.com/turnkeep/turnkeep/appaction"
)

type apps struct{ service *appaction.Service }

type appList struct {
	Apps []appaction.AppInfo `json:"apps"`
}

func (a apps) list(ctx context.Context, tenant string, _ none) (list appList, err error) {
	list.Apps, err = a.service.Apps(ctx, tenant)
	return list, err
}

type actionQuery struct {
	App    string `json:"app,omitempty"`
	Search string `json:"search,omitempty" jsonschema:"Words that the app, name, title or description must all hold."`
	paging
}

type actionList struct {
	Actions []appaction.ActionInfo `json:"actions"`
	more
}

func (a apps) actions(ctx context.Context, tenant string, req actionQuery) (list actionList, err error) {
	list.Actions, list.NextCursor, err = a.service.Actions(ctx, tenant, appaction.ActionFilter{App: req.App, Search: req.Search}, req.page())
	return list, err
}

type actionRef struct {
	App    string `json:"app"`
	Action string `json:"action"`
}

func (a apps) action(ctx context.Context, tenant string, req actionRef) (appaction.ActionInfo, error) {
	return a.service.Action(ctx, tenant, req.App, req.Action)
}

// connection is an [appaction.Connection] under the names that requests use.
type connection struct {
	ID        string    `json:"connectionId"`
	App       string    `json:"app"`
	Name      string    `json:"name"`
	Expired   bool      `json:"expired"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
}

func connectionOf(c appaction.Connection) connection {
	return connection{ID: c.ID, App: c.App, Name: c.Name, Expired: c.Expired, ExpiresAt: c.ExpiresAt}
}

type connectionRef struct {
	ConnectionID string `json:"connectionId"`
}

type connectRequest struct {
	App          string    `json:"app"`
	ConnectionID string    `json:"connectionId,omitempty" jsonschema:"The id by which the host finds the account's secret; a new one by default."`
	Name         string    `json:"name,omitempty"`
	ExpiresAt    time.Time `json:"expiresAt,omitzero"`
}

func (a apps) connect(ctx context.Context, tenant string, req connectRequest) (connection, error) {
	c, err := a.service.CreateConnection(ctx, tenant, appaction.Connection{ID: req.ConnectionID, App: req.App, Name: req.Name, ExpiresAt: req.ExpiresAt})
	return connectionOf(c), err
}

func (a apps) connection(ctx context.Context, tenant string, req connectionRef) (connection, error) {
	c, err := a.service.Connection(ctx, tenant, req.ConnectionID)
	return connectionOf(c), err
}

type connectionList struct {
	Connections []connection `json:"connections"`
	more
}

func (a apps) connections(ctx context.Context, tenant string, req paging) (connectionList, error) {
	list, next, err := a.service.Connections(ctx, tenant, req.page())
	return connectionList{convert(list, connectionOf), more{next}}, err
}

type renewRequest struct {
	connectionRef
	ExpiresAt time.Time `json:"expiresAt,omitzero" jsonschema:"Never by default."`
}

func (a apps) renew(ctx context.Context, tenant string, req renewRequest) (connection, error) {
	c, err := a.service.RenewConnection(ctx, tenant, req.ConnectionID, req.ExpiresAt)
	return connectionOf(c), err
}

func (a apps) expire(ctx context.Context, tenant string, req connectionRef) (connection, error) {
	c, err := a.service.ExpireConnection(ctx, tenant, req.ConnectionID)
	return connectionOf(c), err
}

func (a apps) disconnect(ctx context.Context, tenant string, req connectionRef) (none, error) {
	return none{}, a.service.DeleteConnection(ctx, tenant, req.ConnectionID)
}
