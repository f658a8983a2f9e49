package pgtest

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// Pooled returns the URL of an empty database behind a PgBouncer with these lines of settings.
func Pooled(t testing.TB, settings string) string {
	t.Helper()
	program := testenv.Program(t, "pgbouncer")
	u := must.Get(url.Parse(Database(t)))
	password, _ := u.User.Password()
	spare := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	// No other user can enter a t.TempDir.
	dir := must.Get(os.MkdirTemp("", "zanjir-pgbouncer-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must.Do(t, handOver(dir))
	text := fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%s\n[pgbouncer]\n"+
		"listen_addr = 127.0.0.1\nlisten_port = %d\n"+
		"unix_socket_dir =\nauth_type = plain\nauth_file = users\n%s\n", u.Port(), spare.Addr().(*net.TCPAddr).Port, settings)
	must.Do(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), []byte(text), 0o644))
	must.Do(t, os.WriteFile(filepath.Join(dir, "users"), fmt.Appendf(nil, "\"zanjir\" %q\n", password), 0o644))
	u.Host = spare.Addr().String()
	must.Do(t, spare.Close())
	cmd := exec.CommandContext(t.Context(), program, "pgbouncer.ini")
	cmd.Dir = dir
	cmd.SysProcAttr = unprivileged()
	must.Do(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	must.Eventually(t, "PgBouncer to listen", func() bool { return Exec(t.Context(), u.String(), "SELECT 1") == nil })
	return u.String()
}
