// Package timespan reads and writes lengths of time as people type them.
package timespan

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Day is the unit that "d" stands for.
const Day = 24 * time.Hour

// Parse reads a positive span such as "90s", "1h30m", "7d" or "1d12h".
func Parse(text string) (time.Duration, error) {
	bad := fmt.Errorf("%q is not a length of time: write it like 90s, 15m, 12h or 7d", text)
	rest := strings.TrimSpace(text)
	var total time.Duration
	if days, after, ok := strings.Cut(rest, "d"); ok {
		n, err := strconv.ParseUint(days, 10, 16)
		if err != nil {
			return 0, bad
		}
		total = time.Duration(n) * Day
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
