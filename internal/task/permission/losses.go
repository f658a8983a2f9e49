package permission

import (
	"slices"
	"strings"
)

// Losses words what a child gave up, given the lists that it holds. The
// permissions that it dropped come first, and then "part of" those that it narrowed.
func Losses(gaveUp []string, held ...[]string) []string {
	scope := func(permission string) string {
		name, _, _ := strings.Cut(permission, ":")
		return name
	}
	kept := map[string]bool{}
	for _, p := range slices.Concat(held...) {
		kept[scope(p)] = true
	}
	var dropped, narrowed []string
	for _, p := range gaveUp {
		if kept[scope(p)] {
			narrowed = append(narrowed, "part of "+p)
		} else {
			dropped = append(dropped, p)
		}
	}
	return append(dropped, narrowed...)
}
