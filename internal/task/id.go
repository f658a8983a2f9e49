package task

import (
	"slices"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/token"
)

// An ID names a sequence of entries: a task, or the system's own.
type ID string

// SystemID names the sequence of changes to principals, secrets and the
// catalog. It sorts before every task, so it is always locked first.
const SystemID ID = "sys"

// A Ref is the position of an entry in its sequence, from 1. A grant, step,
// action or approval is known by the Ref of the entry that made it, and a
// grant's opening step shares its grant's.
type Ref = uint64

// Root is the Ref of a task's root grant.
const Root Ref = 1

// A Prefix says what kind of thing an id names.
type Prefix string

// An id is a prefix, its task's random part and, but for a task's own, a Ref in
// base 36. So every id leads to its task without an index, and takes no storage.
const (
	TaskPrefix     Prefix = "tsk_"
	GrantPrefix    Prefix = "grt_"
	StepPrefix     Prefix = "stp_"
	ActionPrefix   Prefix = "act_"
	ApprovalPrefix Prefix = "apr_"
	EntryPrefix    Prefix = "ent_"
)

// NewID returns the id of a new task.
func NewID() ID { return ID(string(TaskPrefix) + token.Random(token.HintLength)) }

func (id ID) random() string { return strings.TrimPrefix(string(id), string(TaskPrefix)) }

// Name returns the id of the thing at ref, or "" for the zero Ref.
func (id ID) Name(p Prefix, ref Ref) string {
	if ref == 0 {
		return ""
	}
	return string(id.AppendName(make([]byte, 0, 48), p, ref))
}

// AppendName is Name for a Ref that is not zero, without allocating.
func (id ID) AppendName(b []byte, p Prefix, ref Ref) []byte {
	return strconv.AppendUint(append(append(b, p...), id.random()...), ref, 36)
}

// NewToken returns a token for a grant of this task, and the hash to record.
func (id ID) NewToken() (string, Hash) {
	bearer := token.NewToken(id.random())
	return bearer, HashOf(bearer)
}

// OfToken returns the task that a token claims to belong to.
func OfToken(bearer string) (ID, bool) {
	hint, ok := token.Hint(bearer)
	return ID(string(TaskPrefix) + hint), ok
}

// Parse reads an id with the given prefix. A task's id stands for its root grant.
func Parse(p Prefix, text string) (ID, Ref, bool) {
	rest, ok := strings.CutPrefix(text, string(p))
	if !ok || len(rest) < token.HintLength || !token.Plain(rest[:token.HintLength]) {
		return "", 0, false
	}
	id := ID(string(TaskPrefix) + rest[:token.HintLength])
	position := rest[token.HintLength:]
	if p == TaskPrefix {
		return id, Root, position == ""
	}
	ref, err := strconv.ParseUint(position, 36, 63)
	return id, ref, err == nil && id.Name(p, ref) == text
}

// ParseAny reads an id with one of the given prefixes, and says which it has.
func ParseAny(text string, prefixes ...Prefix) (Prefix, ID, Ref, bool) {
	for _, p := range prefixes {
		if id, ref, ok := Parse(p, text); ok {
			return p, id, ref, true
		}
	}
	return "", "", 0, false
}

// ReadIDs reads a list of up to most tasks, as a user gave it. It drops repeats.
func ReadIDs(texts []string, most int) ([]ID, error) {
	var ids []ID
	for _, text := range texts {
		text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
		if !strings.HasPrefix(text, string(TaskPrefix)) {
			return nil, refusal.New(refusal.InvalidRequest, "a task's id begins with %s: `zanjir tasks` lists them", TaskPrefix)
		}
		ids = append(ids, ID(text))
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	if len(ids) == 0 || len(ids) > most {
		return nil, refusal.New(refusal.InvalidRequest, "give from 1 to %d tasks", most)
	}
	return ids, nil
}
