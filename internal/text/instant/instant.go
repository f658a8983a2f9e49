// Package instant reads points in time as people type them and logs write them. It is
// apart from timespan, which the verifier needs, because it brings in a library.
package instant

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/araddon/dateparse"

	"github.com/zanjir/zanjir/internal/text/timespan"
)

// zoneName is a zone's abbreviation, such as PST, at the end of a time or before its year.
var zoneName = regexp.MustCompile(`:\d\d +([A-Z]{3,5})( \d{4})?$`)

var timesOfDay = []string{"15:04", "15:04:05", "15:04Z07:00", "15:04:05Z07:00", "15:04 -0700", "15:04 UTC", "3:04PM", "3:04 PM"}

// latest returns the last time, up to now, at which a clock showed a time of day.
func latest(clock, now time.Time) time.Time {
	year, month, day := now.In(clock.Location()).Date()
	t := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), clock.Location())
	if t.After(now) {
		return t.AddDate(0, 0, -1)
	}
	return t
}

// Parse reads an age, a time of day, or a time or a date as logs write them. Without a zone, it is in UTC.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.Trim(text, " \t\r\n[]")
	if age, err := timespan.Parse(strings.TrimSuffix(text, " ago")); err == nil {
		return now.Add(-age), nil
	}
	text = strings.ToUpper(text)
	// Such names are ambiguous, and the library would take one that it does not know for UTC.
	if zone := zoneName.FindStringSubmatch(text); zone != nil && zone[1] != "UTC" && zone[1] != "GMT" {
		return time.Time{}, fmt.Errorf("the zone %s is ambiguous: write its offset, like -0800", zone[1])
	}
	for _, layout := range timesOfDay {
		if clock, err := time.Parse(layout, text); err == nil {
			return latest(clock, now), nil
		}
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
