package agents_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

func TestGHPagesThroughOneRepository(t *testing.T) {
	gh := testenv.Program(t, "gh")
	if !isolated(t) {
		return
	}
	w := newWorld(t)
	w.hosts.HandleFunc("GET api.github.com/repos/acme/api/issues", func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+storedKey {
			t.Errorf("GitHub got %v", r.Header)
		}
		if r.FormValue("page") == "" {
			rw.Header().Set("Link", `<https://api.github.com/repositories/9/issues?page=2>; rel="next"`)
		}
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `[{"title":"page-%s"}]`, r.FormValue("page"))
	})
	w.succeed(storedKey, "zanjir", "service", "add", "github")
	out := w.succeed("", "zanjir", "run", "--allow", "github.issues.read:owner=acme,repo=api", "--",
		gh, "api", "--paginate", "repos/acme/api/issues")
	if !strings.Contains(out, "page-2") {
		t.Error(out)
	}
}

func TestTheAWSClientWorksWithItsDefaults(t *testing.T) {
	aws := testenv.Program(t, "aws")
	if !isolated(t) {
		return
	}
	w := newWorld(t)
	signed := func(service, answer string) http.HandlerFunc {
		return func(rw http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			signature := r.Header.Get("Authorization")
			if !strings.Contains(signature, "Credential=AKIDPLANTED/") || !strings.Contains(signature, "/eu-west-1/"+service+"/") ||
				!strings.Contains(string(body), "the report") {
				t.Errorf("%s got %q, signed %s", service, body, signature)
			}
			fmt.Fprint(rw, answer)
		}
	}
	w.hosts.Handle("PUT reports.s3.eu-west-1.amazonaws.com/2026/q1.txt", signed("s3", ""))
	w.hosts.Handle("POST sqs.eu-west-1.amazonaws.com/", signed("sqs", `{"MessageId":"sent-1"}`))
	w.succeed(storedKey, "zanjir", "service", "add", "aws", "--region", "eu-west-1", "--access-key-id", "AKIDPLANTED")
	w.write("project/q1.txt", "the report")
	const queue = "https://sqs.eu-west-1.amazonaws.com/1/jobs"
	run := func(args ...string) (string, error) {
		out, err := w.command("zanjir", append([]string{
			"run", "--allow", "aws.s3.write:bucket=reports,key=2026/*", "--allow", "aws.sqs.write:resource=" + queue,
			"--", "env", "AWS_EC2_METADATA_DISABLED=true", aws,
		}, args...)...).CombinedOutput()
		return string(out), err
	}
	if out, err := run("s3", "cp", "q1.txt", "s3://reports/2026/q1.txt"); err != nil {
		t.Error(err, out)
	}
	if out, err := run("s3", "cp", "q1.txt", "s3://other/2026/q1.txt"); err == nil || !strings.Contains(out, "bucket=other") {
		t.Error("another bucket: ", err, out)
	}
	if out, err := run("sqs", "send-message", "--queue-url", queue, "--message-body", "the report"); !strings.Contains(out, "sent-1") {
		t.Error(err, out)
	}
}
