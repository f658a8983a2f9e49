package view

import (
	"strings"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
)

// Block returns a block.
func Block(b *task.Block) zanjir.Block {
	out := zanjir.Block{
		ID: b.ID, Subject: b.Subject, Credential: b.Credential, Principal: b.Principal, Writes: b.Writes,
		Reason: b.Reason, By: b.By, CreatedAt: b.Time.Shown(),
	}
	if b.Expires != 0 {
		out.ExpiresAt = b.Expires.Shown()
	}
	return out
}

// Covered words what a block holds back, such as "writes to example.com, on every port".
func Covered(b zanjir.Block) string {
	what := "requests"
	if b.Writes {
		what = "writes"
	}
	domain, wild := strings.CutPrefix(b.Subject, "*.")
	_, port := task.SplitTarget(b.Subject)
	switch {
	case b.Credential != "":
		return what + " with the credential " + b.Credential
	case b.Subject == "*":
		return "all " + what
	case b.Principal != "" && strings.HasPrefix(b.Subject, string(task.GrantPrefix)):
		return what + " of " + b.Subject + " and all below it"
	case b.Principal != "":
		return what + " of " + b.Subject
	case wild:
		return what + " to " + domain + " and all hosts under it"
	case port == "" && !strings.HasPrefix(b.Subject, "mcp:"):
		return what + " to " + b.Subject + " on every port"
	default:
		return what + " to " + b.Subject
	}
}
