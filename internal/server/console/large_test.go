package console_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// large returns a task whose workers, in teams of 50, take turns to read pages
// of 20 hosts. One worker also did what no other did. The entries go straight to
// the ledger, which checks them as it does all others.
func (w *world) large(grants, actions int) (id task.ID, odd string) {
	ctx, l := w.t.Context(), w.Node.Ledger()
	id = task.ID(w.open(w.Owner, "crawl the suppliers' sites", "web.read", "docs.read").TaskID)
	var workers []task.Ref
	must.Get(0, l.Append(ctx, id, func(to *ledger.Writer) error {
		spawn := func(parent task.Ref, actor, allow string) task.Ref {
			_, token := id.NewToken()
			terms := task.Terms{Actor: actor, Allow: []string{allow}, Expires: to.State.Grant(task.Root).Expires, Token: token}
			must.Get(0, to.Add(&task.Granted{Terms: terms, Parent: parent, Step: parent}))
			return to.State.Head.Seq
		}
		var team task.Ref
		for i := range grants - 1 {
			if i%50 == 0 {
				team = spawn(task.Root, fmt.Sprint("team-", i/50), "web.read")
			} else {
				workers = append(workers, spawn(team, fmt.Sprint("worker-", i), fmt.Sprintf("web.read:host=site%d.example,path=/%d/*", i/50%20, i)))
			}
		}
		return nil
	}))
	for done := 0; done < actions; {
		must.Get(0, l.Append(ctx, id, func(to *ledger.Writer) error {
			for end := min(done+1000, actions); done < end; done++ {
				g := to.State.Grant(workers[done%len(workers)])
				var i int
				must.Get(fmt.Sscanf(g.Actor, "worker-%d", &i))
				a := &task.Action{Grant: g.Ref, Step: g.Ref, Scope: "web.read", Method: "GET", Target: fmt.Sprintf("site%d.example", i/50%20), Path: fmt.Sprintf("/%d/%d", i, done)}
				if done == actions/2 {
					a.Target, a.Reason, odd = "odd.example", "scope_not_granted", g.Actor
				}
				a.Fields = permission.Fields{{Name: "host", Values: []permission.Value{{Text: a.Target}}}, {Name: "path", Values: []permission.Value{{Text: a.Path}}}}
				if must.Get(0, to.Add(a)); a.Allowed() {
					must.Get(0, to.Add(&task.Outcome{Action: to.State.Head.Seq, Status: 200, Received: uint64(done), MS: 40}))
				}
			}
			return nil
		}))
	}
	return id, odd
}

func TestALargeTaskCollapsesAndHidesNothingOdd(t *testing.T) {
	w := newWorld(t)
	id, odd := w.large(2000, 6000)
	v := w.signIn(w.Owner)
	p := v.get("/tasks/"+string(id)).want(200, "2,000 grants")
	if rows := strings.Count(p.HTML, `class="node`); rows > 100 {
		t.Errorf("%d rows are drawn", rows)
	}
	graph := p.part("graph").want(200, odd+" ", "odd.example 1 denied")
	// Every action is counted in one row, collapsed or not.
	tree, _, _ := strings.Cut(graph.HTML, `class="wires"`)
	counted := 0
	for _, m := range regexp.MustCompile(`([\d,]+) (allowed|denied)`).FindAllStringSubmatch(tree, -1) {
		counted += must.Get(strconv.Atoi(strings.ReplaceAll(m[1], ",", "")))
	}
	if counted != 6000 {
		t.Errorf("the rows count %d actions", counted)
	}
	v.get("/tasks/"+string(id)+"?target=odd.example").part("timeline").want(200, odd+" web.read denied", "!site")
	rest := v.get(graph.href(" more")).want(200, "Branches 1 to 25 of 40")
	v.get(rest.href("Next")).want(200, "Branches 26 to 40 of 40", "team-39")
}

