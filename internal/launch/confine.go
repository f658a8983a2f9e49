package launch

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch/confine"
)

// A Confinement describes the cell of one command.
type Confinement struct {
	// Its paths may be relative to the command's folder, or begin with ~ or a variable.
	zanjir.Confinement
	// Publish lists ports of the command's that are reached from the host's loopback.
	Publish []int
	// Stored names the variables that hold a stored secret.
	Stored []string
	// Layers is where the private layers are kept. The default is in this user's zanjir home.
	Layers string
	// Seed, if set, is another such folder, whose layers this command's start from.
	Seed string
	// Folders are made writable where that is possible.
	Folders []string
	// Shared is a zanjir home in which the command has files of its own. Read may name those.
	Shared home.Dir
	// Detached keeps the command from this process's terminal.
	Detached bool
	// Holds lists the grant's permissions. If it is nil, the server is asked.
	Holds []string
	// Server is the gateway's URL.
	Server string
	Needs  *zanjir.Environment
}

// A CannotConfineError says why there can be no cell, whatever is opened.
type CannotConfineError struct{ Err error }

func (e *CannotConfineError) Error() string { return "cannot confine the command: " + e.Err.Error() }
func (e *CannotConfineError) Unwrap() error { return e.Err }

// A cell is a command's confinement, with what the launcher holds for it outside.
type cell struct {
	*confine.Cell
	Confinement
	port int
	// published listens on the host's loopback.
	published []net.Listener
	// dropped names the variables that look like credentials.
	dropped []string
}

// Confine makes the cell that the command will start in, or says why there can be none.
func (c *Command) Confine(how Confinement) (err error) {
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	server, err := url.Parse(how.Server)
	if err != nil {
		return err
	}
	c.cell = &cell{Confinement: how, port: cellPort(server)}
	if err := c.cell.publish(); err != nil {
		return err
	}
	o, err := c.cellOptions()
	if err != nil {
		return err
	}
	c.cell.Cell, err = confine.New(o)
	if _, named := errors.AsType[*confine.PathError](err); err != nil && !named {
		return &CannotConfineError{err}
	}
	return err
}

func (c *Command) cellOptions() (o confine.Options, err error) {
	o = confine.Options{Port: c.cell.port, Env: c.Env, Layers: c.cell.Layers, Streams: c.Streams}
	o.Secrets = secretFiles(c.cell.Needs.HiddenFiles)
	o.Seed = c.cell.Seed
	o.Folders = c.cell.Folders
	o.Detached = c.cell.Detached
	if shared := c.cell.Shared; shared != "" {
		o.Secrets = slices.DeleteFunc(o.Secrets, func(path string) bool { return path == string(shared) })
		o.Secrets = append(o.Secrets, shared.Own()...)
		o.Hide = []string{string(shared)}
	}
	if o.Folder, err = filepath.Abs(c.Dir); err != nil {
		return o, fmt.Errorf("finding the working folder: %w", err)
	}
	if o.Layers == "" {
		dir, err := home.Default()
		if err != nil {
			return o, err
		}
		o.Layers = dir.Layers()
	}
	// What a layer holds is for the runs in its own folder.
	o.Secrets = append(o.Secrets, o.Layers)
	absolute := func(names []string) (paths []string) {
		for _, name := range names {
			paths = append(paths, environ(c.Env).path(o.Folder, name))
		}
		return paths
	}
	o.Write = absolute(c.cell.Write)
	o.Sockets = absolute(c.cell.Socket)
	if err := c.makeFiles(c.cell.Needs); err != nil {
		return o, err
	}
	o.Read = append(absolute(c.cell.Read), c.files)
	o.StandIns = c.standInLogins(c.cell.Needs.Placeholders)
	o.Replace, err = c.systemFiles()
	return o, err
}

// path makes a name absolute as a shell in a folder would, since a profile's has passed through none.
func (e environ) path(folder, name string) string {
	first, rest, _ := strings.Cut(name, "/")
	if first == "~" {
		first = "$HOME"
	}
	if variable, ok := strings.CutPrefix(first, "$"); ok && e.get(variable) != "" {
		name = filepath.Join(e.get(variable), rest)
	}
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(folder, name)
}

// systemFiles writes what the cell has in place of the system's files, for the
// programs that read no variable: names lead to our resolver, and our CA is a root.
func (c *Command) systemFiles() (map[string]string, error) {
	host, _ := os.Hostname()
	resolver, _, _ := net.SplitHostPort(confine.ResolverAddress)
	replace := map[string]string{}
	for path, content := range map[string]string{
		"/etc/resolv.conf": "nameserver " + resolver + "\n",
		"/etc/hosts":       "127.0.0.1 localhost " + host + "\n::1 localhost ip6-localhost\n",
	} {
		replace[path] = filepath.Join(c.files, filepath.Base(path))
		if err := os.WriteFile(replace[path], []byte(content), 0o644); err != nil {
			return nil, err
		}
	}
	for _, path := range systemBundles {
		replace[path] = filepath.Join(c.files, bundleFile)
	}
	store := filepath.Join(c.files, "nssdb")
	if home := environ(c.Env).get("HOME"); filepath.IsAbs(home) {
		replace[filepath.Join(home, ".pki/nssdb")] = store
	}
	return replace, writeNSS(store, []byte(c.cell.Needs.CA))
}

// secretFiles adds this user's own to the files that a server wants hidden, since
// that server may belong to another home.
func secretFiles(servers []string) []string {
	// A server on another kind of system names paths that mean nothing here.
	files := slices.DeleteFunc(slices.Clone(servers), func(path string) bool { return !filepath.IsAbs(path) })
	if dir, err := home.Default(); err == nil {
		files = append(files, dir.Private()...)
	}
	return files
}

// cellPort is where the gateway appears in a cell: at its own port, if a user may listen there.
func cellPort(server *url.URL) int {
	if port := confine.Around(); port != 0 {
		return port
	}
	if port, _ := strconv.Atoi(server.Port()); port >= 1024 {
		return port
	}
	return 7400
}

func (c *cell) close() {
	for _, listener := range c.published {
		_ = listener.Close()
	}
	if c.Cell != nil {
		c.Close()
	}
}

// CanConfine builds a cell as a launch in a folder would, and takes it down.
func CanConfine(folder string, needs *zanjir.Environment) error {
	layers, err := os.MkdirTemp("", dirPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(layers)
	c := newCommand("", nil)
	c.Dir = folder
	defer c.Close()
	return c.Confine(Confinement{Needs: needs, Layers: layers})
}

// explain tells, once the command has ended, of writes that went elsewhere. If it
// failed, that may be our doing, so it also tells what was withheld and what opens it.
func (c *Command) explain(failed bool) {
	report := c.cell.Report
	for _, note := range report.Notes {
		c.Notice("%s", note)
	}
	if !failed {
		return
	}
	c.Notice("the command failed, and was confined. If that is why:")
	c.Notice("  --write PATH   only the working folder is really writable, but not git's hooks and " +
		"configuration, or agents' and editors' settings")
	hint := func(flag, what string, names []string) {
		if len(names) > 0 {
			c.Notice("  %-14s %s: %s", flag, what, strings.Join(names, ", "))
		}
	}
	var hidden []string
	for _, path := range report.Hidden {
		hidden = append(hidden, strings.Replace(path, environ(c.Env).get("HOME")+"/", "~/", 1))
	}
	hint("--read PATH", "hidden", hidden)
	hint("--env NAME", "withheld", c.cell.dropped)
	hint("--socket PATH", "refused", report.Sockets)
}
