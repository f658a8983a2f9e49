package gateway_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zanjir/zanjir/internal/e2e/must"
)

const awsSession = "planted/session+token="

var sigV4 = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=AKIDREAL/(\d{8}/eu-west-1/(\w+)/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`)

func awsEscape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// checkSigV4 follows AWS's description of the signature, and shares no code with the signer.
func checkSigV4(w http.ResponseWriter, r *http.Request) {
	match, hash := sigV4.FindStringSubmatch(r.Header.Get("Authorization")), sha256.New()
	_, _ = io.Copy(hash, r.Body)
	at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	if match == nil || time.Since(at).Abs() > 5*time.Minute || r.Header.Get("X-Amz-Security-Token") != awsSession || r.URL.Query().Has("X-Amz-Signature") {
		http.Error(w, "not our key, time or session", http.StatusForbidden)
		return
	}
	scope, signed := match[1], strings.Split(match[3], ";")
	path, payload := r.URL.EscapedPath(), fmt.Sprintf("%x", hash.Sum(nil))
	if match[2] == "s3" {
		given := r.Header.Get("X-Amz-Content-Sha256")
		if path = r.URL.Path; given == "UNSIGNED-PAYLOAD" || given == "" {
			payload = given
		}
	}
	var query []string
	for name, values := range r.URL.Query() {
		for _, value := range values {
			query = append(query, awsEscape(name)+"="+awsEscape(value))
		}
	}
	slices.Sort(query)
	canonical := r.Method + "\n" + strings.ReplaceAll(awsEscape(path), "%2F", "/") + "\n" + strings.Join(query, "&") + "\n"
	r.Header.Set("Host", r.Host)
	for _, name := range signed {
		canonical += name + ":" + strings.Join(r.Header.Values(name), ",") + "\n"
	}
	for name := range r.Header {
		if name = strings.ToLower(name); (name == "host" || strings.HasPrefix(name, "x-amz-")) && !slices.Contains(signed, name) {
			canonical += "unsigned: " + name
		}
	}
	canonical += "\n" + match[3] + "\n" + payload
	key := []byte("AWS4" + apiSecret)
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	for _, text := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", key) != match[4] {
		http.Error(w, "the signature does not match:\n"+canonical, http.StatusForbidden)
		return
	}
	fmt.Fprint(w, match[4], awsSession)
}

func awsSetup(service string) setup {
	return setup{handler: checkSigV4, credential: `{aws: {region: eu-west-1, service: ` + service +
		`, access_key_id: AKIDREAL, secret_access_key: "secret:api-key", session_token: "secret:session"}}`}
}

func TestAWSRequestsAreSignedAgain(t *testing.T) {
	own := []string{
		"Authorization", "AWS4-HMAC-SHA256 Credential=DUMMY/20200101/us-east-1/x/aws4_request, SignedHeaders=host, Signature=00",
		"X-Amz-Date", "20200101T000000Z", "X-Amz-Security-Token", "dummy", "X-Amz-Target", "Queue.Send", "Content-Type", "application/x-amz-json-1.0",
	}
	for _, service := range []string{"s3", "sqs"} {
		t.Run(service, func(t *testing.T) {
			eachDoor(t, awsSetup(service), func(t *testing.T, f *fixture) {
				must.Get(f.Owner.SetSecret(t.Context(), "session", awsSession))
				for _, target := range []string{"/", "/bucket/a%20b/c=d@e/%C3%A9?z=1&a=x%20y&acl"} {
					for method, body := range map[string]string{"GET": "", "PUT": `{"a": 1}`} {
						if a := f.passes(f.send(method, target, body, own...)); strings.Trim(a.text, "*") != "" {
							t.Errorf("the signature and session token came back as %s", a.text)
						}
						equal(t, "what was sent", f.last().RequestURI, "/v1"+target)
					}
				}
				f.passes(f.send("GET", "/a?X-Amz-Signature=00&X-Amz-Credential=DUMMY&b=1", ""))
				f.passes(f.send("PUT", "/a", "x", "X-Amz-Content-Sha256", fmt.Sprintf("%x", sha256.Sum256([]byte("x")))))
				f.refused(f.send("PUT", "/a", "x", "X-Amz-Content-Sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"), 400, "invalid_request")
				must.Get(f.Owner.SetSecret(t.Context(), "api-key", "another secret"))
				equal(t, "the status with a wrong key", f.send("GET", "/", "").StatusCode, 403)
			}, proxy2, baseURL)
		})
	}
}

func TestOnlyS3StreamsABodyOfAnySize(t *testing.T) {
	t.Parallel()
	for service, want := range map[string]int{"s3": 200, "sqs": 413} {
		s := awsSetup(service)
		s.door = proxy2
		f := start(t, s)
		must.Get(f.Owner.SetSecret(t.Context(), "session", awsSession))
		equal(t, service, f.begin(f.request("PUT", "/a", pattern(17<<20), "Content-Type", "application/zip")).StatusCode, want)
	}
}

func TestATokenMayStandAsTheAccessKeyID(t *testing.T) {
	t.Parallel()
	s := awsSetup("sqs")
	s.door = baseURL
	f := start(t, s)
	must.Get(f.Owner.SetSecret(t.Context(), "session", awsSession))
	f.client = f.clientOf("")
	f.passes(f.send("GET", "/", "", "Authorization", "AWS4-HMAC-SHA256 Credential="+f.root.Token+"/20200101/x/y/aws4_request, Signature=00"))
}
