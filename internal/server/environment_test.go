package server_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
	"github.com/zanjir/zanjir/internal/server"
	"github.com/zanjir/zanjir/internal/server/servertest"
)

func TestTheDatabasesPasswordIsHiddenFromCommands(t *testing.T) {
	database, file := pgtest.Database(t), filepath.Join(t.TempDir(), "pgpass")
	t.Setenv("PGPASSWORD", "planted")
	t.Setenv("PGPASSFILE", file)
	for _, url := range []string{"", database} {
		env := servertest.New(t, "", func(o *server.Options) { o.Database = url }).Node.Environment()
		if used := url != ""; slices.Contains(env.Hidden, "PGPASSWORD") != used || slices.Contains(env.HiddenFiles, file) != used {
			t.Errorf("with the database %q, these are hidden: %q, %q", url, env.Hidden, env.HiddenFiles)
		}
	}
}

func TestThePathIsNotHiddenWhenAToolIsGivenIt(t *testing.T) {
	const config = `
services:
  tools:
    mcp:
      command: [tool]
      env: {PATH: "env:PATH", TOOL_KEY: "env:TOOL_KEY"}
`
	if hidden := servertest.New(t, config).Node.Environment().Hidden; !slices.Equal(hidden, []string{"TOOL_KEY"}) {
		t.Errorf("these are hidden: %q", hidden)
	}
}
