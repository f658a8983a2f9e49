package console

import (
	"embed"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/refusal/problem"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/text/plain"
)

//go:embed static templates
var files embed.FS

// pages holds each page's template with the frame and the shared parts, whose
// files begin with "all-". Most runs of the program never need them.
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(formats).ParseFS(files, "templates/all-*.html"))
	all := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/*.html")
	for _, name := range names {
		if page := strings.TrimSuffix(path.Base(name), ".html"); !strings.HasPrefix(page, "all-") {
			all[page] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
		}
	}
	return all
})

func (v *visit) show(page string, data any) error { return v.showAs(statusOf(v.Mistake), page, data) }

// showAs sends nothing if the template fails. The data must embed the visit.
func (v *visit) showAs(status int, page string, data any) error {
	var html, out strings.Builder
	if err := pages()[page].ExecuteTemplate(&html, "frame", data); err != nil {
		return err
	}
	// The templates escape markup. This spells out what would be invisible, or reorder its neighbours.
	for line := range strings.SplitSeq(html.String(), "\n") {
		line = strings.TrimLeft(line, " ")
		if line != "" {
			out.WriteString(plain.Line(line) + "\n")
		}
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = io.WriteString(v.w, out.String())
	return nil
}

func (c *Console) fail(v *visit, err error) {
	p := problem.From(err, c.Log)
	page := "problem"
	v.Title = p.Title
	v.Live = false
	if p.Status == http.StatusUnauthorized {
		v.Title = "Sign in"
		page = "signedout"
	}
	if err := v.showAs(p.Status, page, struct {
		*visit
		Problem *zanjir.Error
		Issuers []issuerLink
	}{v, p, c.issuerLinks(v)}); err != nil {
		problem.Write(v.w, problem.From(err, c.Log))
	}
}

// versions lets a browser keep the static files until they change.
var versions = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		data, _ := files.ReadFile(name)
		all[path.Base(name)] = task.HashOf(string(data)).String()[:12]
	}
	return all
})

func staticLink(file string) string { return "/static/" + file + "?v=" + versions()[file] }

func serveStatic(w http.ResponseWriter, r *http.Request) {
	file := r.PathValue("file")
	if version := versions()[file]; version == "" {
		http.NotFound(w, r)
		return
	} else if version == r.URL.Query().Get("v") {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+file)
}
