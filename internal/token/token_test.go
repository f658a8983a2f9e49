package token_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/zanjir/zanjir/internal/token"
)

func TestKeysAndTokensAreToldApartByShape(t *testing.T) {
	hint := token.Random(token.HintLength)
	key, bearer := token.NewKey(), token.NewToken(hint)
	if got, ok := token.Hint(bearer); !ok || got != hint || !token.IsKey(key) {
		t.Errorf("%s has the hint %q, want %q; %s is a key: %v", bearer, got, hint, key, token.IsKey(key))
	}
	for _, text := range []string{"", "zk_", key[:len(key)-1], key + "a", " " + key, strings.ToUpper(key), key[:20] + "1" + key[21:], "zx" + key[2:]} {
		if _, isToken := token.Hint(strings.Replace(text, "zk_", "zt_", 1)); token.IsKey(text) || isToken {
			t.Errorf("%q has the shape of a secret", text)
		}
	}
	if _, ok := token.Hint(key); ok || token.IsKey(bearer) {
		t.Error("a key passes for a token, or a token for a key")
	}
}

func TestEachCharacterOfASecretTakesEveryValue(t *testing.T) {
	seen := map[[2]int]bool{}
	hint := token.Random(token.HintLength)
	for range 2000 {
		for i, c := range strings.TrimPrefix(token.NewToken(hint), token.TokenPrefix+hint) {
			seen[[2]int{i, int(c)}] = true
		}
	}
	// 160 bits. A value is missed by chance about once in 10^24 runs.
	if len(seen) != 32*32 {
		t.Errorf("saw %d pairs of place and character, want 32 of each", len(seen))
	}
}

func TestMaskLeavesOtherTextAsItIs(t *testing.T) {
	for _, text := range []string{"", "z", "zk_", "zzz zt_short", "100%", "/a%2Fb/%7a" + strings.Repeat("x", 60), "tsk_" + token.Random(16)} {
		if got := token.Mask(text); got != text || token.In(text) {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestNoSpellingOfASecretOutlastsMask(t *testing.T) {
	around := rapid.StringOfN(rapid.SampledFrom([]rune("zkt_%5f7aé /")), 0, 12, -1)
	rapid.Check(t, func(t *rapid.T) {
		var text string
		var secrets []string
		for range rapid.IntRange(1, 3).Draw(t, "secrets") {
			s := rapid.SampledFrom([]string{"zk_", "zt_"}).Draw(t, "prefix") + rapid.StringMatching(`[a-z2-7]{48}`).Draw(t, "rest")
			text, secrets = text+around.Draw(t, "before"), append(secrets, s)
			for _, c := range s {
				text += fmt.Sprintf(rapid.SampledFrom([]string{"%c", "%c", "%%%x", "%%%X"}).Draw(t, "spelling"), c)
			}
		}
		text += around.Draw(t, "after")
		masked := token.Mask(text)
		if !token.In(text) || token.In(masked) || strings.Count(masked, "[masked]") < len(secrets) {
			t.Fatalf("%q became %q", text, masked)
		}
	})
}
