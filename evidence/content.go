package evidence

import (
	"io"

	"github.com/zanjir/zanjir/internal/task"
)

// The parts of a request that [Verdict.NotCompared] can name.
const (
	partAddress = "method, host and path"
	partQuery   = "query"
	partBody    = "body"
	partHeaders = "other headers"
)

// compareContent holds the request's query and body to their digests, and lists what it could not compare.
func (r *receiptCheck) compareContent(v *Verdict) error {
	skip := func(part, why string) {
		v.NotCompared = append(v.NotCompared, part)
		v.Notes = append(v.Notes, "Not compared: the "+part+". "+why)
	}
	if !r.Signed {
		skip(partAddress, "Only the receipt's signature covers them.")
	}
	for _, part := range []struct {
		name    string
		compare func() (skipped string, err error)
	}{{partQuery, r.compareQuery}, {partBody, r.compareBody}} {
		skipped, err := part.compare()
		if err != nil {
			return err
		}
		if skipped == "" {
			v.Notes = append(v.Notes, "The "+part.name+" is the one that the gateway sent.")
		} else {
			skip(part.name, skipped)
		}
	}
	skip(partHeaders, "No receipt covers them.")
	return nil
}

const (
	unbound   = "The receipt has no salt: it is of version 1, or was not kept whole."
	noOutcome = "Its digest is in the action's outcome, which had not been recorded: ask for a newer bundle."
)

func (r *receiptCheck) salted() bool { return r.content.Salt != task.Salt{} }

// compareQuery returns why it could not compare, or "".
func (r *receiptCheck) compareQuery() (string, error) {
	switch {
	case r.coversQuery:
		return "", nil // The signature has settled it.
	case !r.salted():
		return unbound, nil
	case r.target == "":
		return "The receipt has no request line.", nil
	case r.outcome == nil:
		return noOutcome, nil
	case r.content.QueryDigest(queryOf(r.target)) != r.outcome.QueryDigest:
		return "", reject(otherContent, r.Seq, "the query is not the one that the gateway recorded sending")
	}
	return "", nil
}

// compareBody returns why it could not compare, or "".
func (r *receiptCheck) compareBody() (string, error) {
	want, skipped := r.bodyDigest()
	if skipped != "" {
		return skipped, nil
	}
	if r.body == nil {
		if want == (task.Hash{}) {
			return "None was given, and the gateway sent none.", nil
		}
		return "Give it with --body.", nil
	}
	digester := r.content.BodyDigester()
	if _, err := io.Copy(digester, r.body); err != nil {
		return "", err
	}
	if digester.Sum() != want {
		return "", reject(otherContent, r.Seq, "the body of %d bytes is not the one that the gateway sent: it must be "+
			"the very bytes that arrived, not decompressed and with no line end added", digester.Size)
	}
	return "", nil
}

// bodyDigest returns the gateway's digest of the body, or why there is none.
func (r *receiptCheck) bodyDigest() (task.Hash, string) {
	switch {
	case !r.salted():
		return task.Hash{}, unbound
	case r.Signed && !r.content.Streamed:
		// The operator could still rewrite the outcome, which comes after the receipt.
		return r.content.Body, ""
	case r.outcome == nil:
		return task.Hash{}, noOutcome
	case r.outcome.BodyDigest == task.Hash{} && r.outcome.Sent > 0:
		return task.Hash{}, "The outcome has no digest of it, as when the exchange ended before all of it was sent."
	}
	return r.outcome.BodyDigest, ""
}
