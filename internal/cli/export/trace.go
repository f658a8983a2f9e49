package export

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/task"
)

// lateness is how long after its grant has expired a span still waits for the feed.
const lateness = 10 * time.Second

// A Tracer turns the feed into spans: a trace for each task, with a span for each grant,
// step and action. A span is complete only when it ends, so the Tracer holds those that
// are open. As JSON it can be saved with the feed's cursor.
type Tracer struct {
	// Open holds spans by task, and then by the position of the entry that began them.
	Open map[string]map[task.Ref]*Span `json:"open"`

	ended []*Span
}

// A Span is one of OpenTelemetry's, before it is encoded.
type Span struct {
	Task   string    `json:"task"`
	Seq    task.Ref  `json:"seq"`
	Parent task.Ref  `json:"parent,omitempty"`
	Kind   string    `json:"kind"`
	Name   string    `json:"name"`
	Start  time.Time `json:"start"`
	// End is, while the span is open, the time of the latest thing that happened in it.
	End     time.Time         `json:"end"`
	Expires time.Time         `json:"expires"`
	Texts   map[string]string `json:"texts"`
	Numbers map[string]int64  `json:"numbers,omitempty"`
	// Error is the description of a span that failed.
	Error string `json:"error,omitempty"`
	// LinkTrace and LinkSpan are from the agent's own traceparent.
	LinkTrace string `json:"link_trace,omitempty"`
	LinkSpan  string `json:"link_span,omitempty"`
	// Below lists the grants and steps that began under it.
	Below []task.Ref `json:"below,omitempty"`
}

// The kinds of span.
const (
	grantSpan  = "grant"
	stepSpan   = "step"
	actionSpan = "action"
)

// spanBody has the members that spans are made of, of all kinds of entry.
type spanBody struct {
	Grant, Parent, Step, Action                    task.Ref
	Name, Purpose, By, Reason, Error               string
	Target, Scope, Method, Path, Credential, Basis string
	Program, Tool, Local, Remote                   string
	Status, Sent, Received, MS                     int64
	Expires                                        time.Time
	Fields                                         json.RawMessage
	AgentID                                        string   `json:"agent_id"`
	CallID                                         string   `json:"call_id"`
	ModelAction                                    task.Ref `json:"model_action"`
	TraceID                                        string   `json:"trace_id"`
	SpanID                                         string   `json:"span_id"`
	Reader                                         uint64
	InputTokens                                    int64 `json:"input_tokens"`
	OutputTokens                                   int64 `json:"output_tokens"`
	Partial                                        bool  `json:"usage_partial"`
}

// Add takes the next event.
func (t *Tracer) Add(e zanjir.Event) error {
	kind, _ := task.KindNamed(e.Kind)
	if e.TaskID == "" || !slices.Contains(traced, kind) {
		return nil
	}
	var b spanBody
	if err := json.Unmarshal(e.Body, &b); err != nil {
		return fmt.Errorf("reading the event %s: %w", e.ID, err)
	}
	open := t.Open[e.TaskID]
	switch kind {
	case task.KindOpened, task.KindGranted:
		s := t.begin(e, grantSpan, b.Step)
		s.Expires = b.Expires
		s.describeGrant(e, &b)
	case task.KindStepDeclared:
		t.begin(e, stepSpan, b.Parent).describeStep(e, &b)
	case task.KindAction:
		s := t.begin(e, actionSpan, b.Step)
		s.describeAction(e, &b)
		if e.Decision != "allow" {
			t.end(s)
		}
	case task.KindOutcome:
		if s := open[b.Action]; s != nil {
			s.describeOutcome(&b)
			t.extend(s, s.Start.Add(time.Duration(b.MS)*time.Millisecond))
			t.end(s)
		}
	case task.KindClosed, task.KindRevoked:
		t.endBelow(open[b.Grant], e, &b)
	default: // The task's process has gone, and its root's children with it.
		if root := open[task.Root]; root != nil {
			for _, seq := range root.Below {
				t.endGrantsBelow(open[seq], e, &b)
			}
		}
	}
	return nil
}

