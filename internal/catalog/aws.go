package catalog

import (
	"cmp"
	"encoding/xml"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/catalog/preset"
	"github.com/zanjir/zanjir/internal/refusal"
	"github.com/zanjir/zanjir/internal/task/permission"
	"github.com/zanjir/zanjir/internal/text/jsonwalk"
)

const (
	s3             = "s3"
	operationField = "operation"
	resourceField  = "resource"
	copySource     = "X-Amz-Copy-Source"
)

var (
	targetHeader = selector{field: "X-Amz-Target", keys: []string{"X-Amz-Target"}}
	sourceHeader = selector{field: copySource, keys: []string{copySource}}
	action       = bodySelector("Action", ".Action")
)

func bodySelector(field, path string) *selector {
	var r Route
	_ = r.declare(field, "body"+path) // The callers' paths are valid.
	return &r.body[0]
}

// awsAPI returns the API, such as sqs, by whose operations the route chooses its scope.
func (r *Route) awsAPI() string {
	if r.choice == nil || !strings.HasPrefix(r.choice.by, "aws.") {
		return ""
	}
	return strings.TrimPrefix(r.choice.by, "aws.")
}

// awsOperation returns the operation that a request names, and adds it and its resources as fields.
func (c *Catalog) awsOperation(call *Call, api string, r *http.Request) (string, *refusal.Error) {
	if api == s3 {
		return c.s3Operation(call, r)
	}
	if r.URL.RawQuery != "" {
		return "", ambiguous("AWS merges a query with the body: send the operation and its parameters in the body alone")
	}
	b, refused := c.awsBody(r)
	if refused != nil {
		return "", refused
	}
	operation, refused := namedOperation(r, b)
	if refused != nil {
		return "", refused
	}
	var resources []permission.Value
	switch key := preset.AWSResource(api, operation); key {
	case "":
	case preset.ItemTables:
		resources = itemTables(b.json)
	default:
		f, refused := b.find(bodySelector(resourceField, "."+key))
		if refused != nil {
			return "", refused
		} else if !f.misshapen && !b.namesOther() {
			resources = f.values
		}
	}
	call.Fields = append(call.Fields, permission.Text(operationField, operation),
		permission.Field{Name: resourceField, Values: resources})
	return operation, nil
}

// namesOther reports whether the body has a parameter that AWS may take for the resource in the usual one's place.
func (b parsedBody) namesOther() bool {
	return slices.ContainsFunc([]string{"TargetArn", "PhoneNumber", "logGroupIdentifier"}, func(key string) bool {
		f, refused := b.find(bodySelector(key, "."+key))
		return refused != nil || f.values != nil
	})
}

// itemTables lists the tables of one of DynamoDB's batches or transactions.
func itemTables(body jsonwalk.Value) (tables []permission.Value) {
	add := func(name string) {
		if v := (permission.Value{Text: name}); len(tables) <= permission.MaxCombinations && !slices.Contains(tables, v) {
			tables = append(tables, v)
		}
	}
	for table := range body.Get("RequestItems").Members() {
		add(table)
	}
	for item := range body.Get("TransactItems").Items() {
		for _, step := range item.Members() {
			add(step.Get("TableName").Unquote())
		}
	}
	return tables
}

func (c *Catalog) awsBody(r *http.Request) (b parsedBody, refused *refusal.Error) {
	m := mediumOf(r)
	if m == noBody {
		return b, nil
	}
	if refused := checkType(r.Header, m); refused != nil {
		return b, refused
	}
	raw, refused := c.readBody(r)
	if refused != nil || len(raw) == 0 {
		return b, refused
	}
	if m == formMedium && !resemblesJSON(raw) {
		return parsedBody{form: string(raw)}, nil
	}
	body, err := parseJSON(raw, nil)
	if _, repeated := body.json.RepeatedKey(maxDepth); err != nil || repeated || m != jsonMedium {
		return b, ambiguous("the body is neither a form nor JSON that has each key once: send it as AWS's clients do")
	}
	return body, nil
}

// namedOperation refuses a request that names one operation in X-Amz-Target and another in Action.
func namedOperation(r *http.Request, b parsedBody) (string, *refusal.Error) {
	target, badTarget := targetHeader.inHeader(r.Header)
	inBody, badBody := b.find(action)
	inQuery, badQuery := action.inForm(r.URL.RawQuery)
	if refused := cmp.Or(badTarget, badBody, badQuery); refused != nil {
		return "", refused
	}
	var names []string
	for _, v := range slices.Concat(target.values, inBody.values, inQuery.values) {
		names = append(names, v.Text[strings.LastIndexByte(v.Text, '.')+1:])
	}
	if len(slices.Compact(slices.Clone(names))) > 1 {
		return "", ambiguous("X-Amz-Target and Action name different operations: name one")
	}
	return cmp.Or(names...), nil
}

