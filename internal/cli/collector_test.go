package cli

import "testing"

func TestThePaceOfTheCollector(t *testing.T) {
	const mb = 1 << 20
	for name, c := range map[string]struct {
		live, leastGarbage int64
		percent            int
		limit              int64
	}{
		"a command":                {1, 0, 100, 288},
		"a server that has begun":  {0, 32, 800, 74},
		"a small server":           {16, 32, 200, 90},
		"a busy server":            {60, 32, 100, 288},
		"a server of a large task": {390, 32, 100, 500},
	} {
		if percent, limit := pace(c.live*mb, (c.live+10)*mb, c.leastGarbage*mb); percent != c.percent || limit != c.limit*mb {
			t.Errorf("%s gets %d%% and %d MiB", name, percent, limit/mb)
		}
	}
}
