package task

// An Outline is the part of a State that does not grow with its task. With the root, it is all that a list shows.
type Outline struct {
	ID   ID
	Head Head
	// Time is that of the last entry. Reading is set while the clock is behind it: see ClockRead.
	Time, Reading Time

	// Task is the opening entry, or nil before there is one.
	Task *Opened
	// Issued counts the grants.
	Issued          int
	Allowed, Denied uint64
	// OtherRefusals counts those that are no action: refused spawns, and refusals too fast to list.
	OtherRefusals uint64
}

func (o *Outline) count(body Body) {
	switch b := body.(type) {
	case *Opened, *Granted:
		o.Issued++
	case *Action:
		if b.Allowed() {
			o.Allowed++
		} else {
			o.Denied++
		}
	case *SpawnRefused:
		o.OtherRefusals++
	case *Unlisted:
		o.OtherRefusals += b.Count
	}
}

// NewOutline is NewState for a state that keeps only its Outline, and when its root ends.
// Nothing may be decided on such a state.
func NewOutline(id ID) *State {
	s := NewState(id)
	s.outlined = true
	return s
}

// skips reports whether an entry changes nothing in s but its counts.
func (s *State) skips(body Body) bool {
	return s.outlined && !ChangesSummary(body) && body.Kind() != KindClockRead
}
