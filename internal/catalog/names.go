package catalog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// lowerASCII leaves other letters alone, so that the Kelvin sign does not become a k.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}

// normalizeNames gives one form to the path parameters that are names.
func (s *Service) normalizeNames(fields permission.Fields) *refusal.Error {
	for _, f := range fields {
		if !slices.Contains(s.Preset.Names, f.Name) {
			continue
		}
		v := &f.Values[0]
		v.Text = strings.TrimSuffix(lowerASCII(v.Text), s.Preset.Optional[f.Name])
		if strings.ContainsAny(v.Text, `/\%`) {
			return ambiguous("the %s in this path holds an encoded slash or percent sign, which no name has: send the name as it is", f.Name)
		}
	}
	return nil
}

// namePattern gives a pattern the form that normalizeNames gives its values.
func (c *Catalog) namePattern(scope string, p permission.Pattern) (permission.Pattern, error) {
	name, _, _ := strings.Cut(scope, ".")
	s, ok := c.Service(name)
	if !ok || !slices.Contains(s.Preset.Names, p.Field) {
		return p, nil
	}
	if strings.Contains(p.Text, "/") {
		return p, fmt.Errorf("%s is one name, without a slash: write it like owner=acme,repo=api", p.Field)
	}
	p.Text = lowerASCII(p.Text)
	if bare := strings.TrimSuffix(p.Text, s.Preset.Optional[p.Field]); p.Op != permission.Prefix && bare != "" {
		p.Text = bare
	}
	return p, nil
}
