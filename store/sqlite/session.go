package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// A session is a connection with its prepared statements, used by one call at a
// time. Its statements run without the call's context: they are brief, and
// watching a context would cost a goroutine for each.
type session struct {
	conn       *sql.Conn // nil until needed
	statements map[string]*sql.Stmt
}

func (c *session) prepare(query string) (*sql.Stmt, error) {
	if stmt := c.statements[query]; stmt != nil {
		return stmt, nil
	}
	stmt, err := c.conn.PrepareContext(context.Background(), query)
	if err == nil {
		c.statements[query] = stmt
	}
	return stmt, err
}

func (c *session) exec(query string, args ...any) error {
	stmt, err := c.prepare(query)
	if err == nil {
		_, err = stmt.Exec(args...)
	}
	return err
}

// row reads the only row of a query into dest.
func (c *session) row(query string, args []any, dest ...any) error {
	stmt, err := c.prepare(query)
	if err != nil {
		return err
	}
	return stmt.QueryRow(args...).Scan(dest...)
}

// rows reads each row of a query into dest and then calls each.
func (c *session) rows(query string, args, dest []any, each func()) error {
	stmt, err := c.prepare(query)
	if err != nil {
		return err
	}
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}

// transact runs f under the write lock and commits if it succeeds.
func (c *session) transact(f func(*session) error) error {
	if err := c.exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	err := f(c)
	if err == nil {
		err = c.exec(`COMMIT`)
	}
	if err != nil && c.exec(`ROLLBACK`) != nil {
		c.discard()
	}
	return err
}

// release returns the connection, if there is one, to its database.
func (c *session) release() error {
	if c.conn == nil {
		return nil
	}
	err := errors.Join(c.closeStatements(), c.conn.Close())
	c.conn = nil
	return err
}

// discard closes a connection whose state is unknown, so that nobody reuses it.
func (c *session) discard() {
	_ = c.closeStatements()
	_ = c.conn.Raw(func(any) error { return driver.ErrBadConn })
	c.conn = nil
}

func (c *session) closeStatements() (err error) {
	for _, stmt := range c.statements {
		err = errors.Join(err, stmt.Close())
	}
	clear(c.statements)
	return err
}
