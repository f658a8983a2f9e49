package task

import (
	"cmp"
	"time"
)

// Entries' times never go back, so a clock that was ahead leaves a task's later entries dated
// in the future until it catches up. The laws must not go by those dates, or the task would stay
// expired and its rates spent. A ClockRead tells them the time instead.

// clockSlack is how far behind a task's last entry a clock may be and still be taken to agree with it.
const clockSlack = 10 * time.Second

// ClockRead says what the clock reads, while that is before the entry's own time. It holds for the
// entries that follow with the same time.
type ClockRead struct {
	Reading Time `json:"reading,omitempty"`
}

// Kind implements Body.
func (*ClockRead) Kind() Kind { return KindClockRead }

func (r *ClockRead) fields(c *codec) { c.time(1, &r.Reading) }

// Clock returns the time by which the last entry was judged.
func (s *State) Clock() Time { return cmp.Or(s.Reading, s.Time) }

// Now returns the time by which to judge s, given a clock's reading.
func (s *State) Now(clock Time) Time {
	if s.System == nil && s.Clock() > clock.Add(clockSlack) {
		return clock
	}
	return max(clock, s.Clock())
}

// judged returns e with the time that the laws go by.
func (s *State) judged(e *Entry) *Entry {
	if s.Reading == 0 || e.Time != s.Time {
		return e
	}
	return &Entry{Seq: e.Seq, Time: s.Reading, Body: e.Body}
}

// advanceClock takes in an entry that has been reduced.
func (s *State) advanceClock(e *Entry) {
	if read, ok := e.Body.(*ClockRead); ok {
		s.Reading = min(read.Reading, e.Time)
	} else if e.Time > s.Time {
		s.Reading = 0
	}
	s.Time = e.Time
}

// setBack brings what was counted in the future back to now. A grant that was ended while it
// seemed to have expired stays ended.
func (s *State) setBack(now Time) {
	if now >= s.Clock() {
		return
	}
	for g := range s.Grants() {
		g.End = g.Ended(now)
		g.RefusalsSince = min(g.RefusalsSince, now)
		g.ProofsSince = min(g.ProofsSince, now)
		for _, m := range g.Meters {
			for i := range m.Recent {
				m.Recent[i] = min(m.Recent[i], now)
			}
		}
		s.keep(g)
	}
	s.Proofs.setBack(now)
}
