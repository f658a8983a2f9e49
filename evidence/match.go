package evidence

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/attest"
)

// A receiptCheck holds a bundle to a receipt, if there is one.
type receiptCheck struct {
	*Receipt
	// entry and head are the bundle's at the receipt's position.
	entry *task.Entry
	head  task.Hash
	// outcome is that of the receipt's action, if the bundle has it.
	outcome *task.Outcome
	body    io.Reader
}

func (r *receiptCheck) see(link link, head task.Head) {
	switch {
	case r.Receipt == nil:
	case head.Seq == r.Seq:
		r.entry = link.entry
		r.head = head.Hash
	case link.entry != nil && r.outcome == nil:
		if o, ok := link.entry.Body.(*task.Outcome); ok && o.Action == r.Seq {
			r.outcome = o
		}
	}
}

func (r *receiptCheck) check(s *signed, state *task.State, v *Verdict) error {
	switch {
	case r.Receipt == nil:
		return nil
	case r.Task != string(s.Task):
		return reject(otherTask, 0, "the receipt is of %s, and the bundle of %s: ask for the receipt's task", r.Task, s.Task)
	case r.Seq > s.Head.Seq:
		return reject(shorterThanReceipt, r.Seq, "the receipt is for entry %d, and the bundle ends with entry %d, "+
			"as of %s: ask for a newer one", r.Seq, s.Head.Seq, s.Time)
	case r.head != r.Head && !r.Signed:
		return reject(contradictsReceipt, r.Seq, "through entry %d the bundle tells another history than the receipt, "+
			"which is unsigned: either may have been changed", r.Seq)
	case r.head != r.Head:
		return reject(contradictsReceipt, r.Seq,
			"history was rewritten: through entry %d the bundle tells another one than the gateway signed in the receipt", r.Seq)
	case r.entry == nil:
		return reject(entryWithheld, r.Seq,
			"the receipt's action is withheld from this bundle for %s: ask for one for your own host", s.Target)
	}
	a, ok := r.entry.Body.(*task.Action)
	if !ok || !a.Allowed() {
		return reject(contradictsReceipt, r.Seq, "the request was forwarded, but entry %d is not an allowed action", r.Seq)
	}
	step := s.Task.Name(task.StepPrefix, a.Step)
	if r.Scope != a.Scope || r.Step != step || r.Principal != state.Task.Principal && r.Principal != state.Task.Pseudonym {
		return reject(contradictsReceipt, r.Seq, "the receipt has %s, %s and %s, but the record has %s, %s and %s",
			r.Principal, r.Step, r.Scope, state.Task.Principal, step, a.Scope)
	}
	// A tool call travels in a POST, and is recorded by its JSON-RPC method.
	tool := r.Method == http.MethodPost && a.Method != strings.ToUpper(a.Method)
	if r.Method != "" && !tool && fmt.Sprintf("%.64s", r.Method) != strings.TrimSuffix(a.Method, "…") {
		return reject(contradictsReceipt, r.Seq, "the receipt is for a %s, but the record has a %s", r.Method, a.Method)
	}

	var chain []string
	for g := state.Grant(a.Grant); g != nil; g = state.Grant(g.Parent) {
		chain = append(chain, g.Actor)
	}
	slices.Reverse(chain)
	v.ReceiptGrant = s.Task.Name(task.GrantPrefix, a.Grant)
	v.note("Your receipt matches entry %d: %s %s/%s, allowed as %s at %s, in step %q of %s → %s.",
		r.Seq, a.Method, a.Target, strings.TrimPrefix(a.Path, "/"), a.Scope, r.entry.Time,
		state.Step(a.Step).Name, state.Task.Principal, strings.Join(chain, " → "))
	if a.Basis != task.ByToken {
		v.Notes = append(v.Notes, "That grant and step were "+basisInWords(a.Basis.String())+".")
	}
	// Where the gateway added a credential, the path as it was sent may hold it.
	sentPath := r.Path
	if a.Credential != "" {
		sentPath = ""
	}
	if !r.Signed {
		v.Notes = append(v.Notes,
			"The receipt is unsigned: its position and hash match, but it does not show that the gateway sent it.")
		if r.target != "" && !tool && attest.Path(r.target) != a.Path {
			v.note("Your request's path is not the recorded one. A service's upstream setting does that, and so does " +
				"a credential in the path, or a change to the request.")
		}
	} else if !tool && (r.Authority != a.Target || r.Path != a.Path) {
		v.note("The gateway sent that request to %s%s, which is not the recorded "+
			"address. A service's upstream setting does that, and so does a credential in the path.", r.Authority, sentPath)
	}
	return r.compareContent(v)
}
