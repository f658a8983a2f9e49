package config

import (
	"net/url"
	"slices"

	"github.com/zanjir/zanjir/internal/task/attest"
)

// A Witness is an outside party that cosigns the log's checkpoints.
type Witness struct {
	URL string
	Key attest.WitnessKey
}

func (d *decoder) witnesses(n *node) []Witness {
	var all []Witness
	for _, item := range d.list(n) {
		d.keys(item, "url", "key")
		address := d.need(item, "url")
		u, err := url.Parse(d.text(address))
		if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || u.RawQuery+u.Fragment != "" {
			d.fail(address, "expected the URL that /add-checkpoint goes after, such as https://witness.example.com")
		}
		given := d.need(item, "key")
		key, err := attest.ParseWitnessKey(d.text(given))
		d.check(given, err)
		if slices.ContainsFunc(all, func(w Witness) bool { return w.Key.Text == key.Text }) {
			d.fail(given, "this witness is already listed: remove one")
		}
		all = append(all, Witness{URL: d.text(address), Key: key})
	}
	if len(all) > attest.MaxWitnesses {
		d.fail(n, "there may be at most %d witnesses", attest.MaxWitnesses)
	}
	return all
}
