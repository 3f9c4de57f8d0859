package appaction

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// A Connection is a tenant's account in an app. It holds no secret: the host
// keeps that, and finds it by the tenant and the ID.
type Connection struct {
	Tenant string `json:"tenant,omitempty"`
	ID     string `json:"id,omitempty"`
	App    string `json:"app"`
	Name   string `json:"name,omitempty"` // for people

	// Expired connections run nothing until they are renewed. One expires at
	// ExpiresAt, if that is set, or when the app refuses its credential.
	Expired   bool      `json:"expired,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Renewals  int       `json:"renewals,omitzero"`
}

func (c Connection) at(now time.Time) Connection {
	c.Expired = c.Expired || !c.ExpiresAt.IsZero() && !now.Before(c.ExpiresAt)
	return c
}

func connectionKey(tenant, id string) store.Key { return engine.Key(tenant, kindConnection, id) }

// connectionKeys is for [engine.On.Also]. It leaves out an id that getConnection refuses.
func connectionKeys(tenant string, ids ...string) (keys []store.Key) {
	for _, id := range ids {
		if engine.CheckID("connection", id) == nil {
			keys = append(keys, connectionKey(tenant, id))
		}
	}
	return keys
}

// getConnection reads with tx.Get or tx.Peek.
func getConnection(tx *engine.Tx, read func(store.Key, any) bool, id string) (c Connection, _ error) {
	if err := engine.CheckID("connection", id); err != nil {
		return c, err
	}
	if !read(connectionKey(tx.Tenant, id), &c) {
		return c, notFound("connection", id)
	}
	return c.at(tx.Now), nil
}

// CreateConnection stores the App, Name and ExpiresAt of c, under its ID or a new one.
func (s *Service) CreateConnection(ctx context.Context, tenant string, c Connection) (Connection, error) {
	if err := s.mayChange(ctx, Operation{Kind: OpConnect, Tenant: tenant, App: c.App}); err != nil {
		return Connection{}, err
	}
	app, err := s.app(c.App)
	if err != nil {
		return Connection{}, err
	}
	c = Connection{Tenant: tenant, ID: cmp.Or(c.ID, newID("conn")), App: c.App, Name: cmp.Or(c.Name, shorten(app.Name, 60)), ExpiresAt: c.ExpiresAt}
	if err := cmp.Or(engine.CheckID("id", c.ID), engine.CheckID("name", c.Name)); err != nil {
		return Connection{}, err
	}
	key := connectionKey(tenant, c.ID)
	return engine.Update(ctx, s.db, engine.On{Tenant: tenant, Keys: []store.Key{key}, Once: true}, func(tx *engine.Tx) (Connection, error) {
		if tx.Get(key, nil) {
			return c, fmt.Errorf("%w: connection %q exists", agent.ErrConflict, c.ID)
		}
		tx.Put(key, c)
		return c.at(tx.Now), nil
	})
}

// Connection returns one connection.
func (s *Service) Connection(ctx context.Context, tenant, id string) (Connection, error) {
	if err := s.mayRead(ctx, ScopeReadActions, Operation{Tenant: tenant}); err != nil {
		return Connection{}, err
	}
	on := engine.On{Tenant: tenant, Also: connectionKeys(tenant, id)}
	return engine.Update(ctx, s.db, on, func(tx *engine.Tx) (Connection, error) { return getConnection(tx, tx.Peek, id) })
}

// Connections lists a tenant's connections, by id.
func (s *Service) Connections(ctx context.Context, tenant string, page agent.Page) (_ []Connection, next string, _ error) {
	if err := s.mayRead(ctx, ScopeReadActions, Operation{Tenant: tenant}); err != nil {
		return nil, "", err
	}
	list, next, err := engine.ListOf[Connection](ctx, s.db, engine.Key(tenant, kindConnection), page, engine.Ascending)
	if err != nil {
		return nil, "", err
	}
	_, now, err := s.db.Get(ctx, nil)
	if err != nil {
		return nil, "", engine.Unavailable(err)
	}
	for i, c := range list {
		list[i] = c.at(now)
	}
	return list, next, nil
}

// RenewConnection says that a connection has a working credential again, until
// expiresAt if that is not zero.
func (s *Service) RenewConnection(ctx context.Context, tenant, id string, expiresAt time.Time) (Connection, error) {
	return s.changeConnection(ctx, tenant, id, func(tx *engine.Tx, c *Connection) error {
		c.Expired, c.ExpiresAt, c.Renewals = false, expiresAt, c.Renewals+1
		tx.Put(connectionKey(tenant, id), c)
		return nil
	})
}

// ExpireConnection stops a connection's tools until it is renewed.
func (s *Service) ExpireConnection(ctx context.Context, tenant, id string) (Connection, error) {
	return s.changeConnection(ctx, tenant, id, func(tx *engine.Tx, c *Connection) error {
		c.Expired = true
		tx.Put(connectionKey(tenant, id), c)
		return nil
	})
}

// DeleteConnection deletes a connection, or fails with [agent.ErrConflict] if a tool uses it.
func (s *Service) DeleteConnection(ctx context.Context, tenant, id string) error {
	_, err := s.changeConnection(ctx, tenant, id, func(tx *engine.Tx, _ *Connection) error {
		for _, entry := range getRoster(tx) {
			if entry.Connection == id {
				return fmt.Errorf("%w: the tool %s uses connection %q; move or delete it first", agent.ErrConflict, entry.Name, id)
			}
		}
		tx.Delete(connectionKey(tenant, id))
		return nil
	})
	return err
}

func (s *Service) changeConnection(ctx context.Context, tenant, id string, change func(*engine.Tx, *Connection) error) (Connection, error) {
	if err := s.mayChange(ctx, Operation{Kind: OpConnect, Tenant: tenant}); err != nil {
		return Connection{}, err
	}
	return engine.Update(ctx, s.db, engine.On{Tenant: tenant, Also: connectionKeys(tenant, id), Once: true}, func(tx *engine.Tx) (Connection, error) {
		c, err := getConnection(tx, tx.Get, id)
		if err == nil {
			err = change(tx, &c)
		}
		return c.at(tx.Now), err
	})
}
