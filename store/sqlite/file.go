package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	sqlite3 "modernc.org/sqlite/lib"
)

// Taken as a file name, a connection string would open a new, empty database
// beside the one that was meant.
var connectionString = regexp.MustCompile(`^file:|^\w{2,}://|\?\w+=`)

// locate returns the driver's URI for the file at path, which it creates if need be.
func locate(path string) (string, error) {
	if path == "" || path == ":memory:" {
		return "", fmt.Errorf("path %q names no file; for a store in memory use package memory", path)
	}
	if connectionString.MatchString(path) { // not quoted: it may hold a password
		return "", errors.New("the path looks like a connection string, want a file name; for settings of your own pass a *sql.DB to New")
	}
	if err := create(path); err != nil {
		return "", err
	}
	abs, err := absolute(path)
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(abs), "/"), RawQuery: "mode=rw"}
	return uri.String(), err
}

// absolute is [filepath.Abs], except that ".." leaves a linked directory as the
// operating system has it do.
func absolute(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(path, "..") {
		return filepath.Abs(path)
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir + string(filepath.Separator) + path)
}

// creating keeps a file from being opened as a database while create still has
// it open: closing any descriptor drops all of a process's locks on a file.
var creating sync.Mutex

// create makes the file, because SQLite would make it readable by everyone.
// The log files take their mode from it.
func create(path string) error {
	creating.Lock()
	defer creating.Unlock()
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// checkWritable asks before the first read. SQLite opens a read-only file
// without complaint, and reading it would leave read-only log files behind.
func checkWritable(ctx context.Context, db *sql.DB) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(driverConn any) error {
		c, ok := driverConn.(interface{ IsReadOnly(string) (bool, error) })
		if !ok { // the host has wrapped the driver
			return nil
		}
		readOnly, err := c.IsReadOnly("main")
		if readOnly {
			return errors.New("the database is read-only; the process must be able to write it")
		}
		return err
	})
}

// explain adds the mend to SQLite's errors about permissions, which name no cause.
func explain(err error) error {
	if code := codeOf(err); code == sqlite3.SQLITE_CANTOPEN || code == sqlite3.SQLITE_READONLY {
		return fmt.Errorf("%w; the process must be able to write the file, its -wal and -shm files and their directory", err)
	}
	return err
}
