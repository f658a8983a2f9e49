package preset

import (
	"maps"
	"net/url"
	"slices"
	"strings"
)

// RegionMark stands for the credential's region in a preset's URL and routes.
const RegionMark = "REGION"

// ItemTables stands for the tables that the items of one of DynamoDB's batches name.
const ItemTables = "*"

// An awsAPI lists operations by their scopes. In a list, KEY: says which
// parameter names the resource of the operations after it.
type awsAPI map[string]string

var awsAPIs = map[string]awsAPI{
	"sqs": {
		"read": `ListQueues QueueName: GetQueueUrl QueueUrl: GetQueueAttributes ListQueueTags`,
		"write": `QueueUrl: SendMessage SendMessageBatch ReceiveMessage DeleteMessage DeleteMessageBatch
			ChangeMessageVisibility ChangeMessageVisibilityBatch`,
		"admin": `QueueName: CreateQueue QueueUrl: DeleteQueue PurgeQueue SetQueueAttributes TagQueue UntagQueue`,
	},
	"sns": {
		"read":  `ListTopics ListSubscriptions TopicArn: GetTopicAttributes ListSubscriptionsByTopic`,
		"write": `TopicArn: Publish PublishBatch`,
		"admin": `Name: CreateTopic TopicArn: DeleteTopic Subscribe SetTopicAttributes SubscriptionArn: Unsubscribe`,
	},
	"dynamodb": {
		"read":  `ListTables TableName: DescribeTable GetItem Query Scan *: BatchGetItem TransactGetItems`,
		"write": `TableName: PutItem UpdateItem DeleteItem *: BatchWriteItem TransactWriteItems`,
		"admin": `TableName: CreateTable UpdateTable DeleteTable UpdateTimeToLive`,
	},
	"logs": {
		"read":  `DescribeLogGroups logGroupName: DescribeLogStreams GetLogEvents FilterLogEvents`,
		"write": `logGroupName: PutLogEvents CreateLogStream`,
		"admin": `logGroupName: CreateLogGroup DeleteLogGroup PutRetentionPolicy`,
	},
	"secretsmanager": {
		"read":   `ListSecrets SecretId: DescribeSecret`,
		"reveal": `SecretId: GetSecretValue`,
		"write":  `Name: CreateSecret SecretId: PutSecretValue UpdateSecret DeleteSecret`,
	},
	"sts": {
		"read": `GetCallerIdentity`,
		"mint": `GetSessionToken GetFederationToken RoleArn: AssumeRole`,
	},
}

// KnowsAWS reports whether the operations of an API are listed here.
func KnowsAWS(api string) bool { return api == "s3" || awsAPIs[api] != nil }

// AWSResource returns the parameter that names an operation's resource, or "".
func AWSResource(api, operation string) string {
	for _, list := range awsAPIs[api] {
		key := ""
		for word := range strings.FieldsSeq(list) {
			if name, isKey := strings.CutSuffix(word, ":"); isKey {
				key = name
			} else if word == operation {
				return key
			}
		}
	}
	return ""
}

// An S3Level is what the URL of a request to S3 names.
type S3Level uint8

// The levels.
const (
	S3Account S3Level = iota
	S3Bucket
	S3Object
)

