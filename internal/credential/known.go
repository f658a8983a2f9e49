package credential

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

// wellKnown matches the tokens of GitHub, GitLab, Slack, Anthropic, OpenAI, Stripe, Google, npm,
// Hugging Face, Vault and Telegram, JWTs, and the last segment of Slack's and Discord's webhooks.
var wellKnown = regexp.MustCompile(`\b(gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|x(?:ox[a-z]|app)-[\w-]{10,}` +
	`|sk-(?:ant|proj|svcacct|admin)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}|[sr]k_(?:live|test)_\w{16,}|AIza[\w-]{35}` +
	`|ya29\.[\w-]{20,}|npm_[A-Za-z0-9]{36}|hf_[A-Za-z]{30,}|hvs\.[\w-]{20,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})` +
	`|\d{6,}(?::|%3[Aa])(AA[\w-]{30,})|/services/T\w+/B\w+/(\w{20,})|/api/webhooks/\d+/([\w-]{30,})`)

// hints are parts of which every match of wellKnown has one. They spare most paths the expression.
var hints = []string{"_", "-", ":", "%3", "AIza", "ya29.", "hvs.", "eyJ", "/services/T", "/api/webhooks/"}

// A Redactor masks secrets in what is about to be recorded. The zero Redactor knows only well-known shapes.
type Redactor struct{ stored *Masker }

// A lister is a store of secrets that can mask all of them.
type lister interface {
	All(ctx context.Context) (values []string, version uint64)
}

type redactorAt struct {
	Redactor
	version uint64
}

// Redactor returns one that knows the stored secrets.
func (r *Resolver) Redactor(ctx context.Context) Redactor {
	store, ok := r.secrets.(lister)
	if !ok {
		return Redactor{}
	}
	values, version := store.All(ctx)
	if last := r.redactor.Load(); last != nil && last.version == version {
		return last.Redactor
	}
	var secrets []string
	for _, value := range values {
		value = strings.TrimSpace(value)
		if len(value) >= minFragment {
			secrets = append(secrets, value)
		}
	}
	made := &redactorAt{Redactor{NewMasker(secrets...)}, version}
	r.redactor.Store(made)
	return made.Redactor
}

// Text returns text with asterisks for each secret.
func (r Redactor) Text(text string) string {
	if len(text) < minFragment {
		return text
	}
	text, _ = r.stored.String(text)
	if !slices.ContainsFunc(hints, func(hint string) bool { return strings.Contains(text, hint) }) {
		return text
	}
	matches := wellKnown.FindAllStringSubmatchIndex(text, -1)
	if matches == nil {
		return text
	}
	masked := []byte(text)
	for _, match := range matches {
		for group := 2; group < len(match); group += 2 {
			if match[group] >= 0 {
				blank(masked[match[group]:match[group+1]])
			}
		}
	}
	return string(masked)
}
