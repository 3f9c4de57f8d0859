package pgtest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// ErrNotInstalled reports that a program is not on this machine.
var ErrNotInstalled = errors.New("not installed")

// A Cluster is a throwaway PostgreSQL server on the loopback interface.
type Cluster struct {
	URL string // of a superuser; it survives restarts
	Dir string // holds the data directory "data" and the server's "log"

	port     int
	pgCtl    string
	reaper   *exec.Cmd
	lifeline io.Closer
}

// New creates and starts a cluster. It has PostgreSQL's defaults, fsync
// included, but for settings such as "shared_buffers=1GB".
func New(settings ...string) (_ *Cluster, err error) {
	bin, err := binDir()
	if err != nil {
		return nil, err
	}
	c := &Cluster{pgCtl: filepath.Join(bin, "pg_ctl")}
	if c.port, err = freePort(); err != nil {
		return nil, err
	}
	c.URL = urlOf(c.port)
	if c.Dir, err = os.MkdirTemp("", "turnkeep-pg-"); err != nil {
		return nil, err
	}
	if err := c.startReaper(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.Dir))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.Close())
		}
	}()

	if err := c.run(filepath.Join(bin, "initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"); err != nil {
		return nil, err
	}
	conf := fmt.Sprintf("port=%d\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\n%s\n", c.port, strings.Join(settings, "\n"))
	if err := os.WriteFile(filepath.Join(c.Dir, "data", "postgresql.auto.conf"), []byte(conf), 0o600); err != nil {
		return nil, err
	}
	return c, c.Start()
}

// startReaper starts the process that cleans up. It acts when its input ends,
// which also happens if this process panics or is killed.
func (c *Cluster) startReaper() (err error) {
	const script = `read _
		[ -f pgbouncer.pid ] && kill "$(cat pgbouncer.pid)"
		"$1" stop -D data -m immediate
		cd / && rm -rf "$2"`
	if c.reaper, err = c.command("sh", "-c", script, "sh", c.pgCtl, c.Dir); err != nil {
		return err
	}
	if c.lifeline, err = c.reaper.StdinPipe(); err != nil {
		return err
	}
	return c.reaper.Start()
}

// Start starts a server that has crashed, and waits until it has recovered.
func (c *Cluster) Start() error { return c.run(c.pgCtl, "start", "-D", "data", "-l", "log") }

// Crash stops the server at once, with no checkpoint.
func (c *Cluster) Crash() error { return c.run(c.pgCtl, "stop", "-D", "data", "-m", "immediate") }

// Restart is [Cluster.Crash] followed by [Cluster.Start].
func (c *Cluster) Restart() error {
	if err := c.Crash(); err != nil {
		return err
	}
	return c.Start()
}

// Close stops the server and removes its files.
func (c *Cluster) Close() error { return errors.Join(c.lifeline.Close(), c.reaper.Wait()) }

// PgBouncer puts a pooler in transaction mode in front of the cluster, until
// the cluster is closed, and returns its URL. It may be called once.
func (c *Cluster) PgBouncer() (url string, err error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return "", fmt.Errorf("pgbouncer is %w", ErrNotInstalled)
		}
	}
	port, err := freePort()
	if err != nil {
		return "", err
	}
	// Round robin moves a client to another server connection at every chance.
	conf := fmt.Sprintf(`[databases]
postgres = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
logfile = log
pidfile = pgbouncer.pid
`, c.port, port)
	if err := os.WriteFile(filepath.Join(c.Dir, "pgbouncer.ini"), []byte(conf), 0o644); err != nil {
		return "", err
	}
	if err := c.run(program, "-d", "pgbouncer.ini"); err != nil {
		return "", err
	}
	return urlOf(port), awaitPort(port)
}

func (c *Cluster) command(program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = c.Dir
	return cmd, detach(cmd)
}

func (c *Cluster) run(program string, args ...string) error {
	cmd, err := c.command(program, args...)
	if err != nil {
		return err
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(c.Dir, "log")) // absent before the first start
		return fmt.Errorf("%s: %w\n%s%s", cmd, err, out, log)
	}
	return nil
}

// binDir finds the server's programs, which Debian keeps off the PATH.
func binDir() (string, error) {
	if path, err := exec.LookPath("pg_ctl"); err == nil {
		return filepath.Dir(path), nil
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl"); len(paths) > 0 {
		return filepath.Dir(paths[len(paths)-1]), nil
	}
	return "", fmt.Errorf("the PostgreSQL server is %w", ErrNotInstalled)
}

func urlOf(port int) string {
	return fmt.Sprintf("postgres://postgres@127.0.0.1:%d/postgres?sslmode=disable", port)
}

func freePort() (int, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return l.Addr().(*net.TCPAddr).Port, l.Close()
}

func awaitPort(port int) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err == nil {
			return conn.Close()
		}
		if time.Now().After(deadline) {
			return err
		}
	}
}