// s3Operation returns "" for an operation that the preset does not know, and for one that would grant others access.
func (c *Catalog) s3Operation(call *Call, r *http.Request) (string, *refusal.Error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return "", ambiguous("the query is not percent-encoded: send it as AWS's clients do")
	}
	for name, values := range r.Header {
		private := slices.Equal(values, []string{"private"}) || slices.Equal(values, []string{"bucket-owner-full-control"})
		if strings.HasPrefix(name, "X-Amz-Grant-") || name == "X-Amz-Acl" && !private {
			return "", nil
		}
	}
	level := preset.S3Account
	key := slices.IndexFunc(call.Fields, func(f permission.Field) bool { return f.Name == "key" })
	if key >= 0 {
		level = preset.S3Object
		if call.Fields[key].Values[0].Text == "" {
			level = preset.S3Bucket
		}
	}
	operation := preset.S3Operation(r.Method, level, query)
	switch {
	case operation == "DeleteObjects":
		keys, refused := c.deletedKeys(r)
		if refused != nil {
			return "", refused
		}
		call.Fields[key] = permission.Text("key", keys...)
	case level == preset.S3Bucket && strings.HasPrefix(operation, "List") && query.Has("prefix"):
		call.Fields[key] = permission.Text("key", query["prefix"]...)
	}
	call.Fields = append(call.Fields, permission.Text(operationField, operation))
	return operation, nil
}

func (c *Catalog) deletedKeys(r *http.Request) ([]string, *refusal.Error) {
	var list struct {
		Keys []string `xml:"Object>Key"`
	}
	if mediumOf(r) == noBody {
		return nil, nil
	}
	raw, refused := c.readBody(r)
	if refused != nil {
		return nil, refused
	}
	// Comments, entities and CDATA are where two parsers of XML part ways.
	if xml.Unmarshal(raw, &list) != nil || strings.Contains(string(raw), "<!") ||
		strings.Count(string(raw), "Key>") != 2*len(list.Keys) {
		return nil, ambiguous("the list of objects to delete is not plain XML: send it as AWS's clients do")
	}
	return list.Keys, nil
}

// checkAWS judges what a request that the gateway signs names in its headers.
func (c *Catalog) checkAWS(call *Call, r *http.Request, at *site) *refusal.Error {
	chosen := call.route != nil && call.route.awsAPI() != ""
	if !chosen && call.Credential().SignsAs() == "" {
		return nil
	}
	if !chosen && r.Header.Get(targetHeader.field) != "" {
		b, refused := c.awsBody(r)
		if refused == nil {
			_, refused = namedOperation(r, b)
		}
		if refused != nil {
			return refused
		}
	}
	for name := range formNames(r.URL.RawQuery) {
		if strings.EqualFold(name, copySource) || strings.EqualFold(name, targetHeader.field) {
			return ambiguous("%s is in the query: send it as a header", name)
		}
	}
	source, refused := sourceHeader.inHeader(r.Header)
	if refused != nil || source.values == nil {
		return refused
	}
	return c.judgeSource(call, at, source.values[0].Text)
}

// bucketHost matches a host that names its bucket, and has the rest of it as its group.
var bucketHost = regexp.MustCompile(`^.+\.(s3[.-](?:[a-z0-9-]+\.)*amazonaws\.com(?:\.cn)?)$`)

// judgeSource has a copy need what a GET of its source would.
func (c *Catalog) judgeSource(call *Call, at *site, source string) *refusal.Error {
	s := call.Service
	source, _, _ = strings.Cut(strings.TrimPrefix(source, "/"), "?")
	bucket, key, _ := strings.Cut(source, "/")
	u := &url.URL{Scheme: at.origin.scheme, Host: call.Target, RawPath: "/" + source}
	match := bucketHost.FindStringSubmatch(call.Target)
	if at.subdomain != "" {
		u = &url.URL{Scheme: u.Scheme, Host: bucket + "." + at.origin.target(), RawPath: "/" + key}
	} else if match != nil {
		u = &url.URL{Scheme: u.Scheme, Host: bucket + "." + match[1], RawPath: "/" + key}
	}
	read := c.Classify(&http.Request{Method: http.MethodGet, URL: u, Header: http.Header{}})
	// Behind such an upstream, the service's paths are not S3's own.
	hidden := at == &s.site && s.Upstream != s.URL &&
		(s.upstreamPath != s.URL.EscapedPath() || bucketHost.MatchString(s.Upstream.Host))
	if read.Refusal != nil || read.Service != s || key == "" || !plainName(bucket) || hidden {
		return refusal.New(refusal.NoRoute, "the source of this copy is no BUCKET/KEY that the service %s has a route to read", s.Name)
	}
	call.Also = &Need{read.Scope, read.Fields}
	call.Fields = append(call.Fields, permission.Text("copy_source", webPath(source)))
	return nil
}
