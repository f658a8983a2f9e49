package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/task"
)

// The history is a million actions a day, by 1,000 tasks at a time that take
// turns. Each task makes 500 of them, on three of the hosts, through two sub-agents.
const (
	tasksInUse     = 1000
	actionsPerTask = 500
	actionEvery    = 24 * time.Hour / 1_000_000
)

// inParallel calls do for 0 to n, from as many goroutines as there are connections.
func inParallel(n int, do func(i int)) {
	var next atomic.Int64
	var running sync.WaitGroup
	var failed atomic.Value
	for range *connections {
		running.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					failed.CompareAndSwap(nil, fmt.Sprint(cause))
				}
			}()
			for i := int(next.Add(1)) - 1; i < n && failed.Load() == nil; i = int(next.Add(1)) - 1 {
				do(i)
			}
		})
	}
	running.Wait()
	if failed.Load() != nil {
		check(fmt.Errorf("%s", failed.Load()))
	}
}

// A history is a home that is being filled, on a clock of its own.
type history struct {
	*rig
	home    string
	began   time.Time
	written atomic.Int64
	tasks   []string
	api     upstream
	// inUse calls as each of the latest tasks.
	inUse []caller
	// quiet puts a checkpoint between any two actions of a task.
	quiet bool
}

func (h *history) now() time.Time { return h.began.Add(time.Duration(h.written.Load()) * actionEvery) }

// growTo writes through the real commit path, and returns the rate of the last 1,000 tasks.
func (h *history) growTo(actions int) (rate float64) {
	e := h.embed(h.home, h.api, h.now)
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile + ".write"))))
		defer pprof.StopCPUProfile()
	}
	for h.written.Load() < int64(actions) {
		first := len(h.tasks)
		agents := make([][2]identity.Holder, tasksInUse)
		h.tasks = append(h.tasks, make([]string, tasksInUse)...)
		h.inUse = make([]caller, tasksInUse)
		host := func(t, i int) int { return (first + t*7 + i%3*11) % hosts }
		inParallel(tasksInUse, func(t int) {
			var reads, writes []string
			for i := range 3 {
				reads = append(reads, fmt.Sprintf("api%d.read", host(t, i)))
				writes = append(writes, fmt.Sprintf("api%d.write:project=team-%d", host(t, i), t))
			}
			root := e.open(append(reads, writes...)...)
			reader := e.spawn(root, reads...)
			agents[t] = [2]identity.Holder{e.holder(reader), e.holder(e.spawn(root, writes...))}
			h.tasks[first+t] = root.TaskID
			h.inUse[t] = caller{before: fmt.Sprintf("GET /s/api%d/v1/projects/team-%d/items/", host(t, 0), t),
				after: " HTTP/1.1\r\nHost: zanjir\r\nAccept: application/json\r\nZanjir-Token: " + reader.Token + "\r\n\r\n"}
		})
		act := func(i int) {
			t := i % tasksInUse
			random := rand.New(rand.NewPCG(uint64(first), uint64(i)))
			agent := agents[t][0]
			method := "GET"
			path := fmt.Sprintf("/v1/projects/team-%d/items/%d", t, random.IntN(1e9))
			outcome := task.Outcome{Status: 200, Received: random.Uint64N(20_000)}
			if random.IntN(5) == 0 {
				agent = agents[t][1]
				method = "POST"
				path = path + "/comments"
				outcome.Status = 201
				outcome.Sent = random.Uint64N(2000)
			}
			e.act(e.request(agent, method, hostName(host(t, random.IntN(3))), path), outcome)
			h.written.Add(1)
		}
		took := timed(1, func(int) {
			if !h.quiet {
				inParallel(tasksInUse*actionsPerTask, act)
				return
			}
			for round := range actionsPerTask {
				inParallel(tasksInUse, func(t int) { act(round*tasksInUse + t) })
				must(e.Notary().Seal(h.ctx))
			}
		})
		rate = tasksInUse * actionsPerTask / took[0].Seconds()
	}
	time.Sleep(4 * time.Second) // The last tasks come to rest, as the others have.
	check(e.Close())
	return rate
}

func (h *history) bytesAnAction() float64 {
	var bytes int64
	for _, file := range must(filepath.Glob(filepath.Join(h.dir, h.home, "zanjir.db*"))) {
		bytes += must(os.Stat(file)).Size()
	}
	return float64(bytes) / float64(h.written.Load())
}

// A question is put to a server through its API, each time about something else.
type question struct {
	name string
	ask  func() (found int)
}

func (h *history) questions(g *gateway) []question {
	random := rand.New(rand.NewPCG(1, 2))
	moment := func() time.Time {
		return h.began.Add(time.Duration(random.Int64N(int64(h.now().Sub(h.began) - time.Hour))))
	}
	return []question{
		{"`why` for a host and an hour, ms", func() int {
			since := moment()
			return len(must(g.owner.Why(h.ctx, zanjir.WhyQuery{Target: hostName(random.IntN(hosts)),
				Page: zanjir.Page{Since: since, Until: since.Add(time.Hour)}})).Chains)
		}},
		{"`trace` of a task, ms", func() int {
			return len(must(g.owner.Trace(h.ctx, zanjir.TraceQuery{Subject: h.tasks[random.IntN(len(h.tasks))]})).Targets)
		}},
		{"a page of `log`, ms", func() int {
			return len(must(g.owner.Actions(h.ctx, zanjir.ActionQuery{Page: zanjir.Page{Since: moment()}})).Actions)
		}},
		{"a page of `log` for a host, ms", func() int {
			return len(must(g.owner.Actions(h.ctx,
				zanjir.ActionQuery{Target: hostName(random.IntN(hosts)), Page: zanjir.Page{Since: moment()}})).Actions)
		}},
	}
}