var traced = []task.Kind{
	task.KindOpened, task.KindGranted, task.KindStepDeclared, task.KindAction, task.KindOutcome,
	task.KindClosed, task.KindRevoked, task.KindSuspended, task.KindResumed,
}

func (t *Tracer) begin(e zanjir.Event, kind string, parent task.Ref) *Span {
	s := &Span{
		Task: e.TaskID, Seq: e.Seq, Parent: parent, Kind: kind, Start: e.Time, End: e.Time,
		Expires: e.Time.Add(24 * time.Hour),
		Texts:   map[string]string{"zanjir.task.id": e.TaskID, "zanjir.principal": e.Principal, "zanjir.grant.id": e.GrantID},
	}
	if t.Open == nil {
		t.Open = map[string]map[task.Ref]*Span{}
	}
	if t.Open[s.Task] == nil {
		t.Open[s.Task] = map[task.Ref]*Span{}
	}
	t.Open[s.Task][s.Seq] = s
	if above := t.Open[s.Task][parent]; above != nil {
		s.Expires = above.Expires
		if kind != actionSpan {
			above.Below = append(above.Below, s.Seq)
		}
	}
	t.extend(s, e.Time)
	return s
}

// extend makes a span, and those above it, last until a time at least.
func (t *Tracer) extend(s *Span, until time.Time) {
	for ; s != nil; s = t.Open[s.Task][s.Parent] {
		if until.After(s.End) {
			s.End = until
		}
	}
}

func (t *Tracer) end(s *Span) {
	t.ended = append(t.ended, s)
	delete(t.Open[s.Task], s.Seq)
	if len(t.Open[s.Task]) == 0 {
		delete(t.Open, s.Task)
	}
}

// endBelow ends a span with the grants and steps under it. Their actions still wait for their outcomes.
func (t *Tracer) endBelow(s *Span, e zanjir.Event, b *spanBody) {
	if s == nil {
		return
	}
	for _, seq := range s.Below {
		t.endBelow(t.Open[s.Task][seq], e, b)
	}
	if s.Kind == grantSpan {
		t.extend(s, e.Time)
		s.Texts["zanjir.state"] = "closed"
	}
	if s.Kind == grantSpan && e.Kind == task.KindRevoked.String() {
		s.Texts["zanjir.state"] = "revoked"
		s.fail("revoked", fmt.Sprintf("revoked by %s: %s", b.By, b.Reason))
	}
	t.end(s)
}

func (t *Tracer) endGrantsBelow(s *Span, e zanjir.Event, b *spanBody) {
	if s == nil || s.Kind == grantSpan {
		t.endBelow(s, e, b)
		return
	}
	for _, seq := range s.Below {
		t.endGrantsBelow(t.Open[s.Task][seq], e, b)
	}
}

// Expire ends the spans whose grants have expired, for which the feed has no event.
// It must be called only when the feed has been read to the present.
func (t *Tracer) Expire(now time.Time) {
	t.endEach("expired", func(s *Span) bool { return now.Sub(s.Expires) > lateness })
}

// EndAll ends what is still open, for a reader that will not go on later.
func (t *Tracer) EndAll() { t.endEach("live", func(*Span) bool { return true }) }

func (t *Tracer) endEach(state string, ends func(*Span) bool) {
	for _, id := range slices.Sorted(maps.Keys(t.Open)) {
		for _, s := range t.Open[id] {
			if !ends(s) {
				continue
			}
			if s.Kind == grantSpan {
				s.Texts["zanjir.state"] = state
			}
			t.end(s)
		}
	}
}

// Take returns the spans that have ended since it was last called.
func (t *Tracer) Take() []*Span {
	ended := t.ended
	t.ended = nil
	return ended
}
