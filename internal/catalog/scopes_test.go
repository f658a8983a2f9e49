package catalog_test

import (
	"io"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/catalog"
)

const spanning = `
services:
  github: {preset: github, credential: {bearer: "secret:gh"}}
  git: {preset: github-git, credential: {bearer: "secret:gh"}}
  ghe: {preset: github, url: "https://git.test/api/v3", credential: {bearer: "secret:ghe"}}
  anthropic: {preset: anthropic}
  openai: {preset: openai}
  gemini: {preset: gemini}
  aws: {preset: aws, credential: {aws: {region: eu-west-1, access_key_id: A, secret_access_key: "secret:aws"}}}
  store:
    url: https://store.test
    credential: {aws: {region: a, service: s3, access_key_id: A, secret_access_key: "secret:store"}}
    routes:
      - {match: "GET /{bucket}/{key...}", scope: store.read}
      - {match: "PUT /{bucket}/{key...}", scope: store.write}
      - {match: "POST /", scope: {body.Action: {List: store.list}}}
      - {match: "DELETE /kept", scope: none}
`

// judged is the verdict, what is needed besides, and the credential with the service that it signs for.
func judged(call catalog.Call) string {
	text := verdict(call)
	if call.Refusal != nil {
		return text
	}
	if call.Unrouted != nil {
		text = call.Scope
	}
	if call.Also != nil {
		text += " + " + verdict(catalog.Call{Scope: call.Also.Scope, Fields: call.Also.Fields})
	}
	if spec := call.Credential(); spec != nil {
		text += " @" + spec.Name() + spec.SignsAs()
	}
	return text
}

