package credential

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

// maxRewritten bounds a body in which a key is replaced. A longer one is sent as it is.
const maxRewritten = 16 << 20

// InBody describes a secret that replaces a top-level key of a form or JSON body, if that is there.
func InBody(key string, value Source) (*Spec, error) {
	return checked(&Spec{kind: inBody, place: key, secret: value})
}

// replaceInBody leaves alone any body that a server might read in another way, and so find the secret in a message.
func replaceInBody(out *http.Request, key, secret string) error {
	media, parameters, _ := mime.ParseMediaType(out.Header.Get("Content-Type"))
	known := media == "application/json" || media == "application/x-www-form-urlencoded" || media == "multipart/form-data"
	if !known || out.Body == nil || len(out.Header["Content-Type"]) != 1 || out.Header.Get("Content-Encoding") != "" {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(out.Body, maxRewritten+1))
	if err != nil {
		return err
	}
	var changed []byte
	switch {
	case len(body) > maxRewritten:
	case media == "application/json":
		changed = replaceInJSON(body, key, secret)
	case media == "multipart/form-data":
		changed = replaceInParts(out.Header, multipart.NewReader(bytes.NewReader(body), parameters["boundary"]), key, secret)
	case !bytes.ContainsAny(body, `{"`):
		changed = replaceInForm(string(body), key, secret)
	}
	whole := io.MultiReader(bytes.NewReader(body), out.Body)
	if changed != nil {
		whole = bytes.NewReader(changed)
		out.ContentLength = int64(len(changed))
	}
	out.Body = struct {
		io.Reader
		io.Closer
	}{whole, out.Body}
	return nil
}

// Each of these returns nil if it replaces nothing.

func replaceInForm(form, key, secret string) []byte {
	pairs := strings.Split(form, "&")
	found := false
	for i, pair := range pairs {
		if name, _, _ := strings.Cut(pair, "="); name == url.QueryEscape(key) {
			pairs[i] = name + "=" + url.QueryEscape(secret)
			found = true
		}
	}
	if !found {
		return nil
	}
	return []byte(strings.Join(pairs, "&"))
}

func replaceInJSON(body []byte, key, secret string) []byte {
	object, err := jsonwalk.Parse(body, 1000)
	if err != nil || object.Get(key) == nil {
		return nil
	}
	var members []string
	for name, value := range object.Members() {
		if name == key {
			value, _ = json.Marshal(secret)
		}
		quoted, _ := json.Marshal(name)
		members = append(members, string(quoted)+":"+string(value))
	}
	return []byte("{" + strings.Join(members, ",") + "}")
}

// replaceInParts writes the parts again under a new boundary, which the agent cannot have put in one of them.
func replaceInParts(h http.Header, parts *multipart.Reader, key, secret string) []byte {
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	found := false
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF && found { // A wrapped EOF is a cut body.
			_ = w.Close() // Writes to a bytes.Buffer do not fail.
			h.Set("Content-Type", w.FormDataContentType())
			return body.Bytes()
		} else if err != nil {
			return nil
		}
		if part.FormName() == key && part.FileName() == "" {
			found = true
			_ = w.WriteField(key, secret)
			continue
		}
		copied, _ := w.CreatePart(part.Header)
		if _, err := io.Copy(copied, part); err != nil {
			return nil
		}
	}
}
