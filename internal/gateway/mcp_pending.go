package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/mcp/command"
	"github.com/zanjir/zanjir/internal/refusal"
)

// A call may go on after its HTTP request has ended: the server has closed the stream for the client to
// poll, or has made a job of the call, or the client has dropped a connection of its session. Such a call
// keeps its permit until this node sees it end, so that it is cancelled if its grant ends first.

// longestPending is how long a node waits to see a call end, unless mcp.timeout is longer. Another may have seen it.
const longestPending = time.Hour

// unseenEnd is the outcome's error if the node has stopped waiting.
const unseenEnd = "unanswered"

// A callName is what later messages know a call by: its request's id, or its job's.
type callName struct {
	owner        command.Owner
	session      string
	request, job string
}

// A pendingCall is told how it has ended, as its outcome's error.
type pendingCall struct {
	name  callName
	ended chan string
}

type pendingCalls struct {
	mu     sync.Mutex
	byName map[callName][]*pendingCall
}

func (all *pendingCalls) add(name callName) *pendingCall {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byName == nil {
		all.byName = map[callName][]*pendingCall{}
	}
	c := &pendingCall{name, make(chan string, 1)}
	all.byName[name] = append(all.byName[name], c)
	return c
}

// remove does nothing for nil.
func (all *pendingCalls) remove(c *pendingCall) {
	if c == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byName[c.name] = slices.DeleteFunc(all.byName[c.name], func(other *pendingCall) bool { return other == c })
	if len(all.byName[c.name]) == 0 {
		delete(all.byName, c.name)
	}
}

func (all *pendingCalls) settle(name callName, failure string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, c := range all.byName[name] {
		c.ended <- failure
	}
	delete(all.byName, name)
}

func (t *toolRequest) requestName(id json.RawMessage) callName {
	return callName{owner: t.owner(), session: t.session, request: mcp.Key(id)}
}

func (t *toolRequest) jobName(id string) callName {
	return callName{owner: t.owner(), session: t.session, job: id}
}

// expect notes, before it is sent, a call that a dropped connection would not stop.
func (x *toolExchange) expect() {
	t := x.request
	if x.permit != nil && t.session != "" && t.service.MCP.Command == nil && t.message.Request() {
		x.pending = x.gateway.pending.add(t.requestName(json.RawMessage(t.message.ID)))
	}
}

// failureOf returns the outcome's error for a response.
func failureOf(response mcp.Message) string {
	switch {
	case response.Get("result") == nil:
		return "rpc_error"
	case string(response.Get("result", "isError")) == "true":
		return "tool_error"
	}
	return ""
}

// jobFailures has the outcome's error for each status in which a job has ended.
var jobFailures = map[string]string{"completed": "", "failed": "tool_error", "cancelled": "client_gone"}

// follow notes what a server's message says of calls that outlast their requests.
func (x *toolExchange) follow(m mcp.Message, result mcp.Object) {
	t := x.request
	pending := &x.gateway.pending
	job, status := mcp.JobIn(m, result)
	failure, ended := jobFailures[status]
	switch {
	case ended:
		pending.settle(t.jobName(job), failure)
	case !m.Response():
	case t.r.Method == http.MethodGet:
		pending.settle(t.requestName(m.ID), failureOf(m))
	case t.message.Method == mcp.JobResult:
		pending.settle(t.jobName(mcp.ParseObject(t.body).Text("params", "taskId")), failureOf(m))
	case job != "" && x.permit != nil && !x.answered:
		pending.remove(x.pending)
		x.pending = pending.add(t.jobName(job))
	}
}

// noteCancellation ends the wait for a call that its client has cancelled, once the server has heard of that.
func (x *toolExchange) noteCancellation() {
	t := x.request
	if t.message.Method == mcp.Cancelled && x.outcome.Status/100 == 2 {
		x.gateway.pending.settle(t.requestName(mcp.ParseObject(t.body).Get("params", "requestId")), "client_gone")
	}
}

// goesOn reports whether the server may still be working on a call whose request has ended.
func (x *toolExchange) goesOn() bool {
	if x.pending == nil {
		return false
	}
	cutShort := x.ctx.Err() != nil
	return x.pending.name.job != "" || !x.answered && x.sent.Load() > 0 && (cutShort || x.outcome.Status/100 == 2)
}

// leavePending records the call's outcome once it has ended, and cancels it if its grant ends first.
func (x *toolExchange) leavePending(whole bool) {
	g := x.gateway
	permit := x.permit
	call := x.pending
	outcome := x.conclude(whole || x.answered)
	cancel := x.canceller()
	// The gateway has given up on a call that it has answered for, unless it was the client who left.
	abandoned := x.broken && (x.in.Context().Err() == nil || refusal.NameOf(context.Cause(x.ctx)) != "")
	claim, crowded := g.Quota.Admit(context.Background(), string(permit.Holder.Task))
	lapse := x.request.service.MCP.Timeout
	failed := outcome.Error != ""
	if failed {
		permit.Record(outcome)
	} else {
		lapse = max(lapse, longestPending)
	}
	go func() {
		defer claim.Release()
		defer permit.Release()
		defer g.pending.remove(call)
		running := abandoned || crowded != nil
		outcome.Error = string(refusal.RateLimited)
		if !running {
			outcome.Error, running = g.awaitEnd(permit.Context(), call, lapse)
		}
		if !failed {
			permit.Record(outcome)
		}
		if running {
			cancel()
		}
	}()
}

// awaitEnd returns the outcome's error, and whether the call must be cancelled.
func (g *Gateway) awaitEnd(live context.Context, call *pendingCall, lapse time.Duration) (failure string, cut bool) {
	select {
	case failure := <-call.ended:
		return failure, false
	case <-live.Done():
		return cmp.Or(refusal.NameOf(context.Cause(live)), unseenEnd), true
	case <-g.draining.Done():
	case <-time.After(lapse):
	}
	return unseenEnd, false
}
