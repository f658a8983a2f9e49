package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// FillProfile returns a profile with its parameters filled in. given are those that were
// named beside it, and inherited those that a parent has.
func (c *Config) FillProfile(name string, given, inherited permission.Params) (Profile, error) {
	p, err := c.Profile(name)
	if err != nil || len(p.Params) == 0 {
		return p, err
	}
	for _, param := range slices.Sorted(maps.Keys(given)) {
		// It may be meant for a child, under another profile.
		if !c.declares(param) {
			return p, refusal.New(refusal.InvalidRequest, "no profile has the parameter %s; those of %.100s are %s",
				param, name, strings.Join(p.Params, ", "))
		}
	}
	params := given.Over(inherited)
	if name == CodingProfile && c.builtInCoding {
		limit := repositoryLimit(params)
		if limit == "" {
			return p, nil
		}
		p.Allow = c.codingPermissions(limit)
	}
	used := permission.Placeholders(strings.Join(slices.Concat(p.Allow, p.Ask), " "))
	missing := slices.DeleteFunc(slices.Clone(p.Params), func(param string) bool {
		_, set := params[param]
		return set || !slices.Contains(used, param)
	})
	if len(missing) > 0 {
		return p, refusal.New(refusal.InvalidRequest,
			"the profile %.100s needs a value for %s: give --set %s=VALUE, or the API's params",
			name, strings.Join(missing, " and "), missing[0])
	}
	if p.Allow, err = params.Fill(p.Allow); err != nil {
		return p, err
	}
	p.Ask, err = params.Fill(p.Ask)
	return p, err
}

func (c *Config) declares(param string) bool {
	for _, p := range c.profiles {
		if slices.Contains(p.Params, param) {
			return true
		}
	}
	return false
}

// params reads the names that a profile declares.
func (d *decoder) params(n *node) (names []string) {
	for _, item := range d.list(n) {
		d.check(item, permission.CheckParamName(d.text(item)))
		names = append(names, d.text(item))
	}
	if len(names) > permission.MaxParams {
		d.fail(n, "a profile has at most %d parameters", permission.MaxParams)
	}
	return names
}

// samples stand for any value while a profile is checked: a name or a number, a host, and a path.
var samples = []string{"1", "example.com", "/"}

// checkTemplates refuses permissions that name an undeclared parameter, or that no value could make right.
func (c *Config) checkTemplates(declared, texts []string) error {
	var filled []string
	for _, text := range texts {
		names := permission.Placeholders(text)
		if len(declared) == 0 || len(names) == 0 {
			filled = append(filled, text)
			continue
		}
		for _, name := range names {
			if !slices.Contains(declared, name) {
				return fmt.Errorf(`the parameter %s is not among params: add it there, or write \{ for the brace itself`, name)
			}
		}
		if err := c.checkTemplate(text); err != nil {
			return err
		}
	}
	_, err := permission.Expand(filled, c)
	return err
}

// checkTemplate tries each of a permission's limits alone, since fields take different kinds of value.
func (c *Config) checkTemplate(text string) error {
	for _, part := range permission.SingleLimits(text) {
		if !slices.ContainsFunc(samples, func(sample string) bool { return c.trySample(part, sample) == nil }) {
			return c.trySample(part, samples[0])
		}
	}
	return nil
}

func (c *Config) trySample(text, sample string) error {
	params := permission.Params{}
	for _, name := range permission.Placeholders(text) {
		params[name] = []string{sample}
	}
	filled, err := params.Fill([]string{text})
	if err == nil {
		_, err = permission.Expand(filled, c)
	}
	return err
}
