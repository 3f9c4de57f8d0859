//go:build unix

package sqlite_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/turnkeep/turnkeep/store/sqlite"
)

// unprivileged runs the rest of the test as a user whom file modes bind, and
// returns a directory of that user's.
func unprivileged(t *testing.T) (dir string) {
	const nobody = 65534
	if os.Geteuid() == 0 {
		if err := syscall.Seteuid(nobody); err != nil {
			t.Skipf("file modes do not bind root, and it cannot become another user: %v", err)
		}
		t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
	}
	dir, err := os.MkdirTemp("", "turnkeep-")
	if err != nil {
		t.Skipf("this user has no temporary directory: %v", err)
	}
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func TestMissingPermissionsAreNamedAndCanBeMended(t *testing.T) {
	dir := unprivileged(t)
	path := filepath.Join(dir, "bot.db")
	for _, c := range []struct {
		what string
		mode os.FileMode
		want string
	}{
		{dir, 0o500, "permission denied"}, // there is no file yet
		{dir, 0o500, "their directory"},
		{path, 0o400, "read-only"},
		{path, 0, "able to write the file"},
	} {
		must(t, os.Chmod(c.what, c.mode))
		if _, err := sqlite.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s at mode %o: got error %v, want one with %q", c.what, c.mode, err, c.want)
		}
		must(t, os.Chmod(c.what, 0o700))
		s := open(t, path)
		op := put("count", "")
		op.Version = read(t, s, op.Key).Version
		apply(t, s, op)
		must(t, s.Close())
	}
}

func TestAPathThroughALinkNamesTheFileThatTheShellMeans(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "current")
	must(t, os.MkdirAll(filepath.Join(dir, "releases", "1"), 0o700))
	must(t, os.Symlink("releases/1", link))
	apply(t, open(t, filepath.Join(dir, "releases", "bot.db")), put("key", "value"))
	t.Chdir(link)
	for _, path := range []string{"../bot.db", link + "/../bot.db"} {
		if got := read(t, open(t, path), "key").Value; string(got) != "value" {
			t.Errorf("%s opened another database", path)
		}
	}
}
