package task

import (
	"regexp"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

// Roles are those that a principal can have, least first.
var Roles = []string{"member", "auditor", "responder", "admin"}

// PseudonymKind begins a pseudonym, and no principal's name.
const PseudonymKind = "anon:"

// A principal's name goes into a header as it is, so it needs no escaping there.
var principalName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,19}:[A-Za-z0-9_][A-Za-z0-9._@/+:=|-]{0,199}$`)

// CheckName refuses what cannot be a principal's name.
func CheckName(name string) error {
	if !principalName.MatchString(name) || strings.HasPrefix(name, PseudonymKind) || token.In(name) {
		return refusal.New(refusal.InvalidRequest, "%.60q is not a principal's name: write KIND:NAME in ASCII without spaces, such as user:ana or svc:reporting-agent (the kind anon is reserved)", name)
	}
	return nil
}
