package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// A file is YAML that is written for people: a route to a line, with comments.
// What comes from a description is quoted, or is kept to one line of a comment.
type file struct{ strings.Builder }

func (f *file) line(format string, args ...any) { fmt.Fprintf(f, format+"\n", args...) }

func comment(text string) string { return fmt.Sprintf("# %.300s", plain.Line(text)) }

func (d *description) config(o Options, leftOut []Omission) []byte {
	var f file
	f.line("%s", comment(fmt.Sprintf("%s, imported from %s.", cmp.Or(d.title, "An API"), d.format)))
	f.line("services:\n  %q:\n    url: %q", o.Name, d.base)
	if o.Secret != "" {
		f.line("    credential: %s", d.auth.credential(o.Secret))
	} else {
		f.line("    # credential: %s", d.auth.credential(o.Name+"-token"))
	}
	f.line("    routes:")
	routed := slices.DeleteFunc(slices.Clone(d.operations), func(op *operation) bool { return op.match == "" })
	for _, op := range routed {
		if op.why != "" {
			op.scope = catalog.NoScope
		}
	}
	slices.SortStableFunc(routed, func(a, b *operation) int {
		return cmp.Or(strings.Compare(a.scope, b.scope), strings.Compare(a.path, b.path), strings.Compare(a.method, b.method))
	})
	for i, op := range routed {
		if i > 0 && routed[i-1].scope != op.scope {
			f.line("")
		}
		note := ""
		if op.id != "" {
			note = "  " + comment(op.id)
		}
		f.line("      - {match: %q, scope: %s%s%s}%s", op.match, op.scope, op.marks(), op.fields(o.Fields), note)
	}
	f.omissions(leftOut)
	return []byte(f.String())
}

func (f *file) omissions(leftOut []Omission) {
	if len(leftOut) > 0 {
		f.line("\n# Left out:")
	}
	for _, omission := range leftOut {
		f.line("%s", comment(omission.Operation+": "+omission.Why))
	}
}

// marks returns the keys by which a route is more than its method says.
func (op *operation) marks() string {
	switch {
	case op.scope == catalog.NoScope || !op.safe():
		return ""
	case op.connects:
		return ", websocket: true"
	case !op.reads() || strings.Contains(op.scope+".", ".write."):
		return ", effect: write"
	}
	return ""
}

func (op *operation) fields(wanted []string) string {
	var fields []string
	for _, name := range sortedKeys(op.inputs) {
		if field := fieldName(name); slices.Contains(wanted, name) && !strings.Contains(op.match, "{"+field+"}") {
			fields = append(fields, field+": "+strconv.Quote(op.inputs[name]))
		}
	}
	if fields == nil {
		return ""
	}
	return ", fields: {" + strings.Join(fields, ", ") + "}"
}

func (a auth) credential(secret string) string {
	source := strconv.Quote("secret:" + secret)
	switch {
	case a.kind == "header" || a.kind == "query":
		return fmt.Sprintf("{%s: {name: %q, value: %s}}", a.kind, a.name, source)
	case a.kind == slackToken:
		return fmt.Sprintf("[{bearer: %s}, {body: {name: token, value: %[1]s}}]", source)
	case a.kind == "basic" && a.name != "":
		return fmt.Sprintf("{basic: {user: %q, password: %s}}", a.name, source)
	case a.kind == "basic":
		return fmt.Sprintf("{basic: {user: %s}}", source)
	}
	return fmt.Sprintf("{bearer: %s}", source)
}

// Preset returns the file of a service that uses a preset. Without a secret, it has no credential.
func Preset(p preset.Preset, o Options) []byte {
	var f file
	f.line("# %s. `zanjir scopes %s` lists its routes.", p.Summary, o.Name)
	f.line("services:\n  %q:\n    preset: %s", o.Name, p.Name)
	if o.URL != "" {
		f.line("    url: %q", o.URL)
	}
	if o.Secret == "" {
		f.line("    # There is no credential here, so the agent's own goes through.")
		return []byte(f.String())
	}
	if o.Region != "" {
		f.line("    credential: {aws: {region: %q, access_key_id: %q, secret_access_key: %q}}", o.Region, o.User, "secret:"+o.Secret)
		return []byte(f.String())
	}
	var a auth
	if p.Header != "" {
		a = auth{"header", p.Header}
	} else if p.BasicUser != "" {
		a = auth{"basic", p.BasicUser}
	}
	f.line("    credential: %s", a.credential(o.Secret))
	return []byte(f.String())
}
