// Package timespan reads lengths of time as people type them.
package timespan

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is the unit that "d" stands for.
const Day = 24 * time.Hour

// unitName is a unit that is spelled out, as in "2 hours". Its first letter is its symbol.
var unitName = regexp.MustCompile(`(?:(w)eek|(d)ay|(h)our|(m)in(?:ute)?|(s)ec(?:ond)?)s?`)

// unitGap is the space around a unit.
var unitGap = regexp.MustCompile(` *([a-z]+) *`)

// Parse reads a positive span such as "90s", "1h30m", "1d12h", "1w" or "2 hours".
func Parse(text string) (time.Duration, error) {
	bad := fmt.Errorf("%q is not a length of time: write it like 90s, 15m, 12h or 7d", text)
	rest := unitGap.ReplaceAllString(unitName.ReplaceAllString(strings.TrimSpace(text), "$1$2$3$4$5"), "$1")
	var total time.Duration
	for _, unit := range []struct {
		symbol string
		size   time.Duration
		bits   int
	}{{"w", 7 * Day, 12}, {"d", Day, 16}} {
		count, after, found := strings.Cut(rest, unit.symbol)
		if !found {
			continue
		}
		n, err := strconv.ParseUint(count, 10, unit.bits)
		if err != nil {
			return 0, bad
		}
		total += time.Duration(n) * unit.size
		rest = after
	}
	if rest != "" {
		d, err := time.ParseDuration(rest)
		if err != nil || d < 0 {
			return 0, bad
		}
		total += d
	}
	if total <= 0 {
		return 0, bad
	}
	return total, nil
}

// Format writes d in its largest whole unit. Parse reads it back.
func Format(d time.Duration) string {
	for _, u := range []struct {
		size time.Duration
		name string
	}{{Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}} {
		if d%u.size == 0 && d/Day < 1<<16 {
			return strconv.FormatInt(int64(d/u.size), 10) + u.name
		}
	}
	return d.String()
}
