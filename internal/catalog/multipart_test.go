package catalog_test

import (
	"strings"
	"testing"
)

func TestFieldsOfAMultipartBody(t *testing.T) {
	c := load(t, presets)
	part := func(disposition, value string) string {
		return "--b\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + value + "\r\n"
	}
	file := part(`name="file"; filename="a b.mp3"`, "\x00model=large")
	small := part(`name="model"`, "small")
	const unread = "openai.audio unread[model]:ambiguous_request"
	for body, want := range map[string]string{
		file + small: "openai.audio model=small",
		small + file + part(`name=model`, "large"):                                                  "openai.audio model=small|large",
		small + part(`name="Model"`, "large"):                                                       twice,
		small + part(`name*=utf-8''model`, "large"):                                                 unread,
		small + part(`name="model"; filename=""`, "x"):                                              unread,
		small + part(`name="x"`, "1\n"+strings.ReplaceAll(part(`name="model"`, "large"), "\r", "")): unread,
	} {
		r := request("POST https://api.openai.com/v1/audio/transcriptions", body+"--b--\r\n",
			"Content-Type: multipart/form-data; boundary=b")
		if got := verdict(c.Classify(r)); got != want {
			t.Errorf("%q: got %s, want %s", body, got, want)
		}
	}
}