// An agent that tries host after host fills the counts that a task's state keeps.
func TestAFloodOfHostsHidesNothingThatFollows(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	w := newWorld(t)
	root := w.open(w.Owner, "scan", "docs.read", "docs.write", "calendar.read")
	reader := w.Spawn(root, "reader", "docs.read")
	w.send(root, "", "GET /calendar/team/events")
	for batch := range 100 {
		must.Get(0, w.Node.Ledger().Append(t.Context(), task.ID(root.TaskID), func(to *ledger.Writer) error {
			for i := range 1000 {
				must.Get(0, to.Add(&task.Action{Grant: task.Root, Step: task.Root, Scope: "web.read", Method: "GET", Target: fmt.Sprintf("h%d-%d.example", batch, i), Reason: "scope_not_granted"}))
			}
			return nil
		}))
	}
	w.send(reader, "", "GET /docs/a")
	must.Get(w.Owner.Revoke(t.Context(), zanjir.RevokeRequest{Subject: root.TaskID, Reason: "it scans"}))
	w.send(reader, "", "GET /docs/a")

	v := w.signIn(w.Owner)
	p := v.get("/tasks/"+root.TaskID).want(200, "!No attempt since", "1 later attempt denied")
	p.part("grant").want(200, "calendar.read at least 1 action", "docs.read none counted", "!never used", "zanjir trace")
	p = v.get("/tasks/" + root.TaskID + "?target=docs.example.com")
	p.part("graph").want(200, "path to the target", "docs.example.com 1 allowed 1 denied")
}

func TestTheDeepestChainCanBeFollowedToItsEnd(t *testing.T) {
	w := newWorld(t)
	root := w.open(w.Owner, "deep", "docs.read")
	g := root
	for i := range 31 {
		g = must.Get(w.Owner.As(g.Token).Spawn(t.Context(), zanjir.GrantRequest{Terms: zanjir.Terms{Actor: fmt.Sprint("relay-", i+1)}, FullAuthority: "it passes work on"}))
	}
	w.send(g, "", "GET /docs/a")
	v := w.signIn(w.Owner)
	v.get("/tasks/"+root.TaskID+"?target=docs.example.com").want(200, "relay-31 full authority 1 allowed", "path to the target")
	p := v.get("/tasks/" + root.TaskID).part("graph")
	for range 3 {
		p = v.get(p.want(200, "1 more 1 allowed").href("1 more")).part("graph")
	}
	p.want(200, "relay-31 full authority 1 allowed", "hops above are not drawn")
	v.get("/tasks/"+root.TaskID+"?at="+g.GrantID).part("grant").want(200, "relay-31", "Revoke grant")
}

// BenchmarkLargeTask measures the pages of a task of 5,000 grants and a million actions.
func BenchmarkLargeTask(b *testing.B) {
	w := newWorld(b)
	id, _ := w.large(5000, 1_000_000)
	path := "/tasks/" + string(id)
	measure := func(name, path string) {
		b.Run(name, func(b *testing.B) {
			v := w.signIn(w.Owner)
			var worst time.Duration
			for b.Loop() {
				began := time.Now()
				v.get(path).want(200)
				worst = max(worst, time.Since(began))
			}
			b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
		})
	}
	measure("just written", path)
	must.Get(w.Node.Ledger().Snapshot(b.Context(), id))
	w.Restart()
	measure("task", path)
	measure("one host", path+"?target=odd.example")
	measure("one worker", path+"?at="+id.Name(task.GrantPrefix, 2500))
	measure("search", "/search?q=site7.example")
	measure("revoke", "/revoke/"+string(id))
	measure("overview", "/")
	b.Run("task in Chromium", func(b *testing.B) {
		tab := w.chromium()
		for b.Loop() {
			tab.visit(path)
		}
		tab.sees("#heading", "5,000 grants")
		tab.laidOut()
		tab.picture("large")
	})
	if got := must.Get(w.Owner.Tasks(b.Context(), zanjir.TaskQuery{})).Tasks[0]; got.Allowed+got.Denied != 1_000_000 {
		b.Fatalf("%+v", got)
	}
}