func TestAServiceSpansHosts(t *testing.T) {
	c := load(t, spanning)
	for line, want := range map[string]string{
		"GET https://raw.githubusercontent.com/Acme/api/main/a": "github.contents.read owner=acme repo=api rest=main/a @gh",
		"GET https://release-assets.githubusercontent.com/1":    "github.downloads.read rest=1",
		"HEAD https://github.com/a/b/releases/download/v1/x":    "git.fetch owner=a repo=b rest=v1/x",
		"GET https://github.com/a/b/issues":                     "web.read host=github.com path=/a/b/issues",
		"GET http://raw.githubusercontent.com/a/b/c":            twice,
		"CONNECT raw.githubusercontent.com:443":                 "no_route",
		"POST https://platform.claude.com/v1/oauth/token":       "anthropic.login",
		"POST https://auth.openai.com/oauth/token":              "openai.login",
		"GET https://chatgpt.com/backend-api/wham/usage":        "openai.client",
		"GET https://chatgpt.com/":                              "web.read host=chatgpt.com path=/",
		"POST https://api.github.com/new":                       "github.unrouted @gh",
		"PUT https://api.github.com/repos/a/b/pulls/7/Merge":    "no_route",
		"TRACE https://api.github.com/new":                      "no_route",
		"DELETE https://store.test/kept":                        "no_route",
		"DELETE https://store.test/Kept/":                       "no_route",
	} {
		if got := judged(c.Classify(request(line, ""))); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
	if ghe, _ := c.Service("ghe"); len(ghe.Hosts()) != 1 {
		t.Errorf("the token of another GitHub may go to %v", ghe.Hosts())
	}
	coding, _ := c.Profile("coding")
	for _, scope := range coding.Allow {
		if strings.HasPrefix(scope, "web.") || c.Effect(scope) != catalog.Read {
			t.Errorf("coding holds %s", scope)
		}
	}
}

func TestWhatAProviderDoesNeedsItsOwnScope(t *testing.T) {
	c := load(t, spanning)
	const (
		messages  = "POST https://api.anthropic.com/v1/messages"
		responses = "POST https://api.openai.com/v1/responses"
		edits     = "POST https://api.openai.com/v1/images/edits"
		generate  = "POST https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"
		embed     = "POST https://generativelanguage.googleapis.com/v1beta/models/m:batchEmbedContents"
	)
	for _, row := range [][3]string{
		{messages, `"tools":[{"name":"a","input_schema":{"url":"x"}},{"type":"bash_20250124"}]`, "anthropic.messages"},
		{messages, `"messages":[{"content":[{"type":"tool_use","input":{"url":"x","file_id":"f"}}]}]`, "anthropic.messages"},
		{messages, `"tools":[{"type":"web_search_20250305"}]`, "anthropic.web_search uses=web_search"},
		{messages, `"tools":[],"Tools":[{"type":"web_fetch_20250910"}]`, "anthropic.hosted uses=web_fetch"},
		{messages, `"mcp_servers":[{"url":"https://u:p@a.test/m?k=s"}]`, "anthropic.hosted uses=mcp:https://a.test/m"},
		{messages, `"tools":[{"type":"advisor_20260301","model":"big"}]`, "anthropic.hosted uses=advisor|model:big"},
		{messages, `"fallbacks":[{"model":"big"}]`, "anthropic.hosted uses=model:big"},
		{messages, `"messages":[{"content":[{"source":{"file_id":"f"}},{"source":{"url":"https://a.test"}}]}]`,
			"anthropic.hosted uses=file:f|url:https://a.test/"},
		{messages, `"tools":[{"type":"teleport_20270101"}]`, "anthropic.unrouted"},
		{messages, `"tools":[`, "invalid_request"},
		{responses, `"previous_response_id":null,"input":[{"content":[{"image_url":"data:image/png;base64,A"}]}]`, "openai.responses"},
		{responses, `"previous_response_id":"r"`, "openai.hosted uses=response:r"},
		{responses, `"tools":[{"type":"mcp","server_url":"https://a.test/"}]`, "openai.hosted uses=mcp:https://a.test/"},
		{responses, `"tools":[{"type":"namespace","tools":[{"type":"web_search"}]}]`, "openai.web_search uses=web_search"},
		{responses, `"input":[{"id":"m1"},{"id":"m2","role":"user"}]`, "openai.hosted uses=item:m1"},
		{responses, `"input":[{"content":[{"image_url":"https://u:p@a.test/100%.png?sig=s"}]}]`, "openai.hosted uses=url"},
		// Read once for each repeat, this would take hours.
		{responses, `"input":[{` + strings.Repeat(`"url":"","type":"item_reference",`, 50_000) + `"id":"m"}]`, "openai.hosted uses=item:m"},
		{"POST https://api.openai.com/v1/moderations", `"input":[{"image_url":{"url":"https://a.test/"}}]`, "openai.hosted uses=url:https://a.test/"},
		{responses, `"prompt":{"id":"p"}`, "openai.hosted uses=prompt:p"},
		{responses, `"prompt":{"id":"p","variables":{"url":"x","a":{"image_url":"https://a.test/"},"input":{"file_id":"f"}}}`,
			"openai.hosted uses=file:f|prompt:p|url:https://a.test/"},
		{edits, `"image":{"url":"https://a.test/"}`, "openai.hosted uses=url:https://a.test/"},
		{edits, `"images":[{"image_url":"DATA:image/png;base64,A"}]`, "openai.images"},
		{edits, `"images":[{"image_url":"` + strings.Repeat("iVBO", 100) + `"}]`, "openai.hosted uses=url"},
		{edits, `"prompt":"add a hat","images":[{"image_url":"data:image/png;base64,A"}]`, "openai.images"},
		{edits, `"prompt":"add a hat","images":[{"image_url":"https://a.test/?k=s"}]`, "openai.hosted uses=url:https://a.test/"},
		{edits, `"images":[{"file_id":"f"}],"mask":{"file_id":"g"}`, "openai.hosted uses=file:f|file:g"},
		{embed, `"requests":[{"model":"m","content":{"parts":[{"text":"a"}]}}]`, "gemini.embeddings"},
		{embed, `"requests":[{"content":{"parts":[{"fileData":{"fileUri":"https://a.test/"}}]}}]`, "gemini.hosted uses=url:https://a.test/"},
		{generate, `"contents":[{"parts":[{"functionResponse":{"id":"1","response":{"url":"x"}}}]}]`, "gemini.generate"},
		{generate, `"contents":[{"parts":[{"functionResponse":{"parts":[{"fileData":{"fileUri":"f"}}]}}]}]`, "gemini.hosted uses=url:f"},
		{generate, `"tools":[{"functionDeclarations":[]}]`, "gemini.generate"},
		{generate, `"tools":[{"url_context":{}}]`, "gemini.hosted uses=web_fetch"},
	} {
		call := c.Classify(request(row[0], `{"model":"m",`+row[1]+`}`, asJSON))
		got, also, _ := strings.Cut(strings.ReplaceAll(judged(call), " model=m", ""), " + ")
		if plain := !strings.Contains(got, "uses=") && call.Unrouted == nil; got != row[2] || plain != (also == "") {
			t.Errorf("%.200s: got %s and %q, want %s", row[1], got, also, row[2])
		}
	}
}

func TestAnUploadToAModelNamesNothingToFetch(t *testing.T) {
	c := load(t, spanning)
	const (
		edits     = "POST https://api.openai.com/v1/images/edits"
		reference = `{"images":[{"file_id":"f"}]}`
		asUpload  = "Content-Type: multipart/form-data; boundary=b"
	)
	part := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
	}
	end := part("model", "m") + "--b--\r\n"
	for _, row := range []struct {
		line, body string
		headers    []string
		want       string
	}{
		{edits, part("image[]", "x") + part("mask", "x") + part("prompt", "a url") + end, []string{asUpload}, "openai.images model=m"},
		{edits, "\r\n" + end, []string{asUpload}, "openai.images model=m"},
		{edits, part("mask[file_id]", "f") + end, []string{asUpload}, "ambiguous_request"},
		{edits, part("images[][image_url]", "https://a.test/") + end, []string{asUpload}, "ambiguous_request"},
		{edits, reference, []string{asUpload}, "ambiguous_request"},
		{edits, reference, nil, "ambiguous_request"},
		{edits, end, []string{`Content-Type: application/json; x="multipart/form-data"`}, "ambiguous_request"},
		{edits, end, []string{asUpload, asJSON}, "ambiguous_request"},
		{"POST https://api.openai.com/v1/moderations", end, []string{asUpload}, "ambiguous_request"},
	} {
		if got := judged(c.Classify(request(row.line, row.body, row.headers...))); got != row.want {
			t.Errorf("%s of %q with %q: got %s, want %s", row.line, row.body, row.headers, got, row.want)
		}
	}
	long := request(edits, part("image", strings.Repeat("x", 2<<20))+part("mask[file_id]", "file-1")+end, asUpload)
	c.Classify(long)
	if sent, err := io.ReadAll(long.Body); err == nil || strings.Contains(string(sent), "file-1") {
		t.Errorf("a long upload is not broken off before its reference: %v", err)
	}
}

