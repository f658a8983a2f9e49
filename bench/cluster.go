package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/ledger/postgres/pgtest"
)

// An arrangement is some nodes of one ledger, with tasks spread over them.
type arrangement struct {
	name  string
	nodes []*gateway
	// tasks gives each connection in turn its node and its task.
	tasks   func(connection int) (node, task int)
	callers []caller
	// database is nil for SQLite.
	database    *process
	busy, alone []result
	databaseCPU []time.Duration
}

// cluster has SQLite, one node on PostgreSQL and three take turns. PostgreSQL
// has its default settings, and shares this machine.
func cluster(r *rig) {
	postgres, err := pgtest.Start()
	if err != nil {
		need("initdb")
	}
	check(err)
	database := &process{pid: must(postgres.PID()), stop: postgres.Close}
	r.processes = append(r.processes, database)
	u := r.upstream()
	url := must(postgres.Create(r.ctx))
	serve := func(home string, flags ...string) *gateway {
		r.calendarHome(home, "http://"+u.plain, u.certificate)
		return r.serve(home, flags...)
	}
	embedded := []*gateway{serve("embedded")}
	nodes := []*gateway{serve("node0", "--database", url)}
	for _, home := range []string{"node1", "node2"} {
		r.write(home+"/master.key", "%s", must(os.ReadFile(filepath.Join(r.dir, "node0", "master.key"))))
		nodes = append(nodes, serve(home, "--database", url))
	}
	many := func(c int) (int, int) { return c, c }
	one := func(c int) (int, int) { return c, 0 }
	all := chosen([]*arrangement{
		{name: "SQLite, many tasks", nodes: embedded, tasks: many},
		{name: "1 node, many tasks", nodes: nodes[:1], tasks: many, database: database},
		{name: "3 nodes, many tasks, each on one node", nodes: nodes, tasks: many, database: database},
		{name: "3 nodes, many tasks, each on all", nodes: nodes, tasks: func(c int) (int, int) { return c, c / 3 },
			database: database},
		{name: "SQLite, one task", nodes: embedded, tasks: one},
		{name: "1 node, one task", nodes: nodes[:1], tasks: one, database: database},
		{name: "3 nodes, one task", nodes: nodes, tasks: one, database: database},
	}, func(a *arrangement) string { return a.name })

	requests := map[*gateway]int{}
	take := func(a *arrangement, connections int, span time.Duration) result {
		var processes []*process
		for _, g := range a.nodes {
			processes = append(processes, g.process)
		}
		got := drive(r.ctx, a.callers, connections, span, processes...)
		requests[a.nodes[0]] += got.requests
		return got
	}
	for _, a := range all {
		a.openTasks()
		take(a, *connections, *turn/3)
	}
	for range *rounds {
		for _, a := range all {
			before := database.cpu()
			busy := take(a, *connections, *turn)
			if a.database != nil {
				a.databaseCPU = append(a.databaseCPU, (database.cpu()-before)/time.Duration(busy.requests))
			}
			a.busy = append(a.busy, busy)
			a.alone = append(a.alone, take(a, 1, *turn/3))
		}
	}
	reportArrangements(all)
	for g, n := range requests {
		g.checkRecords(n)
	}
	r.reportDatabase(url, nodes[0], requests[nodes[0]])
}

func (a *arrangement) openTasks() {
	grants := map[int]*zanjir.Issued{}
	for connection := range *connections {
		node, task := a.tasks(connection)
		if grants[task] == nil {
			grants[task] = a.nodes[0].chain()
		}
		a.callers = append(a.callers, a.nodes[node%len(a.nodes)].byBaseURL(grants[task]))
	}
}

func reportArrangements(all []*arrangement) {
	heading(fmt.Sprintf("SQLite and PostgreSQL, %d connections: median (least–most) of %d rounds of %v", *connections,
		*rounds, *turn),
		"arrangement", "requests/s", "of SQLite's in the round", "median ms", "p99 ms",
		"zanjir CPU µs a request", "PostgreSQL CPU µs a request", "median ms at 1 connection")
	var base *arrangement
	for _, a := range all {
		share := ""
		databaseCPU := ""
		if a.database == nil {
			base = a
		} else {
			databaseCPU = spread(a.databaseCPU, us, "%.0f")
			if base != nil {
				var each []float64
				for i := range a.busy {
					each = append(each, a.busy[i].rate/base.busy[i].rate)
				}
				share = spread(each, func(x float64) float64 { return x }, "%.2f")
			}
		}
		row(a.name, spread(a.busy, rate, "%.0f"), share, fmt.Sprintf("%.1f", median(a.busy, p50)),
			spread(a.busy, p99, "%.1f"),
			spread(a.busy, cpu, "%.0f"), databaseCPU, fmt.Sprintf("%.2f", median(a.alone, p50)))
	}
}

// reportDatabase gives what else it takes to size a database. The journal is
// left out of the disk, since it does not grow with history.
func (r *rig) reportDatabase(url string, g *gateway, requests int) {
	conn := must(pgx.Connect(r.ctx, url))
	defer conn.Close(r.ctx)
	var disk, compacted, log float64
	check(conn.QueryRow(r.ctx, `SELECT
		(SELECT sum(pg_total_relation_size('zanjir.' || name))
		FROM unnest(ARRAY['segments', 'postings', 'compactions', 'seals']) name)::float,
		(SELECT coalesce(sum(last_seq - first_seq + 1), 0) / 2 FROM zanjir.segments)::float,
		(SELECT wal_bytes FROM pg_stat_wal)::float`).Scan(&disk, &compacted, &log))
	const tasks = 1000
	opening := timed(1, func(int) {
		inParallel(tasks, func(int) { must(g.owner.OpenTask(r.ctx, zanjir.TaskRequest{Purpose: "benchmark"})) })
	})[0]
	heading(fmt.Sprintf("PostgreSQL, after %d requests and as many records", requests), "figure", "value")
	if compacted > 0 {
		row("disk, bytes an action", fmt.Sprintf("%.0f", disk/compacted))
	}
	row("write-ahead log, bytes an action", fmt.Sprintf("%.0f", log/float64(requests)))
	row("tasks opened a second", fmt.Sprintf("%.0f", tasks/opening.Seconds()))
}
