package instant

import (
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/text/timespan"
)

func TestTimesAreReadAsLogsWriteThem(t *testing.T) {
	want := time.Date(2026, 3, 1, 14, 5, 0, 0, time.UTC)
	now := want.Add(7 * timespan.Day)
	for _, text := range []string{
		"2026-03-01T14:05:00Z", "2026-03-01t14:05:00z", "2026-03-01T14:05Z", "2026-03-01T15:05+01:00", "2026-03-01 14:05", "2026-03-01T14:05",
		"2026-03-01 14:05:00 UTC", "2026-03-01 14:05 UTC", "2026-03-01 14:05:00 +0000", "2026-03-01 06:05:00 -0800 PST",
		"01/Mar/2026:15:05:00 +0100", "[01/Mar/2026:14:05:00 +0000]", "Sun, 01 Mar 2026 14:05:00 GMT", "Sun Mar  1 14:05:00 UTC 2026",
		"1772373900", "1772373900000", "1w", "7 days", "168 hours ago", "6d 24h",
	} {
		if got, err := Parse(text, now); err != nil || !got.Equal(want) {
			t.Errorf("%q is read as %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "yesterday", "24:05", "03/01/2026", "2026-03-01 14:05:00 NZDT", "2026-03-01 14:05 NZDT", "2026-13-01", "90", "-1h"} {
		if got, err := Parse(text, now); err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}

func TestATimeOfDayIsItsLatestPast(t *testing.T) {
	now := time.Date(2026, 3, 1, 15, 0, 0, 0, time.UTC)
	for text, ago := range map[string]time.Duration{
		"14:05": 55 * time.Minute, "14:05:00": 55 * time.Minute, "2:05pm": 55 * time.Minute, "15:05+01:00": 55 * time.Minute,
		"15:00": 0, "16:00": 23 * time.Hour, "01:00+11:00": time.Hour,
	} {
		if got, err := Parse(text, now); err != nil || now.Sub(got) != ago {
			t.Errorf("%q is read as %v, %v", text, got, err)
		}
	}
}
