package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/turnkeep/turnkeep/internal/pgtest"
)

// A lab is the database server that every system is measured on.
type lab struct {
	options
	cluster *pgtest.Cluster
}

func newLab(o options) (*lab, error) {
	cluster, err := pgtest.New("fsync=on", "synchronous_commit=on", "shared_buffers=1GB", "min_wal_size=1GB", "max_wal_size=8GB", "max_connections=200")
	return &lab{o, cluster}, err
}

// warm writes and drops 400 MB. A new server has yet to create its log files and
// touch its buffers, and whichever system ran first would pay for that.
func (l *lab) warm(ctx context.Context) error {
	return execute(ctx, l.cluster.URL,
		"CREATE TABLE filler (body text)",
		"INSERT INTO filler SELECT repeat('x', 1000) FROM generate_series(1, 400000)",
		"DROP TABLE filler")
}

func execute(ctx context.Context, address string, statements ...string) error {
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, sql := range statements {
		if _, err := conn.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// fresh returns the address of an empty database, in place of the last one.
func (l *lab) fresh(ctx context.Context) (*url.URL, error) {
	if err := execute(ctx, l.cluster.URL, "DROP DATABASE IF EXISTS bench WITH (FORCE)", "CREATE DATABASE bench", "CHECKPOINT"); err != nil {
		return nil, err
	}
	runtime.GC()
	u, err := url.Parse(l.cluster.URL)
	if err == nil {
		u.Path = "/bench"
	}
	return u, err
}

// trial runs a load on a system in an empty database.
func (l *lab) trial(ctx context.Context, ld load, start starter) (_ outcome, err error) {
	u, err := l.fresh(ctx)
	if err != nil {
		return outcome{}, err
	}
	if ld.delay > 0 {
		proxy, proxyErr := startProxy(u.Host, ld.delay)
		if proxyErr != nil {
			return outcome{}, proxyErr
		}
		defer func() { err = errors.Join(err, proxy.Close()) }()
		u.Host = proxy.Addr().String()
	}
	cost := l.meter()
	o, err := ld.run(ctx, u.String(), start)
	if err == nil {
		log.Printf("    accepted in %.2f s, finished in %.2f s; %s", o.accepted.Seconds(), o.finished.Seconds(), cost(o.messages))
	}
	return o, err
}

// meter returns a function that describes the CPU time spent since, per item.
// On a busy machine it is steadier than wall time.
func (l *lab) meter() func(items int) string {
	process, server := processCPU(), l.serverCPU()
	return func(items int) string {
		each := func(d time.Duration) int64 { return d.Microseconds() / int64(items) }
		return fmt.Sprintf("CPU for each: %d µs here, %d µs in PostgreSQL", each(processCPU()-process), each(l.serverCPU()-server))
	}
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// serverCPU adds up the postmaster and its children, ended ones included. It is
// zero where there is no /proc.
func (l *lab) serverCPU() (total time.Duration) {
	time.Sleep(50 * time.Millisecond) // for closed sessions to be counted by their parent
	fields := func(path string) []string {
		data, _ := os.ReadFile(path) // the process may be gone
		return strings.Fields(string(data))
	}
	pidFile := fields(filepath.Join(l.cluster.Dir, "data", "postmaster.pid"))
	if len(pidFile) == 0 {
		return 0
	}
	postmaster := pidFile[0]
	for _, pid := range append(fields(filepath.Join("/proc", postmaster, "task", postmaster, "children")), postmaster) {
		if stat := fields(filepath.Join("/proc", pid, "stat")); len(stat) > 16 {
			for _, field := range stat[13:17] { // utime, stime, cutime and cstime, in hundredths
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * 10 * time.Millisecond
			}
		}
	}
	return total
}
