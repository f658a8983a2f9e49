package task

import "cmp"

// A Summary is what a store lists about a task without reading its entries.
// It changes only when the task opens or ends.
type Summary struct {
	ID              ID
	Principal       string
	Resume          string
	Labels          []string
	Opened, Expires Time
	// Ended and How are set by a close or a revocation, not by expiry.
	Ended Time
	How   Status
	// Pruned marks a tombstone, whose entries are gone.
	Pruned bool
}

// Summary returns the summary of a task that has been opened.
func (s *State) Summary() Summary {
	root := s.Grant(Root)
	sum := Summary{ID: s.ID, Principal: s.Task.Principal, Resume: s.Task.Resume, Labels: s.Task.Labels, Opened: root.Issued, Expires: root.Expires}
	if end := cmp.Or(root.End, root.Overdue); end != nil {
		sum.Ended = end.Time
		sum.How = end.Status
	}
	return sum
}

// Status says how the task stands. One that had expired before it was ended stays expired.
func (s Summary) Status(now Time) Status {
	if s.How != "" && min(s.Ended, now) < s.Expires {
		return s.How
	}
	return StatusAt(nil, s.Expires, now)
}

// ChangesSummary reports whether an entry opens or ends its task.
func ChangesSummary(body Body) bool {
	switch b := body.(type) {
	case *Closed:
		return b.Grant == Root
	case *Revoked:
		return b.Grant == Root
	default:
		return body.Kind() == KindOpened
	}
}
