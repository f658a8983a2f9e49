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
