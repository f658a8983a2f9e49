package console_test

import (
	"testing"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
)

// With -screenshots, this is also how to look at every page.
func TestEveryPageFitsEveryScreen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.incident()
	must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: in.writer.GrantID, Reason: "it overwrote the minutes"}))
	w.send(in.writer, "", "PUT /docs/report")
	b, task := w.chromium(), "/tasks/"+in.root.TaskID
	for name, path := range map[string]string{
		"overview": "/", "search": "/search?q=docs.example.com", "nothing": "/search?q=example.com", "problem": "/search?q=tsk_abc",
		"task": task, "path": task + "?target=" + host + "&at=" + in.reader.StepID, "branch": task + "?at=" + in.writer.GrantID,
		"hosts": "/hosts", "actions": "/actions", "group": task + "?like=1&open=" + in.fetcher.StepID,
		"principal": "/principals/svc:reporting-agent", "action": "/actions/" + in.action,
		"revoke": "/revoke/" + in.reader.GrantID, "approval": "/approvals/" + in.approval,
	} {
		b.visit(path)
		b.screen(1440, 900, "light")
		b.laidOut()
		b.picture(name)
		light := b.text(`getComputedStyle(document.body).backgroundColor`)
		if b.screen(800, 900, "dark"); light == b.text(`getComputedStyle(document.body).backgroundColor`) {
			t.Errorf("%s is the same in the dark", name)
		}
		b.laidOut()
		b.picture(name + "-dark")
		b.screen(360, 740, "light")
		b.laidOut()
		b.picture(name + "-phone")
	}
}
