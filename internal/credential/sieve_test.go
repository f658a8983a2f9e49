package credential

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestASieveFindsWhatAPlainSearchDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		letters := 2 + random.IntN(20)
		word := func(n int) []byte {
			b := make([]byte, n)
			for i := range b {
				b[i] = byte('a' + random.IntN(letters))
			}
			return b
		}
		least := 1 + random.IntN(80)
		texts := [][]byte{word(least), word(least + random.IntN(20))}
		var body []byte
		for range 4 {
			body = slices.Concat(body, word(random.IntN(3)*random.IntN(50)), texts[random.IntN(2)])
		}
		var want []span
		for i := range body {
			for _, text := range texts {
				if bytes.HasPrefix(body[i:], text) {
					want = append(want, span{i, i + len(text)})
				}
			}
		}
		got := newSieve(texts).find(body)
		slices.SortFunc(got, func(a, b span) int { return cmp.Or(a.start-b.start, a.end-b.end) })
		if !slices.Equal(got, want) {
			t.Fatalf("%q in %s: got %v, want %v", texts, body, got, want)
		}
	}
}