// s3Operations are told apart by the one parameter, if any, that is no option.
var s3Operations = []struct {
	level                          S3Level
	method, parameter, name, scope string
}{
	{S3Account, "GET", "", "ListBuckets", "list"},
	{S3Bucket, "GET", "", "ListObjects", "list"},
	{S3Bucket, "GET", "versions", "ListObjectVersions", "list"},
	{S3Bucket, "GET", "uploads", "ListMultipartUploads", "list"},
	{S3Bucket, "GET", "location", "GetBucketLocation", "list"},
	{S3Bucket, "HEAD", "", "HeadBucket", "list"},
	{S3Bucket, "PUT", "", "CreateBucket", "admin"},
	{S3Bucket, "DELETE", "", "DeleteBucket", "admin"},
	{S3Bucket, "POST", "delete", "DeleteObjects", "delete"},
	{S3Object, "GET", "", "GetObject", "read"},
	{S3Object, "HEAD", "", "HeadObject", "read"},
	{S3Object, "GET", "attributes", "GetObjectAttributes", "read"},
	{S3Object, "GET", "tagging", "GetObjectTagging", "read"},
	{S3Object, "GET", "uploadId", "ListParts", "read"},
	{S3Object, "PUT", "", "PutObject", "write"},
	{S3Object, "PUT", "tagging", "PutObjectTagging", "write"},
	{S3Object, "POST", "uploads", "CreateMultipartUpload", "write"},
	{S3Object, "PUT", "uploadId", "UploadPart", "write"},
	{S3Object, "POST", "uploadId", "CompleteMultipartUpload", "write"},
	{S3Object, "DELETE", "uploadId", "AbortMultipartUpload", "write"},
	{S3Object, "DELETE", "", "DeleteObject", "delete"},
}

// s3Options are the parameters that do not change which operation a request is.
var s3Options = strings.Fields(`x-id versionId partNumber list-type prefix delimiter encoding-type fetch-owner
	continuation-token start-after marker key-marker version-id-marker upload-id-marker part-number-marker
	max-keys max-uploads max-parts max-buckets bucket-region X-Amz-Algorithm X-Amz-Credential X-Amz-Date
	X-Amz-Expires X-Amz-Security-Token X-Amz-Signature X-Amz-SignedHeaders X-Amz-Content-Sha256`)

// S3Operation names a request's operation, or returns "" if it is not listed here.
func S3Operation(method string, level S3Level, query url.Values) string {
	var parameters []string
	for name := range query {
		if !slices.Contains(s3Options, name) && !strings.HasPrefix(name, "response-") {
			parameters = append(parameters, name)
		}
	}
	for _, op := range s3Operations {
		if op.level == level && op.method == method && op.parameter == strings.Join(parameters, "&") {
			return op.name
		}
	}
	return ""
}

var aws = Preset{
	Name: "aws", Summary: "S3, SQS, SNS, DynamoDB, Logs, Secrets Manager and STS in one region, by operation and resource",
	URL: "https://s3." + RegionMark + ".amazonaws.com", Placeholders: []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
	Secret: "aws-key", Asks: "an AWS secret access key", Names: []string{"bucket"},
	Reads: []string{
		"s3.read", "s3.list", "sqs.read", "sns.read", "dynamodb.read", "logs.read", "secretsmanager.read", "sts.read",
	},
	Explicit: []string{"sts.mint", "secretsmanager.reveal"},
	Routes:   awsRoutes,
}

func awsRoutes() []Route {
	s3 := map[string]string{}
	for _, op := range s3Operations {
		s3[op.name] = "s3." + op.scope
	}
	routes := []Route{
		{Match: "GET /", By: "aws.s3", Cases: map[string]string{"ListBuckets": "s3.list"}},
		{Match: "* /{bucket}/{key...}", By: "aws.s3", Cases: s3},
		{Match: "* https://{bucket}.s3." + RegionMark + ".amazonaws.com/{key...}", By: "aws.s3", Cases: s3},
		{Match: "* https://{bucket}.s3.amazonaws.com/{key...}", By: "aws.s3", Cases: s3, Region: "us-east-1"},
		{Match: "* https://s3.amazonaws.com/{bucket}/{key...}", By: "aws.s3", Cases: s3, Region: "us-east-1"},
	}
	for _, api := range slices.Sorted(maps.Keys(awsAPIs)) {
		cases := map[string]string{}
		for scope, list := range awsAPIs[api] {
			for operation := range strings.FieldsSeq(list) {
				if !strings.HasSuffix(operation, ":") {
					cases[operation] = api + "." + scope
				}
			}
		}
		host := "https://" + api + "." + RegionMark + ".amazonaws.com"
		routes = append(routes, Route{Match: "POST " + host + "/", By: "aws." + api, Cases: cases})
	}
	return routes
}
