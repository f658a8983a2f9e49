package task

import "testing"

func TestAnExcerptHoldsThePathToItsStepsAndDoesNotChange(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.call", "a.read"}})
	b.spawn(Root, func(*Granted) {})
	child := b.spawn(Root, func(*Granted) {}).Ref
	b.add("", &StepDeclared{Grant: child, Parent: child, Name: "wanted"})
	wanted := b.Head.Seq
	b.add("", &StepDeclared{Grant: child, Parent: child, Name: "other"})

	part := b.Excerpt(wanted)
	b.add("", &Revoked{Ending{Root, "user:ana", "why"}})
	var steps, grants []Ref
	for step := range part.Steps() {
		steps = append(steps, step.Ref)
	}
	for g := range part.Grants() {
		grants = append(grants, g.Ref)
		same(t, "the copy's status", g.Status(b.now), StatusLive)
		same(t, "the grant's own", b.Grant(g.Ref).Status(b.now), StatusRevoked)
	}
	same(t, "the steps", steps, []Ref{Root, child, wanted})
	same(t, "the grants", grants, []Ref{Root, child})
}

func TestResumingClosesEveryChildAlthoughEachLeavesTheList(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.call", "a.read"}})
	for range 5 {
		b.spawn(Root, func(*Granted) {})
	}
	live := func() (count int) {
		b.Grant(Root).EachLive(b.now, func(*Grant) { count++ })
		return count
	}
	same(t, "the live grants before", live(), 6)
	b.closeChildren(&Entry{Seq: b.Head.Seq, Time: b.now}, "user:ana", "the task was resumed")
	same(t, "the live grants after", live(), 1)
	same(t, "the grants in use", len(b.Unpacked), 1)
}
