package config

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zanjir/zanjir/internal/credential"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// A Webhook is where approvals or alerts are announced.
type Webhook struct {
	// URL is empty if it is a secret, which URLSource then gives.
	URL       string
	URLSource *credential.Spec
	// Secret signs what is sent, if it is set.
	Secret *credential.Spec
}

// IsWebhookURL reports whether a webhook can be sent to an address.
func IsWebhookURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
}

func (d *decoder) webhook(n *node) *Webhook {
	if n == nil {
		return nil
	}
	d.keys(n, "url", "secret")
	hook := d.receiver(n)
	if hook.URLSource == nil {
		d.need(n, "secret") // Only a secret address vouches for its sender.
	}
	return hook
}

// receiver reads the keys url and secret.
func (d *decoder) receiver(n *node) *Webhook {
	hook := &Webhook{}
	address := d.need(n, "url")
	if IsWebhookURL(d.text(address)) {
		hook.URL = d.text(address)
	} else if spec, err := credential.SigningKey(d.source(address)); err == nil {
		hook.URLSource = spec
	} else {
		d.fail(address, `expected a URL, such as https://hooks.example.com/zanjir, or a source of one, such as "secret:NAME"`)
	}
	if secret := n.get("secret"); secret != nil {
		spec, err := credential.SigningKey(d.source(secret))
		d.check(secret, err)
		hook.Secret = spec
	}
	return hook
}

// WebhookSecrets lists the secrets that webhooks are sent with.
func (c *Config) WebhookSecrets() (specs []*credential.Spec) {
	if c.Webhook != nil {
		specs = append(specs, c.Webhook.URLSource, c.Webhook.Secret)
	}
	for _, a := range c.Alerts {
		specs = append(specs, a.URLSource, a.Secret)
	}
	return slices.DeleteFunc(specs, func(s *credential.Spec) bool { return s == nil })
}

// The values of an Alert's When and Then.
const (
	NewHost = "new_host"
	Denials = "denials"

	ThenBlock  = "block"
	ThenRevoke = "revoke"
)

// mostDenials bounds what is remembered of one task for one rule.
const mostDenials = 10_000

// An Alert is a rule under alerts.
type Alert struct {
	// Key stays the same for as long as the rule does, and gives no secret away.
	Key  string
	When string
	// Count, Within and Reason are for Denials. Reason may be empty.
	Count  int
	Within time.Duration
	Reason refusal.Code
	// Then is what is done to the task, if anything.
	Then string
	Webhook
}

func (d *decoder) alerts(list *node) (all []*Alert) {
	for _, n := range d.list(list) {
		d.keys(n, "when", "count", "within", "reason", "then", "url", "secret")
		a := &Alert{When: d.oneOf(d.need(n, "when"), NewHost, Denials), Then: d.oneOf(n.get("then"), ThenBlock, ThenRevoke)}
		a.Webhook = *d.receiver(n)
		if a.When == Denials {
			a.Count = d.count(d.need(n, "count"), 0)
			a.Within = d.span(d.need(n, "within"), 0)
			a.Reason = refusal.Code(d.oneOf(n.get("reason"), denialReasons...))
		}
		for _, key := range []string{"count", "within", "reason"} {
			if a.When == NewHost && n.get(key) != nil {
				d.fail(n.get(key), "%s is only for `when: denials`: remove it", key)
			}
		}
		if a.Count > mostDenials {
			d.fail(n.get("count"), "count is at most %d: choose a shorter time within", mostDenials)
		}
		a.Key = task.HashOf(fmt.Sprint(a.When, a.Count, a.Within, a.Reason, a.Then, d.text(n.get("url")))).String()[:16]
		if slices.ContainsFunc(all, func(other *Alert) bool { return other.Key == a.Key }) {
			d.fail(n, "this alert is the same as one above it: remove one")
		}
		all = append(all, a)
	}
	return all
}

// denialReasons are the codes that the record of a denial can have.
var denialReasons = []string{
	string(refusal.ScopeNotGranted), string(refusal.NoRoute), string(refusal.Blocked), string(refusal.Revoked),
	string(refusal.Closed), string(refusal.Expired), string(refusal.BudgetExhausted), string(refusal.RateLimited),
	string(refusal.ApprovalPending), string(refusal.ApprovalRefused), string(refusal.TokenLeak),
	string(refusal.PrivateAddress), string(refusal.ForeignStep), string(refusal.NotSubset), string(refusal.NotNarrower),
	string(refusal.InvalidProof), string(refusal.InvalidRequest), string(refusal.AmbiguousRequest), string(refusal.TooLarge),
}

// oneOf reads one of a few words, or "" if n is missing.
func (d *decoder) oneOf(n *node, words ...string) string {
	text := d.text(n)
	if n != nil && !slices.Contains(words, text) {
		d.fail(n, "the nearest right value is %s (the values here are %s)", permission.Nearest(text, words), strings.Join(words, ", "))
	}
	return text
}
