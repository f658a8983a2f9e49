package task

import (
	"bytes"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/refusal"
)

// setAll gives every exported field a value that is not zero.
func setAll(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				setAll(value)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setAll(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fallthrough
	case reflect.Array:
		setAll(v.Index(0))
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}

func TestPackingKeepsEveryField(t *testing.T) {
	var grant Grant
	setAll(reflect.ValueOf(&grant).Elem())
	// Only the root, a sub-agent or a grant with a budget has these, and none of those is packed.
	unpacked := Grant{Ref: grant.Ref, Resumed: grant.Resumed, AgentID: grant.AgentID, Barred: true, Meters: grant.Meters}
	unpacked.packedFields(&codec{reading: true, in: pack(&grant)})
	same(t, "the grant", unpacked, grant)

	var step Step
	setAll(reflect.ValueOf(&step).Elem())
	same(t, "the step", new(State).stepOf(PackedStep{step.Ref, 9, pack(&step)}), &Step{
		step.Ref, 9, step.Parent, step.Name, step.Time, step.ToolCall,
	})
}

// call makes one call to a tool proxy, and returns the token of its grant.
func (b *boundTask) call() Hash {
	b.add("", &Action{Grant: Root, Step: Root, Scope: "a.call"})
	_, token := b.ID.NewToken()
	hop := b.spawn(Root, func(g *Granted) {
		g.Actor = "proxy"
		g.Token = token
		g.ForAction = b.Head.Seq
	})
	b.add("", &Closed{Ending{hop.Ref, "gateway", "the call ended"}})
	return token
}

func heapInUse() int64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAFinishedCallTakesFewBytesAndItsTokenIsStillKnown(t *testing.T) {
	const calls = 5000
	b := newOpenTask(t, Terms{Allow: []string{"a.call", "a.read"}})
	before := heapInUse()
	token := b.call()
	for range calls {
		b.call()
	}
	if each := (heapInUse() - before) / calls; each > 300 {
		t.Errorf("each takes %d bytes", each)
	}
	hop := b.GrantOf(token).Ref
	b.add("", &Action{Grant: hop, Step: hop, Reason: refusal.Closed})
	b.add("", &Unlisted{Grant: hop, Count: 3})
	snapshot, _ := b.Snapshot()
	for _, s := range []*State{b.State, FromSnapshot(b.ID, snapshot)} {
		g, why := s.Holder(token, b.now)
		same(t, "the refusal", why.Code, refusal.Closed)
		same(t, "the grant", []any{g.Actor, g.Under(Root), g.Refusals, g.Unlisted}, []any{"proxy", true, 1, uint64(3)})
		same(t, "the grants in use", len(s.Unpacked), 1)
	}
}

func TestAnOutlineAgreesWithTheWholeState(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.call", "a.read"}})
	b.call()
	snapshot, _ := b.Snapshot()
	outline := OutlineFromSnapshot(b.ID, bytes.NewReader(snapshot))
	for _, body := range []Body{
		&Granted{Terms: Terms{Expires: b.now + 1}, Parent: Root, Step: Root},
		&Action{Grant: Root, Step: Root, Scope: "a.read"}, &Action{Grant: 3, Step: 3, Reason: refusal.Closed},
		&SpawnRefused{Grant: Root, Step: Root}, &Unlisted{Grant: Root, Count: 5},
		&Closed{Ending{Grant: 5}}, &Revoked{Ending{Root, "user:ana", "why"}},
	} {
		e := &Entry{b.Head.Seq + 1, b.now.Add(time.Second), body}
		same(t, "the entry", []error{b.Apply(e, e.Encode()), outline.Apply(e, e.Encode())}, []error{nil, nil})
		same(t, "the outline", outline.Outline, b.Outline)
		same(t, "the root's end", outline.Grant(Root).End, b.Grant(Root).End)
	}
	same(t, "the steps that it holds", len(outline.Packed), 1)
}

func TestADamagedSnapshotSpoilsNoOther(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.call", "a.read"}})
	snapshot, _ := b.Snapshot()
	want := FromSnapshot(b.ID, snapshot)
	same(t, "its head", want.Head, b.Head)
	for end := 0; end < len(snapshot); end += 7 {
		same(t, "the head of one that is cut short", FromSnapshot(b.ID, snapshot[:end]).Head, Genesis(b.ID))
		same(t, "the next", FromSnapshot(b.ID, snapshot), want)
	}
}

func TestTheParametersOfFinishedGrantsStillCountAfterASnapshot(t *testing.T) {
	b := newOpenTask(t, Terms{Allow: []string{"a.call", "a.read"}})
	child := b.spawn(Root, func(g *Granted) { g.Params = []string{"repo=api"} })
	b.add("", &Closed{Ending{Grant: child.Ref}})
	snapshot, _ := b.Snapshot()
	same(t, "the bytes that the limit counts", FromSnapshot(b.ID, snapshot).setBytes, b.setBytes)
}
