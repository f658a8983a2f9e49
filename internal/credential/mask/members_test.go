package mask

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

func TestNamedMembersAreMasked(t *testing.T) {
	const asJSON, asXML = "application/json; charset=utf-8", "text/xml"
	for _, row := range [][3]string{
		{asJSON, `{"key" : "a\"b\u0041","n":"key"}`, `{"key" : "**********","n":"key"}`},
		{asJSON, `[{"a":{"key":"s"},"b":"t"},{"key":null,"c":"u"}]`, `[{"a":{"key":"*"},"b":"t"},{"key":null,"c":"u"}]`},
		{asJSON, `{"key":["s",{"k":"t"}],"b":"u"}`, `{"key":["*",{"*":"*"}],"b":"u"}`},
		{asJSON, `{"url":"https://a/b?t=s","b":"?"}`, `{"url":"https://a/b"    ,"b":"?"}`},
		{asJSON, `{"url":"https://a/b","text":"\"key\":\"s\""}`, ``},
		{asXML, `<a><key x="1">s+/</key><keys>t</keys><key/>u</a>`, `<a><key x="1">***</key><keys>t</keys><key/>u</a>`},
		{"application/vnd.github.raw+json", `{"key":"a file's own text"}`, ``},
	} {
		want := row[2]
		if want == "" {
			want = row[1]
		}
		resp := answer("", iotest.OneByteReader(strings.NewReader(row[1])))
		resp.Header.Set("Content-Type", row[0])
		masked := must.Get(Response(resp, nil, "key", "url?"))
		got := must.Get(io.ReadAll(resp.Body))
		if string(got) != want || masked() != (row[2] != "") || row[0] == asJSON && !json.Valid(got) {
			t.Errorf("got  %s, masked %v\nwant %s", got, masked(), want)
		}
	}
}
