package catalog

import (
	"bytes"
	"net/http"

	"github.com/zanjir/zanjir/internal/refusal"
)

// A model's route may take files in a multipart form, in place of a request in JSON. Such
// an upload can be too large to read whole, so it may not name what the provider would fetch.

// isUpload reports whether r is an upload on this route.
func (rt *Route) isUpload(r *http.Request) bool { return rt.Uploads && mediumOf(r) == multipartMedium }

// isModelRequest reports whether r is one on this route, and so must be JSON that is searched whole.
func (rt *Route) isModelRequest(r *http.Request) bool { return rt.ModelRequest && !rt.isUpload(r) }

// uploadStart is more than the line breaks that any client puts before a form.
const uploadStart = 16

// checkUpload refuses an upload that some server might read as JSON.
func checkUpload(r *http.Request) *refusal.Error {
	if refused := checkType(r.Header, multipartMedium); refused != nil {
		return refused
	}
	start, _ := peek(r, uploadStart) // The body's error comes again when it is read.
	if !bytes.HasPrefix(bytes.TrimLeft(start, "\r\n"), []byte("--")) {
		return ambiguous("the body is declared as a multipart form, but does not begin with a boundary: " +
			"send a plain form, or JSON with Content-Type: application/json")
	}
	return nil
}

// checkUploadedName refuses a part such as images[0][file_id].
func checkUploadedName(name string) *refusal.Error {
	for _, key := range formKeys(name) {
		if kind := references[looseKey(key)]; kind == "file" || kind == "url" {
			return ambiguous("the part %.60q names a stored file or a URL, which a form cannot be judged by: "+
				"upload the file itself, or send the request as JSON", name)
		}
	}
	return nil
}
