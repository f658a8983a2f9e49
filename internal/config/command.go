package config

import (
	"os/exec"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/credential"
)

const defaultCommandTTL = 5 * time.Minute

// secretCommands reads the programs that exec: sources name.
func (d *decoder) secretCommands(n *node) {
	d.commands = map[string]credential.Source{}
	for _, p := range d.pairs(n) {
		d.keys(p.value, "command", "ttl")
		command := d.need(p.value, "command")
		var words []string
		for _, item := range d.list(command) {
			words = append(words, d.text(item))
		}
		if len(words) == 0 || command.shape == scalar && strings.Contains(command.text, " ") {
			d.fail(command, "a command is a list, as no shell reads it: write it like [vault, kv, get, -field=key, secret/app]")
			return
		}
		if strings.ContainsAny(words[0], `/\`) {
			words[0] = credential.Path(words[0], d.home)
		}
		// It is found once, so that nothing which appears on PATH later can stand in for it.
		program, err := exec.LookPath(words[0])
		if err != nil {
			d.fail(command, "the program cannot be found or run: give its whole path")
		}
		words[0] = program
		ttl := d.span(p.value.get("ttl"), defaultCommandTTL)
		d.commands[p.key.text] = credential.CommandSource(p.key.text, words, d.home, ttl)
	}
}

func (d *decoder) commandSource(n *node, name string) credential.Source {
	source, known := d.commands[name]
	if !known {
		d.fail(n, "exec: takes the name of an entry under commands, such as {NAME: {command: [PROGRAM, ARGUMENT…]}}")
	}
	return source
}
