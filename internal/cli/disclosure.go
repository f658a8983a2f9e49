package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task"
)

const maxHostsNamed = 8

// A disclosure learns what a bundle tells its reader, from the bytes that are written to it.
type disclosure struct {
	partial []byte

	principal        string
	salted           bool
	grants, withheld int
	// actions counts those that are shown, by host.
	actions map[string]int
}

func (d *disclosure) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		d.partial = append(d.partial, line...)
		if bytes.HasSuffix(line, []byte("\n")) {
			d.see(d.partial)
			d.partial = d.partial[:0]
		}
	}
	return len(p), nil
}

func (d *disclosure) see(text []byte) {
	var line struct {
		Kind, Withheld string
		Body           struct {
			Principal, Target string
			Seed              string `json:"seed_sha256"`
		}
	}
	// Checking the bundle is for `zanjir verify`.
	_ = json.Unmarshal(text, &line)
	switch kind, _ := task.KindNamed(line.Kind); {
	case kind == task.KindOpened:
		d.principal = line.Body.Principal
		d.salted = line.Body.Seed != ""
		d.grants = 1
		d.actions = map[string]int{}
	case kind == task.KindGranted:
		d.grants++
	case kind == task.KindAction && line.Withheld != "":
		d.withheld++
	case kind == task.KindAction && d.actions != nil:
		d.actions[line.Body.Target]++
	}
}

func (d *disclosure) sentences() []string {
	said := []string{fmt.Sprintf("it discloses the principal %s, its ceiling, the task's purpose, labels and parameters, "+
		"and the permissions and steps of every grant (%d)", d.principal, d.grants)}
	var hosts []string
	for _, host := range slices.Sorted(maps.Keys(d.actions)) {
		hosts = append(hosts, fmt.Sprintf("%s (%d)", cmp.Or(host, "no host"), d.actions[host]))
	}
	if len(hosts) > maxHostsNamed {
		hosts = append(hosts[:maxHostsNamed], fmt.Sprintf("and %d more", len(hosts)-maxHostsNamed))
	}
	if len(hosts) == 0 {
		said = append(said, "it shows no action")
	} else {
		said = append(said, "it discloses the path and fields of every action on "+strings.Join(hosts, ", "))
	}
	switch {
	case len(hosts) > 1:
		said = append(said, "for another party, add --target HOST to withhold the actions on all other hosts")
	case d.withheld > 0 && d.salted:
		said = append(said, fmt.Sprintf("it withholds the actions on other hosts (%d)", d.withheld))
	case d.withheld > 0:
		said = append(said, fmt.Sprintf("it withholds the actions on other hosts (%d), but the task is older "+
			"than salts, so a reader can confirm an exact guess at one", d.withheld))
	}
	return said
}
