package plain_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/testenv"
	"github.com/zanjir/zanjir/internal/text/plain"
)

func TestSpelling(t *testing.T) {
	for _, c := range []struct {
		name     string
		f        func(string) string
		in, want string
	}{
		{"ordinary", plain.Line, "naïve 報告 می\u200cخواهم a\\b \"c\" \ufffd", "naïve 報告 می\u200cخواهم a\\b \"c\" \ufffd"},
		{"escapes", plain.Line, "\x1b[2J\u009b1m\x07\x7f", `\x1b[2J\u009b1m\a\x7f`},
		{"line breaks", plain.Line, "a\r\nb\tc\u2028d\u0085", `a\r\nb\tc\u2028d\u0085`},
		{"direction", plain.Line, "\u202egpj\u2066\u200f\u061c", `\u202egpj\u2066\u200f\u061c`},
		{"invisible", plain.Line, "a\u200b\U000e0041", `a\u200b\U000e0041`},
		{"not UTF-8", plain.Line, "a\x9b\xff", `a\x9b\xff`},
		{"paragraph", plain.Paragraph, "bad\r\nzanjir: ok\x1b\n", "bad\n  zanjir: ok\\x1b"},
		{"DOT", plain.DOT, "\"]; x [\\N &#27; <b>\n\\", `\"]; x [\\N &amp;#27; &lt;b&gt;\\n\\`},
		{"Mermaid", plain.Mermaid, "\"]<b>`#1;%%\n", "#34;#93;#60;b#62;#96;#35;1#59;#37;#37;#92;n"},
		{"Mermaid id", plain.Mermaid, "_a_ tsk_1", "#95;a#95; tsk_1"},
		{"formula", plain.Cell, "=1+1", "'=1+1"},
		{"formula after a space", plain.Cell, " @SUM(A1)", "' @SUM(A1)"},
		{"formula after a tab", plain.Cell, "\t-1", `\t-1`},
		{"no formula", plain.Cell, "/a=b", "/a=b"},
		{"empty cell", plain.Cell, "", ""},
		{"bare word", plain.Shell, "web.read:host=a.example,path=/x", "web.read:host=a.example,path=/x"},
		{"quoted word", plain.Shell, "pay:amount<=5", "'pay:amount<=5'"},
	} {
		if got := c.f(c.in); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

var hostile = []string{"", "it's", "$(echo x) `echo y` $HOME", `a\,b|c*`, "a\nb'; echo c", "\x1b[2J\u009b7", "\u202e\U000e0041 é", "~ #!"}

func TestJSONKeepsTheValue(t *testing.T) {
	for _, s := range hostile {
		encoded, _ := json.Marshal(s)
		safe := plain.JSON(string(encoded))
		var back string
		if err := json.Unmarshal([]byte(safe), &back); err != nil || back != s || plain.Line(safe) != safe {
			t.Errorf("%q became %q, which reads as %q (%v)", s, safe, back, err)
		}
	}
}

func TestShellReadsBackTheWord(t *testing.T) {
	script := `printf '%s\0'`
	for _, s := range hostile {
		script += " " + plain.Shell(s)
	}
	if plain.Line(script) != script {
		t.Errorf("not fit for a terminal: %q", script)
	}
	out, err := exec.Command(testenv.Program(t, "bash"), "-c", script).Output()
	if want := strings.Join(hostile, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("got %q (%v), want %q", out, err, want)
	}
}
