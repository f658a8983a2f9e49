package launch

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/term"

	"github.com/zanjir/zanjir/internal/agent"
	"github.com/zanjir/zanjir/internal/agent/known"
)

// In a terminal, coding agents do not simply take the placeholder for their key from the
// environment. This file gives it to them in the ways that they do take.

// standInLogins returns the login files that a cell shows in place of the user's, by path.
func (c *Command) standInLogins(placeholders []string) map[string][]byte {
	files := map[string][]byte{}
	env := environ(c.Env)
	for _, key := range known.Keys(placeholder, env.get) {
		if key.Login != "" && slices.Contains(placeholders, key.Variable) && !slices.Contains(c.cell.Env, key.Variable) {
			files[key.Login] = key.Content
		}
	}
	return files
}

// maxSettings bounds an agent's settings that are read to approve a key in them.
const maxSettings = 64 << 20

// approveKeys notes in an agent's settings, in the private layer, that the placeholder is to be used.
// Where it cannot, the agent will ask, and the user is told what to answer.
func (c *Command) approveKeys(env environ) {
	for _, key := range known.Keys(placeholder, env.get) {
		if key.Approve == nil || env.get(key.Variable) != placeholder {
			continue
		}
		asked := known.IsAgent(filepath.Base(c.args[0])) && term.IsTerminal(int(c.Streams[0].Fd()))
		if c.approveKey(key) != nil && asked {
			c.Notice("if the agent asks whether to use the key %s, answer yes: the gateway puts the real one in its place", placeholder)
		}
	}
}

func (c *Command) approveKey(key agent.Key) error {
	if c.cell == nil {
		return errors.ErrUnsupported // The user's own file is not ours to change.
	}
	file, err := c.cell.OpenInLayer(key.Settings, os.O_RDONLY)
	var old []byte
	if err == nil {
		defer file.Close()
		old, err = io.ReadAll(io.LimitReader(file, maxSettings))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	approved, err := key.Approve(old)
	if err != nil || approved == nil {
		return err
	}
	if file, err = c.cell.OpenInLayer(key.Settings, os.O_WRONLY|os.O_CREATE|os.O_TRUNC); err != nil {
		return err
	}
	_, err = file.Write(approved)
	return errors.Join(err, file.Close())
}
