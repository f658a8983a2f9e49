package gateway

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/mcp/command"
	"github.com/zanjir/zanjir/internal/refusal"
)

// sealSession returns the id by which this grant knows an upstream's session. To
// the upstream, all grants are one client, so it cannot keep them apart itself.
// Any node can check the seal, and none keeps a table. An agent's sub-agents share its sessions.
func (t *toolRequest) sealSession(upstream string) string { return t.seal(upstream) + "." + upstream }

// seal binds a text to the grant and the service.
func (t *toolRequest) seal(text string) string {
	mac := hmac.New(sha256.New, t.gateway.SessionKey)
	fmt.Fprintf(mac, "%s %d %s %s", t.holder.Task, t.holder.Host, t.service.Name, text)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// sessionlessSpan is how long one entry stands for a grant's messages outside any session.
const sessionlessSpan = 10 * time.Minute

// recordSession records the session that a message begins, if it begins one.
func (t *toolRequest) recordSession(ctx context.Context) error {
	g := t.gateway
	key := t.seal("")
	recorded := g.sessionless.has(t.holder.Task, key)
	if t.session != "" || recorded && t.message.Method != mcp.Initialize {
		return nil
	}
	t.request.Holder = t.holder
	err := g.Authority.RecordSession(ctx, t.request)
	if err == nil && !recorded {
		g.sessionless.add(t.holder.Task, key, sessionlessSpan)
	}
	return err
}

// findSession reads the session that the request names, if it names one.
func (t *toolRequest) findSession() error {
	sealed := t.r.Header.Get(mcp.SessionHeader)
	if sealed == "" || t.stateless || t.message.Method == mcp.Initialize {
		return nil
	}
	gone := refusal.New(refusal.NotFound, "there is no such session now: send initialize again")
	_, upstream, _ := strings.Cut(sealed, ".")
	if upstream == "" {
		return gone
	} else if !hmac.Equal([]byte(sealed), []byte(t.sealSession(upstream))) {
		return refusal.New(refusal.Forbidden, "the session is not one of this grant with the service %s: send initialize for a new one", t.service.Name)
	}
	t.session = upstream
	if t.service.MCP.Command == nil {
		return nil
	}
	t.process = t.gateway.commands.Find(t.owner(), upstream)
	if t.process != nil {
		return nil
	}
	// If the process went with the grant, that is the answer, and the attempt is recorded.
	if _, err := t.gateway.Authority.Admit(t.r.Context(), t.holder, t.service.Name); err != nil {
		return err
	}
	return gone
}

func (t *toolRequest) owner() command.Owner {
	return command.Owner{Task: t.holder.Task, Token: t.holder.Token, Service: t.service.Name}
}

// findProcess starts the command, unless the grant has a process for this request.
func (t *toolRequest) findProcess(ctx context.Context) (err error) {
	prepare := func() (command.Spec, error) { return t.prepareProcess(ctx) }
	if t.message.Method == mcp.Initialize {
		t.process, t.session, err = t.gateway.commands.Begin(t.owner(), prepare)
	} else if t.process == nil {
		t.process, err = t.gateway.commands.Shared(t.owner(), prepare)
	}
	return err
}
