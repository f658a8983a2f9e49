package task

import (
	"fmt"
	"testing"
)

func someAttempt() *Attempt {
	root := &Grant{Ref: 1}
	child := &Grant{Ref: 5, parent: &Grant{Ref: 3, parent: root}}
	return &Attempt{
		Task: "tsk_abc", Principal: "user:ana", Grants: []*Grant{child, {Ref: 7, parent: root}},
		Target: "api.eu.example.com", Credential: "one,two",
	}
}

func TestWhatABlockCovers(t *testing.T) {
	const now = 100
	for block, want := range map[Blocked]bool{
		{Subject: "*"}: true, {Subject: "tsk_abc"}: true, {Subject: "tsk_abd"}: false,
		{Subject: "user:ana"}: true, {Subject: "user:bo"}: false,
		{Subject: "grt_abc5"}: true, {Subject: "grt_abc3"}: true, {Subject: "grt_abc7"}: true, {Subject: "grt_abc4"}: false,
		{Credential: "two"}: true, {Credential: "three"}: false, {Subject: "two"}: false,
		{Subject: "api.eu.example.com"}: true, {Subject: "api.eu.example.com:443"}: true, {Subject: "api.eu.example.com:8443"}: false,
		{Subject: "example.com"}: false, {Subject: "*.example.com"}: true, {Subject: "*.api.eu.example.com"}: true, {Subject: "*.ample.com"}: false,
		{Subject: "*", Writes: true}: false, {Subject: "*", Expires: now}: false, {Subject: "*", Expires: now + 1}: true,
	} {
		blocks := Blocks{}
		blocks.Add(&Block{Blocked: block})
		if got := blocks.Check(someAttempt(), now) != nil; got != want {
			t.Errorf("%+v covers it: %v", block, got)
		}
	}
	for _, target := range []string{"[::1]", "[::1]:8080"} {
		blocks := Blocks{}
		blocks.Add(&Block{Blocked: Blocked{Subject: "[::1]", Writes: true}})
		if blocks.Check(&Attempt{Target: target, Writes: true}, now) == nil {
			t.Errorf("a write to %s passes", target)
		}
	}
}

// BenchmarkBlocks measures what 10,000 blocks add to the decision of a request that none covers.
func BenchmarkBlocks(b *testing.B) {
	blocks := Blocks{}
	for i := range 2500 {
		for _, block := range []Blocked{
			{Subject: fmt.Sprintf("host%d.example.com", i)}, {Subject: fmt.Sprintf("*.example%d.com", i)},
			{Subject: fmt.Sprint("grt_other", i)}, {Credential: fmt.Sprint("key", i)},
		} {
			blocks.Add(&Block{Blocked: block})
		}
	}
	attempt := someAttempt()
	for b.Loop() {
		if blocks.Check(attempt, 0) != nil {
			b.Fatal("it is blocked")
		}
	}
}
