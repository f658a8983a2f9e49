package console_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestWhatAgentsWriteStaysText(t *testing.T) {
	t.Parallel()
	const markup = `=1"'></title></a></option><u id=planted>{{.}}&amp;`
	const text, spelled = markup + "\x1b[2J\u202e", markup + `\x1b[2J\u202e`
	w, ctx := newWorld(t), t.Context()
	root := must.Get(w.Owner.OpenTask(ctx, zanjir.TaskRequest{
		Purpose: "purpose" + text + strings.Repeat("W", 200), Resume: "resume" + text, Labels: map[string]string{"label": text},
		Terms: zanjir.Terms{Actor: "actor" + text, Allow: []string{"docs.read", "docs.write:page=" + markup}, Ask: []string{"mail.send"}},
	}))
	planner := w.Owner.As(root.Token)
	_, _ = planner.Spawn(ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "refused" + text, Allow: []string{"calendar.read:calendar=" + markup}}})
	child := must.Get(planner.Spawn(ctx, zanjir.GrantRequest{Terms: zanjir.Terms{Actor: "child" + text}, FullAuthority: "because" + text}))
	step := must.Get(w.Owner.As(child.Token).Step(ctx, zanjir.StepRequest{Name: "step" + text})).StepID
	action := w.send(child, step, "GET /docs/"+url.PathEscape("path"+markup)).ActionID
	approval := w.send(child, step, "POST /mail/send?to="+url.QueryEscape("field"+text+"\nbcc")).ApprovalID
	gone := w.Spawn(root, "gone", "docs.read")
	must.Get(w.Owner.Revoke(ctx, zanjir.RevokeRequest{Subject: gone.GrantID, Reason: "reason" + text}))

	b, task := w.chromium(), "/tasks/"+root.TaskID
	for path, fields := range map[string]string{
		"/": "purpose child", "/tasks": "purpose", "/approvals": "purpose child",
		task:                                     "purpose resume label= actor refused child because step reason",
		task + "?at=" + gone.GrantID:             "reason",
		task + "?scope=" + url.QueryEscape(text): "purpose",
		"/tasks?label=" + url.QueryEscape("label="+text):                "purpose label=",
		"/search?q=docs.example.com":                                    "purpose actor child step",
		"/search?q=" + url.QueryEscape(text):                            "",
		"/search?q=" + url.QueryEscape("docs.example.com/"+markup):      "",
		"/actions/" + action:                                            "purpose actor child because step",
		"/approvals/" + approval:                                        "purpose actor child because step field",
		"/revoke/" + child.GrantID + "?reason=" + url.QueryEscape(text): "actor child",
	} {
		b.screen(1440, 900, "light")
		b.visit(path)
		shown := b.text(`document.body.textContent + document.title`)
		for field := range strings.FieldsSeq(fields) {
			if !strings.Contains(shown, field+spelled) {
				t.Errorf("%s does not show the %s as text", path, field)
			}
		}
		if strings.ContainsAny(shown, "\x1b\u202e") || b.text(`document.querySelector("u")?.id ?? ""`) != "" {
			t.Errorf("%s holds a raw control or a planted element", path)
		}
		b.laidOut()
		if path == task {
			b.picture("text")
		}
		b.screen(360, 740, "light")
		b.laidOut()
	}
	b.visit("/approvals/" + approval)
	b.sees(".chip", `\nbcc`)
	b.visit("/actions/" + action)
	b.sees(".chip", "path"+markup)
}
