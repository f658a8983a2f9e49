package config

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

const (
	// defaultApprovalWait is under the 60 s after which MCP clients give up on a call, so that an agent reads our denial.
	defaultApprovalWait = 50 * time.Second
	defaultBodyLimit    = 16 << 20
	maxBodyLimit        = 1 << 30
)

// Load reads zanjir.yaml and services/*.yaml in home, all of them optional.
// An error begins with the file, line and column of its cause.
func Load(home string) (*Config, error) { return LoadWith(home, Stored{}) }

// LoadWith is Load with what the database adds.
func LoadWith(home string, stored Stored) (*Config, error) { return loadBoth(home, nil, stored) }

// loadBoth also makes sure that the files load alone, as they must before a node opens its database.
func loadBoth(home string, drafts map[string][]byte, stored Stored) (*Config, error) {
	c, err := loadWith(home, drafts, stored)
	if err != nil || len(stored.Services) == 0 {
		return c, err
	}
	if _, err := loadWith(home, drafts, Stored{}); err != nil {
		return nil, fmt.Errorf("%w (a file cannot name a service that is in the database)", err)
	}
	return c, nil
}

func loadWith(home string, drafts map[string][]byte, stored Stored) (*Config, error) {
	home, err := filepath.Abs(home)
	if err != nil {
		return nil, err
	}
	// First, so that an edit during the reading shows as one.
	stamp := Stamp(home)
	paths, err := files(home)
	if err != nil {
		return nil, err
	}
	texts := map[string][]byte{}
	maps.Copy(texts, drafts)
	for name, text := range stored.Services {
		texts[StoredPath(name)] = []byte(text)
	}
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		if !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	d := &decoder{home: home, drafts: texts, logins: stored.Logins}
	root := &node{shape: mapping}
	for _, path := range paths {
		for _, document := range d.readYAML(path) {
			d.merge(root, document)
		}
	}

	d.secretCommands(root.get("commands"))
	c := &Config{Stamp: stamp, Revision: stored.Revision, profiles: map[string]Profile{}}
	c.Elsewhere = slices.DeleteFunc(append(paths, filepath.Join(home, "services")), func(path string) bool {
		_, notLink := os.Readlink(path)
		return notLink != nil
	})
	if wait := root.get("approval_wait"); d.text(wait) != "0" && d.text(wait) != "0s" {
		c.ApprovalWait = d.span(wait, defaultApprovalWait)
	}
	c.Webhook = d.webhook(root.get("approval_webhook"))
	c.Alerts = d.alerts(root.get("alerts"))
	c.Witnesses = d.witnesses(root.get("witnesses"))
	d.network(&c.Network, root.get("network"))
	c.Limits = d.limits(root.get("limits"))
	c.Connections = int64(d.count(root.get("limits").get("connections"), defaultConnections))
	bodyLimit := d.size(root.get("limits").get("body"), defaultBodyLimit)
	c.Memory = d.size(root.get("limits").get("memory"), 3*max(bodyLimit, defaultBodyLimit))
	options := catalog.Options{BodyLimit: bodyLimit, OnwardProxy: c.Network.Proxy != nil}
	c.Catalog = d.catalog(options, root.get("services"))
	for _, p := range d.pairs(root.get("profiles")) {
		c.profiles[p.key.text] = d.profile(c, p.value)
	}
	for _, p := range d.pairs(root.get("services")) {
		d.checkCommandsList(c, p.value.get("mcp").get("allow"))
	}
	c.OIDC = d.providers(c, root.get("oidc"))
	c.addCodingProfile()
	for _, p := range d.pairs(root.get("profiles")) {
		for _, rule := range d.pairs(p.value.get("subagents")) {
			d.check(rule.value, c.CheckSubagentRule(rule.key.text, d.text(rule.value)))
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	meaning, err := json.Marshal([]any{root.meaning(), strings.Fields(string(c.Network.Roots))})
	sum := sha256.Sum256(meaning)
	c.Version = hex.EncodeToString(sum[:6])
	return c, err
}

// Stamp returns a text that changes whenever a file that Load reads does.
func Stamp(home string) string {
	paths, _ := files(home) // What cannot be read is missing from the stamp.
	var stamp strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, info.Name(), info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}

// files takes .yml as well, since a file that is passed over in silence would
// leave its service's host to the built-in scopes.
func files(home string) ([]string, error) {
	var paths []string
	for _, dir := range []string{home, filepath.Join(home, "services")} {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read the configuration: %w", err)
		}
		for _, entry := range entries {
			name := strings.ToLower(entry.Name())
			extension := filepath.Ext(name)
			if (extension == ".yaml" || extension == ".yml") && name[0] != '.' && (dir != home || name == "zanjir"+extension) {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return paths, nil
}

// merge adds a document to root. Each service, profile and setting is given once.
func (d *decoder) merge(root, document *node) {
	d.keys(document, "services", "profiles", "network", "limits", "approval_wait", "approval_webhook", "alerts", "oidc",
		"commands", "witnesses")
	add := func(to *node, p pair) {
		if first := to.pair(p.key.text); first != nil {
			d.fail(p.key, "this is already defined at %s: remove one, or rename it", first.key.at)
		}
		to.pairs = append(to.pairs, p)
	}
	for _, section := range d.pairs(document) {
		if section.value.shape == nothing {
			continue
		}
		if slices.Contains([]string{"approval_wait", "alerts", "witnesses"}, section.key.text) {
			add(root, section)
			continue
		}
		for _, p := range d.pairs(section.value) {
			if root.get(section.key.text) == nil {
				add(root, pair{section.key, &node{at: section.value.at, shape: mapping}})
			}
			add(root.get(section.key.text), p)
		}
	}
}

func (d *decoder) network(network *Network, n *node) {
	d.keys(n, "allow_private", "ca_file", "proxy")
	for _, item := range d.list(n.get("allow_private")) {
		prefix, err := netip.ParsePrefix(d.text(item))
		if addr, notAddr := netip.ParseAddr(d.text(item)); notAddr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			d.fail(item, "expected an address or a CIDR range, such as 10.0.0.0/8")
		}
		network.AllowPrivate = append(network.AllowPrivate, prefix.Masked())
	}
	if file := n.get("ca_file"); d.text(file) != "" {
		roots, err := textfile.Read(credential.Path(d.text(file), d.home))
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		pool, poolErr := x509.SystemCertPool()
		if poolErr != nil {
			d.fail(file, "the system's certificates cannot be read: %v", poolErr)
		} else if err != nil {
			d.fail(file, "ca_file cannot be read (%v): give the path of a PEM file, whole or relative to %s", err, d.home)
		} else if !pool.AppendCertsFromPEM(roots) {
			d.fail(file, "ca_file holds no certificate: give a PEM file, with a BEGIN CERTIFICATE line")
		}
		network.Roots = roots
		network.RootCAs = pool
	}
	if proxy := n.get("proxy"); d.text(proxy) != "" {
		u, err := url.Parse(d.text(proxy))
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
			d.fail(proxy, "expected a proxy's URL, such as http://proxy.example.com:3128")
		}
		network.Proxy = u
	}
}

const defaultConnections = 2048

func (d *decoder) limits(n *node) task.Limits {
	d.keys(n, "depth", "grants", "steps", "task_life", "body", "connections", "memory")
	return task.Limits{
		Depth:  d.count(n.get("depth"), task.DefaultLimits.Depth),
		Grants: d.count(n.get("grants"), task.DefaultLimits.Grants),
		Steps:  d.count(n.get("steps"), task.DefaultLimits.Steps),
		Life:   d.span(n.get("task_life"), task.DefaultLimits.Life),
	}
}

func (d *decoder) size(n *node, fallback int64) int64 {
	if n == nil {
		return fallback
	}
	size, err := humanize.ParseBytes(d.text(n))
	if err != nil || size < 1 || size > maxBodyLimit || strings.Contains(n.text, ",") {
		d.fail(n, "expected a size of up to 1GiB, without commas, such as 16MiB")
	}
	return int64(size)
}
