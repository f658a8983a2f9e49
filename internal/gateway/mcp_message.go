package gateway

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/authority"
	"github.com/zanjir/zanjir/internal/mcp"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/token"
)

// checkMirrors refuses headers that tell another story than the message, since
// something upstream may act on either.
func (t *toolRequest) checkMirrors() *refusal.Error {
	m := t.message
	if m.Method == "" {
		if h := t.r.Header; t.body != nil && (h[mcp.MethodHeader] != nil || h[mcp.NameHeader] != nil) {
			return refusal.New(refusal.AmbiguousRequest, "a response has no method and no name: send it without %s and %s", mcp.MethodHeader, mcp.NameHeader)
		}
		return nil
	}
	mirrors := [][2]string{{mcp.MethodHeader, m.Method}}
	if mcp.NameParam(m.Method) != "" {
		mirrors = append(mirrors, [2]string{mcp.NameHeader, m.Path})
	}
	if version := m.Meta(mcp.VersionKey); version != "" {
		mirrors = append(mirrors, [2]string{mcp.VersionHeader, version})
	}
	for _, mirror := range mirrors {
		name := mirror[0]
		want := mirror[1]
		values := t.r.Header[name]
		if values == nil && (!t.stateless || !m.Request()) {
			continue
		}
		got := strings.Join(values, ",")
		ok := len(values) == 1
		if ok && name == mcp.NameHeader {
			got, ok = mcp.DecodeHeader(got)
		}
		if !ok || got != want {
			return refusal.New(refusal.AmbiguousRequest, "the header %s must be sent once, and repeat the message's %.100q", name, want)
		}
	}
	return nil
}

// mirrors returns what this node has learnt from the server's lists of tools.
func (t *toolRequest) mirrors() *mcp.Mirrors {
	known, _ := t.gateway.mirrors.LoadOrStore(t.service.Name, &mcp.Mirrors{})
	return known.(*mcp.Mirrors)
}

// checkParams is checkMirrors for the headers that repeat a tool's arguments.
func (t *toolRequest) checkParams() *refusal.Error {
	name := t.mirrors().Mismatch(t.r.Header, t.message.Path, t.message.Arguments)
	if name == "" {
		return nil
	}
	return refusal.New(refusal.AmbiguousRequest,
		"the header %.100s must be sent once, and repeat an argument of the call", name)
}

// ownKey reports whether a key of _meta is for the gateway, or one that only it may send.
func ownKey(key string) bool { return strings.HasPrefix(strings.ToLower(key), mcp.OwnPrefix) }

func ownMember(m mcp.Member) bool { return ownKey(m.Key) }

func (t *toolRequest) dropOwnMeta() {
	if t.message.HasMeta(ownKey) {
		o := mcp.ParseObject(t.body)
		meta := slices.DeleteFunc(o.Object("params", "_meta"), ownMember)
		t.body = o.With(meta.JSON(), "params", "_meta").JSON()
	}
}

// leakInMessage refuses a token that could not be blanked, since it is percent-encoded.
func leakInMessage(body []byte) *refusal.Error {
	if token.In(string(body)) {
		return refusal.New(refusal.TokenLeak, "the message"+advice)
	}
	return nil
}

// fingerprint tells a call from any other, for an approval. A client's second try has
// another id and another _meta, so those are left out. It also returns what it has hashed of the message.
func (t *toolRequest) fingerprint() (hash task.Hash, _ []byte) {
	var params bytes.Buffer
	if json.Compact(&params, mcp.ParseObject(t.body).Object("params").With(nil, "_meta").JSON()) == nil {
		hash = task.HashOf(t.message.Method + params.String())
	}
	return hash, params.Bytes()
}

// maxMark leaves room in a step's name for what the mark is.
const maxMark = 200

// claim records where the client says that a message comes from. A step's id is
// checked as any other. A host's own mark names a step only if nothing else does,
// and one that is unfit for that is ignored, so that no mark changes a decision.
func (t *toolRequest) claim(req *authority.Request) {
	m := t.message
	noteTrace(&req.Action, m.Meta("traceparent"))
	nameStep(req, m.Meta(mcp.OwnPrefix+"step"))
	for _, mark := range [][2]string{
		{"tool use ", m.Meta("claudecode/toolUseId")},
		{"turn ", m.Meta("x-codex-turn-metadata", "turn_id")},
	} {
		if req.StepName == "" && t.holder.Placement.Call == nil && mark[1] != "" && len(mark[1]) <= maxMark {
			req.StepName = mark[0] + mark[1]
		}
	}
}
