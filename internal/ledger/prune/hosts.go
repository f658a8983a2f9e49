package prune

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/view"
)

// Hosts are the records of one pruned task's hosts, by key. They let a question about a host still find the task.
type Hosts map[string][]byte

func hostsOf(s *task.State) Hosts {
	hosts := Hosts{}
	for _, host := range view.PrunedHosts(s) {
		record, _ := json.Marshal(host) // It holds only text, numbers and times.
		hosts[view.PrunedHostsFolder+host.Target+"/"+host.TaskID] = record
	}
	return hosts
}

// Digest commits to every key and value. It is zero if there are none.
func (h Hosts) Digest() task.Hash {
	if len(h) == 0 {
		return task.Hash{}
	}
	sum := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(h)) {
		fmt.Fprintf(sum, "%d:%s%d:%s", len(key), key, len(h[key]), h[key])
	}
	return task.Hash(sum.Sum(nil))
}

// HostsAmong picks those of all pruned tasks from a ledger's records.
func HostsAmong(records map[string][]byte) map[task.ID]Hosts {
	byTask := map[task.ID]Hosts{}
	for key, record := range records {
		if !strings.HasPrefix(key, view.PrunedHostsFolder) {
			continue
		}
		id := task.ID(path.Base(key))
		if byTask[id] == nil {
			byTask[id] = Hosts{}
		}
		byTask[id][key] = record
	}
	return byTask
}
