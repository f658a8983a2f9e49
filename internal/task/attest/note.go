package attest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/task"
)

// maxLeaves keeps a claimed size well below where tlog's arithmetic overflows and never ends.
const maxLeaves = 1 << 53

// A Checkpoint is a state of the Merkle log, in the C2SP form with the time as its one extension line.
type Checkpoint struct {
	Origin string
	Tree   tlog.Tree
	Time   task.Time
}

func (c Checkpoint) String() string {
	when, _ := c.Time.MarshalText()
	return fmt.Sprintf("%s\n%d\n%s\ntime %s\n", c.Origin, c.Tree.N, c.Tree.Hash, when)
}

// ParseCheckpoint reads the text of a checkpoint. It ignores any signatures that follow.
func ParseCheckpoint(text string) (c Checkpoint, err error) {
	var root, when string
	_, _ = fmt.Sscanf(text, "%s\n%d\n%s\ntime %s\n", &c.Origin, &c.Tree.N, &root, &when)
	c.Tree.Hash, _ = tlog.ParseHash(root)
	_ = c.Time.UnmarshalText([]byte(when))
	// Whatever was misread is not written back the same.
	body, _, _ := strings.Cut(text+"\n", "\n\n")
	if body+"\n" != c.String() || c.Tree.N < 1 || c.Tree.N > maxLeaves {
		return c, errors.New("it is not a checkpoint as `zanjir checkpoint` prints it")
	}
	return c, nil
}

// A Statement says that a task had got no further than Head when the log stood
// at Tree. The log alone shows only that the task once got that far.
type Statement struct {
	Task task.ID
	Head task.Head
	Tree tlog.Tree
	// Time is one before which nothing else had been recorded in the task.
	Time task.Time
	// Target is empty for a whole task. Withheld is signed so that nobody who
	// passes a bundle on can withhold more.
	Target   string
	Withheld Counts
}

// Counts are of withheld entries: actions, and the outcomes and questions that go with them.
type Counts struct{ Actions, Others uint64 }

// Add counts one entry.
func (c *Counts) Add(kind task.Kind) {
	if kind == task.KindAction {
		c.Actions++
	} else {
		c.Others++
	}
}

const statementFormat = "zanjir statement v1\ntask %s\nhead %d %s\nlog %d %s\ntime %s\nwithheld %d %d\n"

func (s Statement) String() string {
	when, _ := s.Time.MarshalText()
	text := fmt.Sprintf(statementFormat, s.Task, s.Head.Seq, tlog.Hash(s.Head.Hash),
		s.Tree.N, s.Tree.Hash, when, s.Withheld.Actions, s.Withheld.Others)
	if s.Target != "" {
		text += "target " + s.Target + "\n"
	}
	return text
}

// ParseStatement reads the text of a statement.
func ParseStatement(text string) (s Statement, err error) {
	var head, root, when string
	_, _ = fmt.Sscanf(text, statementFormat+"target %s\n",
		&s.Task, &s.Head.Seq, &head, &s.Tree.N, &root, &when, &s.Withheld.Actions, &s.Withheld.Others, &s.Target)
	hash, _ := tlog.ParseHash(head)
	s.Head.Hash = task.Hash(hash)
	s.Tree.Hash, _ = tlog.ParseHash(root)
	_ = s.Time.UnmarshalText([]byte(when))
	_, _, ok := task.Parse(task.TaskPrefix, string(s.Task))
	if !ok || text != s.String() || s.Head.Seq == 0 || s.Target == "" && s.Withheld != (Counts{}) {
		return s, errors.New("it is not a statement of a task's head")
	}
	return s, nil
}

// Note returns a checkpoint or a statement as a signed note.
func (s *Signer) Note(text fmt.Stringer) ([]byte, error) {
	return note.Sign(&note.Note{Text: text.String()}, s)
}

// Tidy undoes what an editor, a shell or the mail does to a short text.
func Tidy(text string) string {
	text = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)
	return strings.TrimSpace(text) + "\n"
}

// TidyNote is Tidy for a signed note, none of whose lines begins or ends with a space.
func TidyNote(text string) string {
	var tidy strings.Builder
	for line := range strings.Lines(Tidy(text)) {
		tidy.WriteString(strings.TrimSpace(line) + "\n")
	}
	return tidy.String()
}

// Open returns the text of a note that one of the keys signed, and that key.
// Its errors are those of note.Open.
func Open(signed string, keys []Key) (string, Key, error) {
	verifiers := make([]note.Verifier, len(keys))
	for i, key := range keys {
		verifiers[i] = key
	}
	n, err := note.Open([]byte(signed), note.VerifierList(verifiers...))
	if err != nil {
		return "", Key{}, err
	}
	i := slices.IndexFunc(keys, func(k Key) bool { return k.Name() == n.Sigs[0].Name && k.KeyHash() == n.Sigs[0].Hash })
	return n.Text, keys[i], nil
}

// OpenCheckpoint reads a checkpoint that one of the keys signed, as a user saved it, and returns that key.
func OpenCheckpoint(signed string, keys []Key) (Checkpoint, Key, error) {
	text, key, err := Open(TidyNote(signed), keys)
	if err != nil {
		return Checkpoint{}, key, err
	}
	c, err := ParseCheckpoint(text)
	if err == nil && c.Origin != key.Name() {
		err = errors.New("it is of another log than the key that signed it")
	}
	return c, key, err
}
