package catalog_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/refusal"
)

const (
	asJSON      = "Content-Type: application/json"
	asForm      = "Content-Type: application/x-www-form-urlencoded"
	asMultipart = "Content-Type: multipart/form-data; boundary=b"
	events      = "/calendars/c/events"
	written     = "calendar.write"
	unreadPay   = "calendar.pay unread[amount to]:"
)

func code(err error) string { return string(refusal.CodeOf(err)) }

type post struct{ path, body, want string }

func checkPosts(t *testing.T, rows []post, headers ...string) {
	t.Helper()
	c := load(t, sample)
	for _, row := range rows {
		r := request("POST "+gov+"/v1"+row.path, row.body, headers...)
		if got := verdict(c.Classify(r)); got != row.want {
			t.Errorf("%s %v %.100q\n got %.200s\nwant %.200s", row.path, headers, row.body, got, row.want)
		}
		if forwarded, err := io.ReadAll(r.Body); err != nil || string(forwarded) != row.body {
			t.Errorf("%s %.100q is forwarded as %.100q, %v", row.path, row.body, forwarded, err)
		}
	}
}

func TestJSONFields(t *testing.T) {
	nested := func(depth int) string {
		return `{"x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	ids := func(n int) string { return "[" + strings.Repeat(`{"id":1},`, n-1) + `{"id":1}]` }
	checkPosts(t, []post{
		{events + "?sendUpdates=all", ` {"attendees" : [ {"email":"a@x"} , {"x":"]}\"","email":"b\u0040x"} ] } `, written + " attendee=a@x|b@x calendar=c notify=all"},
		{events, `{"attendees":[{"email":"a@x"},{},null,{"email":null},{"email":[]}]}`, written + " attendee=a@x|-|-|-|- calendar=c"},
		{events, `{"attendees":[]}`, written + " calendar=c"},
		{events, `{"attendees":{"email":"a@x"}}`, written + " attendee=a@x calendar=c"},
		{events, "", written + " calendar=c"},
		{"/bulk", `[{"id":1},{"id":true}]`, "calendar.bulk id=1|true"},
		{"/pay", `{"amount":100.000000000000000001,"payee":{"id":9007199254740993}}`, "calendar.pay amount=100.000000000000000001 to=9007199254740993"},
		{"/pay", `{"amount":1E3,"payee":{"id":"\ud83d\ude00\ufffd\\ud800","_id":2},"x":1,"x":"\ud800"}`, "calendar.pay amount=1E3 to=😀\ufffd\\ud800"},
		{"/pay", `{"amount":[1,2]}`, "calendar.pay amount=1|2"},

		{"/pay", `{"amount":1,"amount":2}`, twice},
		{"/pay", `{"amount":null,"\u0061mount":2}`, twice},
		{"/pay", `{"amount":1,"Amount":2}`, twice},
		{"/pay", `{"AMOUNT":2}`, twice},
		{"/pay", `{"amount":1,"amount\u0000":2}`, twice},
		{"/pay", `{"amount":1,"amount\ud800":2}`, twice},
		{"/pay", `{"payee":{"id":1},"payee":{"id":2}}`, twice},
		{events, `{"attendees":[],"attendeeſ":[{"email":"b"}]}`, twice},
		{events, `{"attendees":[{"email":"a","e_mail":"b"}]}`, twice},
		{"/pay", `{"amount":"1\ud800"}`, twice},
		{"/pay", `{"amount":"\udc00\ud800"}`, twice},
		{"/pay", "{\"amount\":\"\xff\"}", twice},
		{"/pay", "{\"amount\":\"\\n\xff\"}", twice},

		{"/pay", `{"amount":{"$gt":0},"payee":{"id":1}}`, "calendar.pay to=1 unread[amount]:" + twice},
		{"/pay", `{"amount":1,"payee":[{"id":1}]}`, "calendar.pay amount=1 unread[to]:" + twice},
		{events, `{"attendees":[{"email":"a"},"b"]}`, written + " calendar=c unread[attendee]:" + twice},
		{"/pay", `{"amount":1}{"amount":2}`, unreadPay + "invalid_request"},
		{"/pay", `{"amount":1,`, unreadPay + "invalid_request"},
		{"/pay", `{"amount":1}` + strings.Repeat(" ", 2<<20), unreadPay + "too_large"},
		{"/pay", nested(64), "calendar.pay"},
		{"/pay", nested(65), "too_large"},
		{"/pay", strings.Repeat("[", 1<<20), "too_large"},
		{"/bulk", ids(1024), "calendar.bulk id=1" + strings.Repeat("|1", 1023)},
		{"/bulk", ids(1025), "too_large"},
		{"/pay", `{"amount":[` + strings.Repeat("1,", 32) + `1],"payee":{"id":[` + strings.Repeat("1,", 31) + `1]}}`, "too_large"},
	}, asJSON)
}

func TestFormAndQueryFields(t *testing.T) {
	checkPosts(t, []post{
		{"/pay", "amount=1&payee%5Bid%5D=a+b%40x", "calendar.pay amount=1 to=a b@x"},
		{"/pay", "amount=1&amount[]=2&%61mount[7]=3&payee.id=4&x=%zz;y", "calendar.pay amount=1|2|3 to=4"},
		{events, "attendees[0][email]=a&attendees[][email]=b", written + " attendee=a|b calendar=c"},
		{"/pay", "amount=1&Amount=2", twice},
		{"/pay", "payee.id=1&payee_id=2", twice},
		{"/pay", "amount=1&x=y;amount=2", twice},
		{"/pay", "amount=%ff", twice},
		{"/pay", "amount=1&amount[$gt]=2", "calendar.pay unread[amount]:" + twice},
		{"/pay", `{"amount":900,"x":"&amount=1&"}`, unreadPay + twice},
		{"/search?in=a&in=b&x=1;y", "", "calendar.search in=a|b"},
		{"/search?in", "", "calendar.search in="},
		{"/search?in=a&IN=b", "", twice},
		{"/search?in=a;x=b", "", twice},
		{"/search?x=1;in=b&in=a", "", twice},
		{"/search?in=%zz", "", twice},
		{"/search?x=#&in=a", "", twice},
		{events + "?sendUpdates=none&send_updates=all", "", twice},
	}, asForm)
}

func TestAFieldInBothQueryAndBodyIsAmbiguous(t *testing.T) {
	checkPosts(t, []post{
		{"/pay?amount=2", "amount=1", twice},
		{"/pay?Payee[id]=2", "payee.id=1", twice},
		{"/search?in=a", "in=b", twice},
		{"/search?in=a", "x=b", "calendar.search in=a"},
		{events + "?sendUpdates=none", "sendUpdates=all", twice},
		{"/both?name=a", "name=b", "calendar.both b=b q=a"},
	}, asForm)
	checkPosts(t, []post{
		{"/pay?amount=2", `{"amount":1}`, twice},
		{"/search?in=a", `{"in":"b"}`, twice},
		{"/search?in=a", `{"x":{"in":"b"}}`, "calendar.search in=a"},
		{"/search?in=a", `{"in":"b",}`, "calendar.search unread[in]:invalid_request"},
	}, asJSON)
	checkPosts(t, []post{{"/search?in=a", multipartWith("in"), twice}, {"/search?in=a", multipartWith("file"), "calendar.search in=a"}}, asMultipart)
}

func multipartWith(name string) string {
	return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n<input name=\"_method\">\r\n--b--\r\n"
}

func TestMethodOverridesAreAmbiguous(t *testing.T) {
	for _, header := range []string{"X-HTTP-Method-Override", "x-http-method", "X-Method-Override", "X_HTTP_METHOD_OVERRIDE", "X-Original-URL"} {
		checkPosts(t, []post{{"/any", "", twice}}, header+": DELETE")
	}
	checkVerdicts(t, map[string]string{"GET https://example.com/?_method=DELETE": twice})
	for _, pair := range []string{"_method=PUT", "a=1&%5fMETHOD=PUT", "a=1;_method=PUT", ".method=PUT", "_method[]=PUT", "$httpMethod=PUT"} {
		checkPosts(t, []post{{"/any?" + pair, "", twice}, {"/any", pair, twice}, {"/pay", pair, twice}}, asForm)
		checkPosts(t, []post{{"/any", pair, twice}})
	}
	checkPosts(t, []post{{"/any?method=a&payment_method=b", "a=_method&payment_method=b", "calendar.any"}}, asForm)
	checkPosts(t, []post{{"/any", multipartWith("_method"), twice}, {"/any", multipartWith("file"), "calendar.any"}}, asMultipart)
	checkPosts(t, []post{{"/pay", `{"_method":"PUT"}`, twice}}, asJSON)
	checkPosts(t, []post{{"/any", compress("gzip", "_method=PUT"), twice}}, asForm, "Content-Encoding: gzip")
}

func TestALongFormIsBrokenOffAtAnOverride(t *testing.T) {
	c := load(t, sample)
	padding := "a=" + strings.Repeat("x", catalog.MaxPeek)
	for header, ending := range map[string]string{asForm: "&_method=PUT", asMultipart: "\r\n" + multipartWith("_method")} {
		for _, length := range []int64{-1, int64(len(padding + ending))} {
			r := request("POST "+gov+"/v1/any", "", header)
			r.Body, r.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader(padding), iotest.OneByteReader(strings.NewReader(ending)))), length
			if call := c.Classify(r); call.Refusal != nil {
				t.Fatal(call.Refusal)
			}
			if sent, err := io.ReadAll(r.Body); code(err) != twice || bytes.Contains(sent, []byte("PUT")) {
				t.Errorf("%s, length %d: %d bytes passed, then %v", header, length, len(sent), err)
			}
		}
		checkPosts(t, []post{{"/any", padding + "&b=c", "calendar.any"}}, header)
	}
}

func compress(coding, text string) string {
	var b bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&b)
	case "deflate":
		w = zlib.NewWriter(&b)
	default:
		w, _ = zstd.NewWriter(&b)
	}
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestABodyIsDecodedOrItsFieldsAreUnread(t *testing.T) {
	const body = `{"amount":5}`
	for _, coding := range []string{"gzip", "deflate", "zstd"} {
		checkPosts(t, []post{
			{"/pay", compress(coding, body), "calendar.pay amount=5"},
			{"/pay", compress(coding, body+strings.Repeat(" ", 2<<20)), unreadPay + "too_large"},
			{"/pay", compress(coding, body) + compress(coding, body), unreadPay + "invalid_request"},
			{"/pay", body, unreadPay + "invalid_request"},
		}, asJSON, "Content-Encoding: "+coding)
	}
	checkPosts(t, []post{{"/pay", body, "calendar.pay amount=5"}}, "Content-Type: Application/Merge-Patch+JSON; charset=UTF-8")
	for _, headers := range [][]string{
		{}, {"Content-Type: text/plain"}, {asMultipart}, {asJSON + "; charset=utf-16"}, {asJSON, "Content-Type: text/xml"}, {asJSON + "; x=application/x-www-form-urlencoded"},
		{asJSON, "Content-Encoding: br"}, {asJSON, "Content-Encoding: gzip, gzip"},
	} {
		checkPosts(t, []post{{"/pay", body, unreadPay + twice}}, headers...)
	}
}

func TestABodyIsReadNoFurtherThanNeeded(t *testing.T) {
	c := load(t, sample)
	for _, row := range []struct {
		line, header string
		length, most int64
	}{
		{"POST " + gov + "/v1/any", asJSON, -1, 0},
		{"POST " + gov + "/v1/any", "Accept: */*", -1, 0},
		{"PUT " + gov + "/v1/any", asForm, 100, 0},
		{"POST " + gov + "/v1/any", asForm, 1 << 30, 0},
		{"POST https://example.com/", asForm, 100, 0},
		{"POST " + gov + "/v1/pay", asJSON, 1 << 30, 0},
		{"POST " + gov + "/v1/pay", asJSON, -1, c.BodyLimit + 1},
	} {
		source := bytes.NewReader(make([]byte, 3<<20))
		r := request(row.line, "", row.header)
		r.Body, r.ContentLength = io.NopCloser(source), row.length
		c.Classify(r)
		if read := source.Size() - int64(source.Len()); read > row.most {
			t.Errorf("%+v: %d bytes were read", row, read)
		}
		if n, _ := io.Copy(io.Discard, r.Body); n != source.Size() {
			t.Errorf("%+v: %d bytes are forwarded", row, n)
		}
	}
}

func TestABrokenBodyStaysBroken(t *testing.T) {
	r := request("POST "+gov+"/v1/pay", "", asForm)
	r.Body, r.ContentLength = io.NopCloser(iotest.TimeoutReader(strings.NewReader("amount=1"))), -1
	got := verdict(load(t, sample).Classify(r))
	if _, err := io.ReadAll(r.Body); got != unreadPay+"invalid_request" || !errors.Is(err, iotest.ErrTimeout) {
		t.Errorf("got %s, and the body ends with %v", got, err)
	}
}
