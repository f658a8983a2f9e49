package launch

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/token"
)

var (
	// credentialName matches a word of a name, so that TOKENIZERS and KEYMAP pass.
	credentialName = regexp.MustCompile(`(?i)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|(API|ACCESS|PRIVATE|SECRET)KEY|` +
		`(^|_)(KEYS?|PASS|AUTH|AUTHORIZATION|CREDENTIALS?|CREDS|PAT|JWT|BEARER|COOKIE|DSN|WEBHOOK)|_PWD|^(BW|OP)_SESSION)` +
		`($|_|\d)`)
	// harmlessName matches those that only look like one.
	harmlessName = regexp.MustCompile(`^(SSH_AUTH_SOCK|GIT_CONFIG_KEY_\d+|ZANJIR_(KEY|TOKEN|MASTER_KEY_FILE))$`)
	// credentialValue matches a password in a URL or a connection string, a header, and a private key.
	credentialValue = regexp.MustCompile(`(?i)://[^/@\s:]*:[^/@\s]+@|\b(password|pwd|accountkey)=[^;&\s]|` +
		`\bauthorization: *\S|PRIVATE KEY-----`)
	switches = []string{"", "0", "1", "true", "false", placeholder}
)

// LooksLikeCredential judges a variable by its name and its value.
func LooksLikeCredential(name, value string) bool {
	if slices.Contains(switches, strings.ToLower(value)) {
		return false
	}
	return credentialName.MatchString(name) && !harmlessName.MatchString(name) || credentialValue.MatchString(value)
}

// withhold drops what a confined command must not inherit, and returns the names.
// It keeps those that are passed, unless they hold one of zanjir's own keys or tokens.
// A variable that holds the command's own token is no leak.
func (e *environ) withhold(own string, passed, stored []string) (dropped []string) {
	var kept environ
	for _, entry := range *e {
		name, value, _ := strings.Cut(entry, "=")
		foreign := token.In(strings.ReplaceAll(entry, own, ""))
		suspect := slices.Contains(stored, name) || LooksLikeCredential(name, value) && !strings.Contains(value, own)
		switch {
		case slices.Contains(proxyVariables, name): // It is about to be replaced.
		case !foreign && (!suspect || slices.Contains(passed, name)):
			kept = append(kept, entry)
		case strings.HasPrefix(name, "GIT_CONFIG_VALUE_"): // Git does not start with one missing.
			kept = append(kept, name+"=")
			fallthrough
		default:
			dropped = append(dropped, token.Mask(name))
		}
	}
	*e = kept
	slices.Sort(dropped)
	return dropped
}

// Plain returns this process's environment as [Outside] does, and without what looks like a credential.
func Plain() []string {
	return slices.DeleteFunc(Outside(os.Environ()), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return LooksLikeCredential(name, value)
	})
}

// replaceToken puts a child's token wherever its parent's stands.
func replaceToken(texts []string, parent, child string) []string {
	texts = slices.Clone(texts)
	if _, ok := token.Hint(parent); !ok {
		return texts
	}
	for i, text := range texts {
		texts[i] = strings.ReplaceAll(text, parent, child)
	}
	return texts
}
