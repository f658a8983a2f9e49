// Package timespan reads times and lengths of time as people type them.
package timespan

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/araddon/dateparse"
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

// zoneName is a zone's abbreviation, such as PST, at the end of a time or before its year.
var zoneName = regexp.MustCompile(`:\d\d +([A-Z]{3,5})( \d{4})?$`)

// ParseTime reads an age, or a time or a date as logs write them. Without a zone, it is in UTC.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.Trim(text, " \t\r\n[]")
	if age, err := Parse(strings.TrimSuffix(text, " ago")); err == nil {
		return now.Add(-age), nil
	}
	text = strings.ToUpper(text)
	// Such names are ambiguous, and the library would take one that it does not know for UTC.
	if zone := zoneName.FindStringSubmatch(text); zone != nil && zone[1] != "UTC" && zone[1] != "GMT" {
		return time.Time{}, fmt.Errorf("the zone %s is ambiguous: write its offset, like -0800", zone[1])
	}
	t, err := dateparse.ParseStrict(text)
	if errors.Is(err, dateparse.ErrAmbiguousMMDD) {
		return t, errors.New("its day and month could be either way round: write the date like 2026-03-01")
	}
	if err != nil || t.Year() < 1970 {
		return t, errors.New("write a time like 2026-03-01T09:30:00Z, a date like 2026-03-01, or an age like 90m or 7d")
	}
	return t, nil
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
