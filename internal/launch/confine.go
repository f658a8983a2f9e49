package launch

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/launch/confine"
	"github.com/zanjir/zanjir/internal/token"
)

// Confine makes the cell that Run will start the command in, or says why there
// can be none. The client may hold a key or a token.
func (c *Command) Confine(ctx context.Context, client *zanjir.Client) error {
	needs, err := client.Environment(ctx)
	if err != nil {
		return err
	}
	server, err := url.Parse(client.URL)
	if err != nil {
		return err
	}
	if c.cell, err = confine.New(confine.Options{Port: cellPort(server), Hidden: SecretFiles(needs.HiddenFiles)}); err != nil {
		return fmt.Errorf("cannot confine the command: %w", err)
	}
	if os.Geteuid() == 0 && confine.Around() == 0 {
		c.Notice("%s", confine.AsRoot)
	}
	return nil
}

// SecretFiles adds this user's own to the files that a server wants hidden, since
// that server may belong to another home.
func SecretFiles(servers []string) []string {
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

// hideOtherTokens removes each variable that holds a key or another grant's
// token, such as a parent's copy of its own for an SDK.
func (e *environ) hideOtherTokens(own string, notice func(string, ...any)) {
	*e = slices.DeleteFunc(*e, func(entry string) bool {
		found := token.In(strings.ReplaceAll(entry, own, ""))
		name, _, _ := strings.Cut(entry, "=")
		if found {
			notice("%s holds a key or another grant's token, so the confined command does not get it", token.Mask(name))
		}
		return found
	})
}
