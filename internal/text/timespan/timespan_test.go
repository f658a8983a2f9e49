package timespan

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "1h30m": 90 * time.Minute, " 7d ": 7 * Day, "1d12h": 36 * time.Hour, "1.5h": 90 * time.Minute, "0d1ms": time.Millisecond} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "30", "0s", "0d", "-1h", "-1d", "1d-1h", "d", "1.5d", "1h1d", "soon", "65536d", "65535d2562047h"} {
		if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), "like 90s") {
			t.Errorf("Parse(%q) = %v, %v", text, got, err)
		}
	}
}

func TestFormat(t *testing.T) {
	for d, want := range map[time.Duration]string{7 * Day: "7d", 36 * time.Hour: "36h", 90 * time.Second: "90s", 1500 * time.Millisecond: "1500ms", 1500: "1.5µs"} {
		if got := Format(d); got != want {
			t.Errorf("Format(%v) = %s, want %s", d, got, want)
		}
	}
}

func TestParseReadsWhatFormatWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, unit := range []time.Duration{1, time.Millisecond, time.Second, time.Minute, time.Hour, Day} {
		for range 500 {
			d := unit * (1 + time.Duration(random.Int64N(math.MaxInt64/int64(unit))>>random.IntN(40)))
			if got, err := Parse(Format(d)); err != nil || got != d {
				t.Fatalf("%v is written as %s and read as %v, %v", d, Format(d), got, err)
			}
		}
	}
}

func TestTimesAreReadAsLogsWriteThem(t *testing.T) {
	want := time.Date(2026, 3, 1, 14, 5, 0, 0, time.UTC)
	now := want.Add(7 * Day)
	for _, text := range []string{
		"2026-03-01T14:05:00Z", "2026-03-01t14:05:00z", "2026-03-01T14:05Z", "2026-03-01T15:05+01:00", "2026-03-01 14:05", "2026-03-01T14:05",
		"2026-03-01 14:05:00 UTC", "2026-03-01 14:05 UTC", "2026-03-01 14:05:00 +0000", "2026-03-01 06:05:00 -0800 PST",
		"01/Mar/2026:15:05:00 +0100", "[01/Mar/2026:14:05:00 +0000]", "Sun, 01 Mar 2026 14:05:00 GMT", "Sun Mar  1 14:05:00 UTC 2026",
		"1772373900", "1772373900000", "1w", "7 days", "168 hours ago", "6d 24h",
	} {
		if got, err := ParseTime(text, now); err != nil || !got.Equal(want) {
			t.Errorf("%q is read as %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "yesterday", "14:05", "03/01/2026", "2026-03-01 14:05:00 NZDT", "2026-03-01 14:05 NZDT", "2026-13-01", "90", "-1h"} {
		if got, err := ParseTime(text, now); err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}
