package console

import (
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/task/view"
	"github.com/zanjir/zanjir/internal/text/plain"
)

// formats are the templates' functions. None returns HTML.
var formats = template.FuncMap{
	"static":   staticLink,
	"pageOf":   pageOf,
	"link":     func(path string, pairs ...string) string { return link(path, url.Values{}, pairs...) },
	"number":   number,
	"count":    count,
	"bytes":    humanize.Bytes,
	"clock":    func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
	"day":      func(t time.Time) string { return t.UTC().Format("Mon 2 Jan 2006") },
	"when":     when,
	"stamp":    func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) },
	"revoking": func(subject string) string { return "/revoke/" + url.PathEscape(subject) },
	"tokens":   view.Tokens,
	"covered":  view.Covered,
	"some":     some,
	"join":     func(texts []string) string { return strings.Join(texts, ", ") },
	"gaveUp":   gaveUp,
	"value":    value,
	"sentence": sentence,
	"list":     func(items ...any) []any { return items },
	"rooted":   func(path string) bool { return strings.HasPrefix(path, "/") },
	"holder":   func(grants []zanjir.Grant) zanjir.Grant { return grants[len(grants)-1] },
	"less":     func(a, b int) int { return a - b },
}

// pageOf returns the address of the page that shows an id or a principal.
func pageOf(subject string) string {
	prefix, id, _, _ := task.ParseAny(subject, linked...)
	switch prefix {
	case task.TaskPrefix:
		return "/tasks/" + subject
	case task.GrantPrefix, task.StepPrefix:
		return "/tasks/" + string(id) + "?at=" + subject
	case task.ActionPrefix:
		return "/actions/" + subject
	case task.ApprovalPrefix:
		return "/approvals/" + subject
	default:
		return "/principals/" + url.PathEscape(subject)
	}
}

// linked lists the kinds of id that have a page, the most particular first.
var linked = []task.Prefix{task.ActionPrefix, task.ApprovalPrefix, task.StepPrefix, task.GrantPrefix, task.TaskPrefix}

func when(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// some joins the first of a list, and counts the rest.
func some(texts []string) string {
	const most = 20
	joined := strings.Join(first(texts, most), ", ")
	if len(texts) > most {
		joined += fmt.Sprintf(", and %d more", len(texts)-most)
	}
	return joined
}

func number(n any) string { return message.NewPrinter(language.English).Sprint(n) }

func count(n any, thing string) string {
	if fmt.Sprint(n) != "1" {
		thing += "s"
	}
	return number(n) + " " + thing
}

// Ago says roughly how far a time is from now. It changes slowly, so that a live page is calm.
func (v *visit) Ago(t time.Time) string {
	switch d := v.Now.Sub(t); {
	case d >= time.Minute:
		return humanize.RelTime(t, v.Now, "ago", "")
	case d <= -time.Minute:
		return "in " + strings.TrimSpace(humanize.RelTime(t, v.Now, "", ""))
	case d < -time.Second:
		return "within a minute"
	default:
		return "just now"
	}
}

func gaveUp(g zanjir.Grant) []string { return permission.Losses(g.GaveUp, g.Allow, g.Ask) }

// value spells a recorded field's value. An approver must see a line break in one.
func value(v any) string {
	if text, ok := v.(string); ok && text != "" {
		return plain.Line(text)
	} else if v == nil {
		return "(absent)"
	}
	text, _ := json.Marshal(v)
	return string(text)
}

// A phrase is part of a message, and is a command if it stood in backquotes.
type phrase struct {
	Text    string
	Command bool
}

// sentence turns a refusal's detail into a sentence.
func sentence(detail string) (phrases []phrase) {
	word, _, _ := strings.Cut(detail, " ")
	if first, size := utf8.DecodeRuneInString(detail); size > 0 && !strings.ContainsAny(word, ":_.") {
		detail = string(unicode.ToUpper(first)) + detail[size:]
	}
	for i, text := range strings.Split(detail+".", "`") {
		phrases = append(phrases, phrase{text, i%2 == 1})
	}
	return phrases
}
