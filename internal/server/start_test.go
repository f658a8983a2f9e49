package server_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func refusedStart(t *testing.T, dir home.Dir, mentions string) {
	t.Helper()
	node, err := server.Start(t.Context(), server.Options{Home: dir, Listen: "127.0.0.1:0"})
	if err == nil {
		t.Fatalf("the server started (%v), want an error that mentions %q", node.Close(), mentions)
	} else if !strings.Contains(err.Error(), mentions) {
		t.Errorf("%q does not mention %q", err, mentions)
	}
}

// usedHome returns the home of a server that has run and stopped.
func usedHome(t *testing.T) home.Dir {
	dir := home.Dir(t.TempDir())
	node, err := server.Start(t.Context(), server.Options{Home: dir, Listen: "127.0.0.1:0"})
	must.Do(t, err)
	must.Do(t, node.Close())
	return dir
}

func TestASecondServerOnOneHomeIsRefused(t *testing.T) {
	s := servertest.New(t, "")
	refusedStart(t, s.Home, "another zanjir server")
	s.Open()
}

func TestABadHomeStopsTheServerAndIsLeftAsItIs(t *testing.T) {
	otherKey, err := os.ReadFile(usedHome(t).MasterKey())
	must.Do(t, err)
	write := func(path string, content []byte) error { return os.WriteFile(path, content, 0o600) }
	for name, test := range map[string]struct {
		spoil    func(home.Dir) error
		mentions string
	}{
		"another master key": {func(d home.Dir) error { return write(d.MasterKey(), otherKey) }, "master"},
		"no master key":      {func(d home.Dir) error { return os.Remove(d.MasterKey()) }, "master"},
		"an empty database":  {func(d home.Dir) error { return write(d.Database(), nil) }, "damaged"},
		"half a database":    {func(d home.Dir) error { return os.Truncate(d.Database(), 8192) }, "damaged"},
		"a wrong setting":    {func(d home.Dir) error { return write(filepath.Join(string(d), "zanjir.yaml"), []byte("\nservces: {}")) }, "zanjir.yaml:2:1"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := usedHome(t)
			must.Do(t, test.spoil(dir))
			stored := func() []byte {
				database, _ := os.ReadFile(dir.Database())
				key, _ := os.ReadFile(dir.MasterKey())
				return append(database, key...)
			}
			before := stored()
			if refusedStart(t, dir, test.mentions); !bytes.Equal(stored(), before) {
				t.Error("the database or the master key changed")
			}
		})
	}
}

func TestAnEmptyOwnerKeyAsksForANewOne(t *testing.T) {
	s := servertest.New(t, "")
	old := s.Owner.Credential
	must.Do(t, os.Truncate(s.Home.OwnerKey(), 0))
	s.Restart()
	s.Open()
	if _, err := s.Owner.As(old).Self(t.Context()); err == nil {
		t.Error("the old key still works")
	}
}

func TestABadReloadLeavesTheOldConfigurationInForce(t *testing.T) {
	s := servertest.New(t, `services: {mail: {url: "https://mail.example", routes: [{match: "GET /", scope: mail.read}]}}`)
	s.WriteConfig("services: {mail: {url: nowhere}}")
	if err := s.Node.Reload(); err == nil || !strings.Contains(err.Error(), "zanjir.yaml:1:") {
		t.Errorf("got %v, want the place of the fault", err)
	}
	s.Open("mail.read")
}