func TestAByteOrderMarkIsNamed(t *testing.T) {
	c := load(t, spanning)
	for _, line := range []string{"POST https://api.anthropic.com/v1/messages", "POST https://api.github.com/graphql"} {
		for _, body := range []string{"\ufeff{}", "\xff\xfe{\x00}\x00", "\xfe\xff\x00{\x00}", "{"} {
			refused := c.Classify(request(line, body, asJSON)).Refusal
			if refused == nil || strings.Contains(refused.Error(), "byte order mark") == (body == "{") {
				t.Errorf("%s with %q: got %v", line, body, refused)
			}
		}
	}
}

func TestAWSByOperationAndResource(t *testing.T) {
	c := load(t, spanning)
	const (
		bucket = " https://a.b.s3.eu-west-1.amazonaws.com/"
		sqs    = "POST https://sqs.eu-west-1.amazonaws.com/"
		asAWS  = "Content-Type: application/x-amz-json-1.0"
		form   = "Content-Type: application/x-www-form-urlencoded"
	)
	for _, row := range []struct {
		line, body string
		headers    []string
		want       string
	}{
		{"GET" + bucket + "k/1", "", nil, "aws.s3.read bucket=a.b key=k/1 operation=GetObject @awss3"},
		{"GET" + bucket + "?list-type=2&prefix=k/", "", nil, "aws.s3.list bucket=a.b key=k/ operation=ListObjects @awss3"},
		{"DELETE" + bucket + "?prefix=k/", "", nil, "aws.s3.admin bucket=a.b key= operation=DeleteBucket @awss3"},
		{"PUT" + bucket + "?policy", "{}", nil, "aws.unrouted @awss3"},
		{"PUT" + bucket + "k", "", []string{"X-Amz-Acl: public-read"}, "aws.unrouted @awss3"},
		{"POST" + bucket + "?delete", "<Delete><Object><Key>x</Key></Object><Object><Key>y</Key></Object></Delete>", nil,
			"aws.s3.delete bucket=a.b key=x|y operation=DeleteObjects @awss3"},
		{"PUT" + bucket + "k", "", []string{"X-Amz-Copy-Source: /other/s%20t"}, "aws.s3.write bucket=a.b " +
			"copy_source=other/s t key=k operation=PutObject + aws.s3.read bucket=other key=s t operation=GetObject @awss3"},
		{"PUT https://store.test/b/k", "", []string{"X-Amz-Copy-Source: other/s"},
			"store.write bucket=b copy_source=other/s key=k + store.read bucket=other key=s @stores3"},
		{"PUT https://store.test/b/k?x-amz-copy-source=other/s", "", nil, twice},
		{"POST https://store.test/", `{"Action":"List"}`, []string{asAWS, "X-Amz-Target: A.Drop"}, twice},
		{sqs, `{"QueueUrl":"q"}`, []string{asAWS, "X-Amz-Target: AmazonSQS.SendMessage"},
			"aws.sqs.write operation=SendMessage resource=q @awssqs"},
		{sqs, "Action=DeleteQueue&QueueUrl=q", []string{form}, "aws.sqs.admin operation=DeleteQueue resource=q @awssqs"},
		{sqs, "Action=ListQueues", []string{form, "X-Amz-Target: AmazonSQS.DeleteQueue"}, twice},
		{sqs, `{}`, []string{asAWS, "X-Amz-Target: AmazonSQS.AddPermission"}, "aws.unrouted @awssqs"},
		{"POST https://dynamodb.eu-west-1.amazonaws.com/", `{"TableName":"decoy","RequestItems":{"a":{},"b":{}}}`,
			[]string{asAWS, "X-Amz-Target: DynamoDB_20120810.BatchGetItem"},
			"aws.dynamodb.read operation=BatchGetItem resource=a|b @awsdynamodb"},
	} {
		if got := judged(c.Classify(request(row.line, row.body, row.headers...))); got != row.want {
			t.Errorf("%s %s %v:\n got %s\nwant %s", row.line, row.body, row.headers, got, row.want)
		}
	}
}
