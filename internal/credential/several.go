package credential

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/zanjir/zanjir/internal/token"
)

// Several describes credentials that are all applied.
func Several(parts []*Spec) (*Spec, error) {
	if len(parts) == 0 {
		return nil, errors.New("the list is empty: give a credential, or remove the key")
	}
	for i, part := range parts {
		if part.kind == sigV4 {
			return nil, errors.New("aws signs the whole request, so it goes alone: write it without a list")
		}
		if slices.ContainsFunc(parts[:i], part.collides) {
			return nil, errors.New("two of these go in one place: remove one")
		}
	}
	return &Spec{parts: &parts}, nil
}

func (s *Spec) collides(other *Spec) bool {
	inHeader := func(s *Spec) bool { return s.kind != query && s.kind != inPath && s.kind != inBody }
	if s.kind == inPath && other.kind == inPath {
		return true
	}
	return s.place == other.place && (s.kind == other.kind || inHeader(s) && inHeader(other))
}

// each returns the parts of s, or s alone.
func (s *Spec) each() []*Spec {
	switch {
	case s == nil:
		return nil
	case s.parts != nil:
		return *s.parts
	}
	return []*Spec{s}
}

func (s *Spec) sources() (all []Source) {
	for _, part := range s.each() {
		all = append(all, part.user, part.secret, part.extra)
	}
	return all
}

// RunsCommand reports whether the credential comes from a program.
func (s *Spec) RunsCommand() bool {
	return slices.ContainsFunc(s.sources(), func(source Source) bool { return source.from == fromExec })
}

func (s *Spec) presentedInAny(r *http.Request) string {
	for _, part := range s.each() {
		if presented := part.Presented(r); token.In(presented) {
			return presented
		}
	}
	return ""
}

func (r *Resolver) resolveSeveral(ctx context.Context, s *Spec, via http.RoundTripper) (*Credential, error) {
	all := &Credential{spec: s}
	for _, part := range s.each() {
		c, err := r.Resolve(ctx, part, via)
		if err != nil {
			return nil, err
		}
		all.parts = append(all.parts, c)
		all.masker = all.masker.join(c.masker)
	}
	return all, nil
}

// InPath describes a secret that fills a parameter of a route's path.
func InPath(parameter string, value Source) (*Spec, error) {
	return checked(&Spec{kind: inPath, place: parameter, secret: value})
}

// PathParameter names the parameter that the credential fills, or is "". s may be nil.
func (s *Spec) PathParameter() string {
	for _, part := range s.each() {
		if part.kind == inPath {
			return part.place
		}
	}
	return ""
}

// PathValue returns what fills PathParameter. Only the catalog knows where in a path that is.
func (c *Credential) PathValue() string {
	for _, part := range append(slices.Clip(c.parts), c) {
		if part.spec.kind == inPath {
			return part.wire
		}
	}
	return ""
}
