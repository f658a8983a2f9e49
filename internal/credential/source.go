package credential

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	fromSecret = "secret"
	fromEnv    = "env"
	fromFile   = "file"
	fromExec   = "exec"
)

// A Source is where a value comes from. The zero Source is the empty text.
type Source struct {
	// from is empty for a literal, whose text is then in name.
	from, name string
	label      string
	// dir and ttl are those of a command, whose words are in name, parted by NULs.
	dir string
	ttl time.Duration
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ValidVariable reports whether name can be that of an environment variable.
func ValidVariable(name string) bool { return variableName.MatchString(name) }

// ParseSource reads secret:NAME, env:NAME or file:PATH, with PATH relative to
// dir. Any other text stands for itself.
func ParseSource(text, dir string) (Source, error) {
	from, name, found := strings.Cut(text, ":")
	if !found || from != fromSecret && from != fromEnv && from != fromFile {
		return Source{name: text}, nil
	}
	name = strings.TrimSpace(name)
	s := Source{from: from, name: name, label: from + ":" + name}
	switch {
	case name == "":
		return s, errors.New(from + ": needs a name after the colon")
	case from == fromSecret:
		s.label = name
	case from == fromFile:
		s.name = Path(name, dir)
	case !ValidVariable(name):
		return s, errors.New("env: takes a variable's name alone, such as env:GITHUB_TOKEN")
	}
	return s, nil
}

// Path locates a file that the configuration names: under the user's home
// folder if it begins with ~/, and otherwise relative to dir.
func Path(name, dir string) string {
	if rest, ok := strings.CutPrefix(filepath.ToSlash(name), "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func (s Source) literal() bool { return s.from == "" }