// compareStarts starts and stops a server on each history in turn, so that none competes with another.
func compareStarts(histories [2]*history) {
	var times [2][]time.Duration
	for range 21 {
		for i, h := range histories {
			var g *gateway
			times[i] = append(times[i], timed(1, func(int) { g = h.serve(h.home) })...)
			g.stop()
		}
	}
	compare("time to start, ms", median(times[0], ms), median(times[1], ms))
}

// examine starts a server on each history, and puts each question to them in turn.
func examine(histories [2]*history) {
	var questions [2][]question
	var servers [2]*gateway
	for i, h := range histories {
		servers[i] = h.serve(h.home)
		questions[i] = h.questions(servers[i])
	}
	for q := range questions[0] {
		var times [2][]time.Duration
		for range 201 {
			for i := range histories {
				times[i] = append(times[i], timed(1, func(int) {
					if questions[i][q].ask() == 0 {
						check(errors.New("a question found nothing"))
					}
				})...)
			}
		}
		compare(questions[0][q].name, median(times[0], ms), median(times[1], ms))
	}
	for _, g := range servers {
		g.stop()
	}
}

func compare(name string, small, large float64) {
	row(name, fmt.Sprintf("%.1f", small), fmt.Sprintf("%.1f", large), fmt.Sprintf("%.2f", large/small))
}

// memory is measured last, since its traffic is on the real clock.
func (h *history) memory() float64 {
	g := h.serve(h.home)
	defer g.stop()
	for i := range h.inUse {
		h.inUse[i].address = g.address
	}
	drive(h.ctx, h.inUse, tasksInUse, 5**turn)
	return g.peakMemory()
}

// ledgerSuite measures a history beside one of a tenth of its size. They take
// turns, since the machine's own speed drifts in the minutes that filling takes.
func ledgerSuite(r *rig) {
	const block, turns = tasksInUse * actionsPerTask, 3
	api := r.upstream()
	began := time.Now().Add(-time.Duration(*actions+(turns+1)*block) * actionEvery)
	small := &history{rig: r, home: "small", api: api, began: began}
	large := &history{rig: r, home: "large", api: api, began: began}
	large.growTo(*actions)
	small.growTo(max(*actions/10, 1))
	heading(fmt.Sprintf("The ledger, the larger with %d tasks", len(large.tasks)), "figure",
		fmt.Sprint(small.written.Load(), " actions"), fmt.Sprint(large.written.Load(), " actions"), "ratio")
	compare("disk, bytes an action", small.bytesAnAction(), large.bytesAnAction())
	compareStarts([2]*history{small, large})
	examine([2]*history{small, large})
	var slow, fast []float64
	for range turns {
		fast = append(fast, small.growTo(int(small.written.Load())+block))
		slow = append(slow, large.growTo(int(large.written.Load())+block))
	}
	compare("further actions written a second", quantile(fast, 0.5), quantile(slow, 0.5))
	compare("peak memory, 1,000 tasks busy on a connection each, MB", small.memory(), large.memory())
}

// quiet measures the disk where tasks act less than once a second, so that each
// action has a leaf of the Merkle log to itself, and where tasks are short.
func quiet(r *rig) {
	const size = tasksInUse * actionsPerTask
	api := r.upstream()
	began := time.Now().Add(-2 * size * actionEvery)
	heading("The ledger's size", "tasks", "disk, bytes an action")
	h := &history{rig: r, home: "quiet", api: api, began: began, quiet: true}
	h.growTo(size)
	row("with a checkpoint between any two actions", fmt.Sprintf("%.0f", h.bytesAnAction()))
	h = &history{rig: r, home: "short", api: api, began: began}
	h.addShortTasks(size / 10)
	row("of three actions", fmt.Sprintf("%.0f", h.bytesAnAction()))
}

// addShortTasks opens tasks that each make three requests and close, all between two checkpoints.
func (h *history) addShortTasks(tasks int) {
	e := h.embed(h.home, h.api, h.now)
	inParallel(tasks, func(t int) {
		random := rand.New(rand.NewPCG(1, uint64(t)))
		root := e.open(fmt.Sprintf("api%d.read", t%hosts))
		for range 3 {
			path := fmt.Sprintf("/v1/projects/team-%d/items/%d", t%tasksInUse, random.IntN(1e9))
			e.act(e.request(e.holder(root), "GET", hostName(t), path), task.Outcome{Status: 200, Received: random.Uint64N(20_000)})
			h.written.Add(1)
		}
		must(e.owner.CloseTask(h.ctx, root.TaskID))
	})
	time.Sleep(4 * time.Second) // The last tasks come to rest.
	check(e.Close())
}
