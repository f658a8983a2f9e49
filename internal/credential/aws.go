package credential

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/zanjir/zanjir/internal/refusal"
)

const (
	payloadHeader = "X-Amz-Content-Sha256"
	// maxSigned bounds a body that must be hashed before it is sent.
	maxSigned = 16 << 20
)

// signatureParts are the headers, and the query parameters of a presigned URL, that make up a signature.
var signatureParts = []string{
	"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-Signature", "X-Amz-SignedHeaders",
}

// AWS describes a key that signs each request with Signature Version 4. The session token may be empty.
func AWS(region, service string, keyID, secretKey, sessionToken Source) (*Spec, error) {
	return checked(&Spec{kind: sigV4, place: "Authorization", user: keyID, secret: secretKey, extra: sessionToken, region: region, service: service})
}

// presentedKeyID returns the access key id that the client signed with.
func presentedKeyID(r *http.Request) string {
	_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	id, _, _ := strings.Cut(scope, "/")
	return id
}

func stripSignature(r *http.Request) {
	for _, name := range signatureParts {
		r.Header.Del(name)
		_, r.URL.RawQuery = cutParameter(r.URL.RawQuery, name)
	}
}

// sign signs a request whose own signature has been stripped.
func (c *Credential) sign(out *http.Request) error {
	s3 := c.spec.service == "s3"
	payload, err := payloadHash(out, s3)
	if err != nil {
		return err
	}
	// The signer respells the query and signs every header, so it gets a copy
	// with only what must be signed. What is sent keeps its bytes.
	path := cmp.Or(out.URL.RawPath, out.URL.EscapedPath())
	if s3 {
		out.Header.Set(payloadHeader, payload)
		path = httpbinding.EscapePath(out.URL.Path, false)
	}
	signed := &http.Request{Method: out.Method, Header: http.Header{}, URL: &url.URL{
		Scheme: out.URL.Scheme, Host: out.URL.Host, Opaque: "//" + out.URL.Host + path, RawQuery: out.URL.RawQuery,
	}}
	for name, list := range out.Header {
		if strings.HasPrefix(name, "X-Amz-") || name == "Content-Type" || name == "Content-Md5" {
			signed.Header[name] = list
		}
	}
	key := aws.Credentials{AccessKeyID: c.values.user, SecretAccessKey: c.values.secret, SessionToken: c.values.extra}
	err = v4.NewSigner().SignHTTP(out.Context(), key, signed, payload, c.spec.service, c.spec.region, time.Now(),
		func(o *v4.SignerOptions) { o.DisableURIPathEscaping = s3 })
	for name, list := range signed.Header {
		out.Header[name] = list
	}
	return err
}

// payloadHash reads the body only where the service needs a hash and the client has given none.
func payloadHash(out *http.Request, s3 bool) (string, error) {
	switch given := out.Header.Get(payloadHeader); {
	case strings.HasPrefix(given, "STREAMING-AWS4-"):
		return "", refusal.New(refusal.InvalidRequest, "a body that is signed chunk by chunk cannot be signed again: turn off the client's chunked signing, or use https")
	case given != "":
		return given, nil
	case out.Body == nil:
		return fmt.Sprintf("%x", sha256.Sum256(nil)), nil
	case s3:
		return "UNSIGNED-PAYLOAD", nil
	}
	var body []byte
	if out.ContentLength <= maxSigned {
		var err error
		if body, err = io.ReadAll(io.LimitReader(out.Body, maxSigned+1)); err != nil {
			return "", err
		}
	}
	if out.ContentLength > maxSigned || len(body) > maxSigned {
		return "", refusal.New(refusal.TooLarge, "a body that must be hashed for its signature is at most %d MiB: send its hash in %s", maxSigned>>20, payloadHeader)
	}
	out.Body = io.NopCloser(bytes.NewReader(body))
	return fmt.Sprintf("%x", sha256.Sum256(body)), nil
}

// Signature returns the secret that Apply made for this request alone, if any.
// Whoever saw it could send the request again, past the gateway.
func (c *Credential) Signature(out *http.Request) string {
	if c.spec.kind != sigV4 {
		return ""
	}
	_, signature, _ := strings.Cut(out.Header.Get("Authorization"), "Signature=")
	return signature
}

// SignsAs returns the AWS service for which s signs, or "" if it is nil or of another kind.
func (s *Spec) SignsAs() string {
	if s == nil {
		return ""
	}
	return s.service
}

// SigningAs returns s such that, if it signs, it does so for another AWS service.
func (s *Spec) SigningAs(service string) *Spec {
	if s.kind != sigV4 || s.service == service {
		return s
	}
	other := *s
	other.service = service
	return &other
}

// Region returns the region that an AWS credential signs for, or "" for any other.
func (s *Spec) Region() string { return s.region }
