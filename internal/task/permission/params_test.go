package permission_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/task/permission"
)

// twoFields is a vocabulary of one scope.
type twoFields struct{}

func (twoFields) ScopeNames() []string       { return []string{"s"} }
func (twoFields) FieldNames(string) []string { return []string{"a", "b"} }
func (twoFields) Explicit(string) bool       { return false }
func (twoFields) Normalize(_ string, p permission.Pattern) (permission.Pattern, error) {
	return p, nil
}

func TestNoValueOfAParameterAdmitsAnother(t *testing.T) {
	pieces := []string{"*", "|", ",", "{", "}", "{p}", "{q}", `\`, "=", "<=", ":", "b=", " ", "\n", "x", "y", "1", "é"}
	random := rand.New(rand.NewPCG(1, 2))
	values := func(most int) (list []string) {
		for range random.IntN(most + 1) {
			var value strings.Builder
			for range 1 + random.IntN(3) {
				value.WriteString(pieces[random.IntN(len(pieces))])
			}
			list = append(list, value.String())
		}
		return list
	}
	admitted := 0
	for range 300 {
		list := must.Get(permission.Params{"p": values(3), "q": values(2)}.Record())
		params := permission.ReadParams(list)
		tried := slices.Concat(params["p"], params["q"], values(4), []string{"", "fixed", "{p}"})
		for template, want := range map[string]func(a, b string) bool{
			"s:a={p}":       func(a, _ string) bool { return slices.Contains(params["p"], a) },
			"s:a={p}|fixed": func(a, _ string) bool { return slices.Contains(params["p"], a) || a == "fixed" },
			`s:a=\{p}`:      func(a, _ string) bool { return a == "{p}" },
			"s:a={p},b={q}": func(a, b string) bool { return slices.Contains(params["p"], a) && slices.Contains(params["q"], b) },
		} {
			set := must.Get(permission.Expand(must.Get(params.Fill([]string{template})), twoFields{}))
			for _, a := range tried {
				for _, b := range tried {
					got := set.Matches("s", permission.Fields{permission.Text("a", a), permission.Text("b", b)})
					if got != want(a, b) {
						t.Fatalf("%s with %q: admitting a=%q, b=%q is %v", template, params, a, b, got)
					}
					if got {
						admitted++
					}
				}
			}
		}
		folders := must.Get(permission.Expand(must.Get(params.Fill([]string{"s:a=/{p}/*"})), twoFields{}))
		for _, a := range tried {
			if folders.Matches("s", permission.Fields{permission.Text("a", "/"+a+"/file")}) != slices.Contains(params["p"], a) {
				t.Fatalf("the folders of %q are wrong about %q", params["p"], a)
			}
		}
	}
	if admitted == 0 {
		t.Error("nothing was admitted")
	}
}
