package config

import (
	"net/url"

	"github.com/zanjir/zanjir/internal/credential"
)

// A Webhook is where each new approval is announced.
type Webhook struct {
	URL    string
	Secret *credential.Spec
}

func (d *decoder) webhook(n *node) *Webhook {
	if n == nil {
		return nil
	}
	d.keys(n, "url", "secret")
	address := d.need(n, "url")
	secret := d.need(n, "secret")
	if u, err := url.Parse(d.text(address)); err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		d.fail(address, "expected a URL, such as https://hooks.example.com/zanjir")
	}
	spec, err := credential.SigningKey(d.source(secret))
	d.check(secret, err)
	return &Webhook{URL: d.text(address), Secret: spec}
}
