package permission

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zanjir/zanjir/internal/refusal"
)

// Params are the values of a task's parameters, by name. A profile's permissions name one as {name}.
type Params map[string][]string

const (
	// MaxParams bounds the names of one grant or profile.
	MaxParams = 64
	// maxParamText bounds the names and values of one grant together.
	maxParamText = 32 << 10
)

const paramName = `[A-Za-z_][A-Za-z0-9_-]{0,63}`

var (
	wholeParamName = regexp.MustCompile(`^` + paramName + `$`)
	// placeholder matches escapes too, so that an escaped brace begins none.
	placeholder = regexp.MustCompile(`\\.|\{(` + paramName + `)\}`)
)

// CheckParamName refuses a name that a permission could not hold.
func CheckParamName(name string) error {
	if !wholeParamName.MatchString(name) {
		return refusal.New(refusal.InvalidRequest,
			"%.80q is no name for a parameter: use a letter, and then up to 63 letters, digits, _ and -", name)
	}
	return nil
}

// Record returns the parameters as an entry holds them: NAME=VALUE for each value, and
// NAME alone for an empty list, sorted. It refuses those that no grant may have.
func (params Params) Record() ([]string, error) {
	if len(params) > MaxParams {
		return nil, refusal.New(refusal.TooLarge, "a grant has at most %d parameters", MaxParams)
	}
	var list []string
	size := 0
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if err := CheckParamName(name); err != nil {
			return nil, err
		}
		if len(params[name]) == 0 {
			list = append(list, name)
		}
		for _, value := range params[name] {
			// Before a *, the empty text would stand for every value.
			if value == "" || !utf8.ValidString(value) {
				return nil, refusal.New(refusal.InvalidRequest,
					"a value of the parameter %s is empty or not UTF-8: for no value, give an empty list", name)
			}
			size += len(name) + len(value)
			if size > maxParamText {
				return nil, refusal.New(refusal.TooLarge,
					"the parameters of a grant are limited to %d KiB, which %s passes", maxParamText>>10, name)
			}
			list = append(list, name+"="+value)
		}
	}
	slices.Sort(list)
	return slices.Compact(list), nil
}

// ReadParams reads what Record returns.
func ReadParams(list []string) Params {
	params := Params{}
	for _, item := range list {
		name, value, hasValue := strings.Cut(item, "=")
		if hasValue {
			params[name] = append(params[name], value)
		} else {
			params[name] = []string{}
		}
	}
	return params
}

// Over returns inherited with params in the place of those that have the same names.
func (params Params) Over(inherited Params) Params {
	all := Params{}
	maps.Copy(all, inherited)
	maps.Copy(all, params)
	return all
}

// Placeholders returns the names that a permission holds in braces.
func Placeholders(text string) (names []string) {
	for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			names = append(names, match[1])
		}
	}
	return names
}

// Fill returns permissions with each placeholder in a pattern replaced by its values, as
// alternatives. A value is only ever text. A permission that is left with no value for a field is dropped.
func (params Params) Fill(texts []string) ([]string, error) {
	var filled []string
	for _, text := range texts {
		one, err := params.fillPermission(text)
		if err != nil {
			return nil, err
		}
		if one != "" {
			filled = append(filled, one)
		}
	}
	return filled, nil
}

func (params Params) fillPermission(text string) (string, error) {
	scope, rest, limited := strings.Cut(text, ":")
	if !limited {
		return text, nil
	}
	limits := splitUnescaped(rest, ',')
	for i, limit := range limits {
		field, patterns, ok := strings.Cut(limit, "=")
		if !ok {
			continue // Expand says what is wrong with it.
		}
		var choices []string
		size := 0
		for _, pattern := range splitUnescaped(patterns, '|') {
			more, err := params.fillPattern(scope, field, pattern)
			if err != nil {
				return "", err
			}
			choices = append(choices, more...)
			size += len(strings.Join(more, ""))
			if size > maxText {
				return "", tooLong()
			}
		}
		if len(choices) == 0 {
			return "", nil
		}
		limits[i] = field + "=" + strings.Join(choices, "|")
	}
	return scope + ":" + strings.Join(limits, ","), nil
}

// fillPattern returns a pattern for each way to pick a value for each placeholder. It
// reads the pattern once, so a brace in a value begins no placeholder.
func (params Params) fillPattern(scope, field, pattern string) ([]string, error) {
	starts := []string{""}
	done := 0
	for _, match := range placeholder.FindAllStringSubmatchIndex(pattern, -1) {
		if match[2] < 0 {
			continue
		}
		name := pattern[match[2]:match[3]]
		values, given := params[name]
		if !given {
			return nil, fmt.Errorf("the parameter %s has no value", name)
		}
		if len(starts)*len(values) > MaxPermissions {
			return nil, TooMany()
		}
		var longer []string
		for _, start := range starts {
			for _, value := range values {
				longer = append(longer, start+pattern[done:match[0]]+Escape(Literal(scope, field, value)))
			}
		}
		starts = longer
		done = match[1]
	}
	for i := range starts {
		starts[i] += pattern[done:]
	}
	return starts, nil
}

// Literal returns a parameter's value as a pattern on a field must hold it. A pattern on
// a web path is percent-decoded, which would make %61na stand for ana.
func Literal(scope, field, value string) string {
	scope = strings.TrimSpace(scope)
	if strings.TrimSpace(field) == "path" && (strings.HasPrefix(scope, "web.") || scopeCovers(scope, "web.")) {
		return strings.ReplaceAll(value, "%", "%25")
	}
	return value
}

// SingleLimits returns a permission once for each of its limits, with only that one.
func SingleLimits(text string) []string {
	scope, rest, limited := strings.Cut(text, ":")
	if !limited {
		return []string{text}
	}
	limits := splitUnescaped(rest, ',')
	for i := range limits {
		limits[i] = scope + ":" + limits[i]
	}
	return limits
}
