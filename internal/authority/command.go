package authority

import (
	"context"
	"slices"
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A CommandGrant is the grant under which an MCP command makes its own requests.
type CommandGrant struct {
	*zanjir.Issued
	Allow []string
	// Narrowed is set if the caller lacks some of what the service may have.
	Narrowed bool
	// Close ends it. If that cannot be written, it still ends with its parent.
	Close func()
}

// IssueToCommand issues a child of the holder's grant to a service's command. It holds
// what both the holder and the service's list allow, and none of the service's own scopes.
func (a *Authority) IssueToCommand(
	ctx context.Context, h identity.Holder, service string, list []string, confined bool,
) (*CommandGrant, error) {
	wanted, err := expandCommandList(a.config(), service, list)
	if err != nil {
		return nil, err
	}
	var g CommandGrant
	var ref task.Ref
	err = a.ledger.Append(ctx, h.Task, func(w *ledger.Writer) error {
		from, why := soleSender(w.State, h, "", w.Now)
		if why == nil {
			why = a.config().Limits.AdmitGrant(w.State, from.grant)
		}
		if why != nil {
			return why
		}
		d := draft{ttl: a.config().Limits.Life}
		d.Actor = clip(commandPrefix+service, maxName)
		d.Confined = confined
		d.Unconfined = !confined
		d.hold(wanted.Intersect(from.grant.Allow()), nil)
		g.Allow = d.Allow
		g.Narrowed = len(wanted.Outside(from.grant.Allow())) > 0
		g.Issued, why = issueChild(w, d, &task.Granted{Parent: from.grant.Ref, Step: from.step, Source: task.FromService})
		ref = w.State.Head.Seq
		return why.OrNil()
	})
	if err != nil {
		return nil, err
	}
	g.Close = func() {
		_ = a.ledger.Append(context.Background(), h.Task, func(w *ledger.Writer) error {
			if child := w.State.Grant(ref); child == nil || child.Status(w.Now) != task.StatusLive {
				return nil
			}
			return a.addEnding(w, &task.Closed{Ending: task.Ending{Grant: ref, By: byGateway, Reason: "its process ended"}})
		})
	}
	return &g, nil
}

// commandPrefix and its service's name are the actor of a command's grant.
const commandPrefix = "mcp:"

func expandCommandList(c *config.Config, service string, list []string) (permission.Set, error) {
	wanted, err := permission.Expand(list, c)
	own := func(p permission.Permission) bool { return strings.HasPrefix(p.Scope, service+".") }
	return slices.DeleteFunc(wanted, own), err
}

// commandList returns the most that the command with an actor's name may hold.
func commandList(c *config.Config, actor string) permission.Set {
	service, ok := c.Service(strings.TrimPrefix(actor, commandPrefix))
	if !ok || service.MCP == nil {
		return nil
	}
	wanted, _ := expandCommandList(c, service.Name, service.MCP.Allow) // The configuration was checked as it loaded.
	return wanted
}
