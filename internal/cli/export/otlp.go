package export

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	collector "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resource "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	trace "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/zanjir/zanjir/internal/task"
)

// ErrAway marks a failure of the receiver that may pass.
var ErrAway = errors.New("the OTLP receiver is away")

// A Receiver takes spans over OTLP/HTTP, as binary protobuf.
type Receiver struct {
	url    string
	header http.Header
}

// NewReceiver reads an address, and headers in the form of OTEL_EXPORTER_OTLP_HEADERS.
// An address with no path gets the usual one.
func NewReceiver(address, headers string) (*Receiver, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--otlp takes the URL of an OTLP/HTTP receiver, such as http://localhost:4318")
	}
	if strings.Trim(u.Path, "/") == "" {
		u.Path = "/v1/traces"
	}
	r := &Receiver{url: u.String(), header: http.Header{"Content-Type": {"application/x-protobuf"}}}
	for pair := range strings.FieldsFuncSeq(strings.TrimSpace(headers), func(r rune) bool { return r == ',' }) {
		name, encoded, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(encoded)
		if !found || err != nil {
			return nil, errors.New("OTEL_EXPORTER_OTLP_HEADERS is NAME=VALUE, with commas between several")
		}
		r.header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	return r, nil
}

// Send sends spans in one request, and returns what the receiver said of any that it rejected.
func (r *Receiver) Send(ctx context.Context, spans []*Span) (rejected string, _ error) {
	payload, err := proto.Marshal(encode(spans))
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(payload))
	if err != nil {
		return "", err
	}
	req.Header = r.header
	// A redirect would become a GET, whose success would lose the spans.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return "", fmt.Errorf("%w: %w", ErrAway, failed.Err)
	}
	defer resp.Body.Close()
	if slices.Contains([]int{429, 502, 503, 504}, resp.StatusCode) {
		return "", fmt.Errorf("%w: it answered %s", ErrAway, resp.Status)
	}
	if resp.StatusCode/100 != 2 {
		return "", fmt.Errorf("the OTLP receiver answered %s: check the path in --otlp, and OTEL_EXPORTER_OTLP_HEADERS",
			resp.Status)
	}
	var answer collector.ExportTraceServiceResponse
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if proto.Unmarshal(data, &answer) == nil && answer.GetPartialSuccess().GetRejectedSpans() > 0 {
		partial := answer.GetPartialSuccess()
		rejected = fmt.Sprintf("the OTLP receiver rejected %d spans: %s", partial.GetRejectedSpans(),
			partial.GetErrorMessage())
	}
	return rejected, nil
}

func encode(spans []*Span) *collector.ExportTraceServiceRequest {
	scope := &trace.ScopeSpans{Scope: &common.InstrumentationScope{Name: "zanjir"}}
	for _, s := range spans {
		scope.Spans = append(scope.Spans, s.encode())
	}
	return &collector.ExportTraceServiceRequest{ResourceSpans: []*trace.ResourceSpans{{
		Resource:   &resource.Resource{Attributes: attributes(map[string]string{"service.name": "zanjir"}, nil)},
		ScopeSpans: []*trace.ScopeSpans{scope},
	}}}
}

// spanID, like a trace's id, follows from the record alone, so a span that is sent again is the same span.
func spanID(id string, seq task.Ref) []byte {
	if seq == 0 {
		return nil
	}
	hash := task.HashOf(task.ID(id).Name(task.EntryPrefix, seq))
	return hash[:8]
}

func (s *Span) encode() *trace.Span {
	traceID := task.HashOf(s.Task)
	out := &trace.Span{
		TraceId: traceID[:16], SpanId: spanID(s.Task, s.Seq), ParentSpanId: spanID(s.Task, s.Parent),
		Name: s.Name, Kind: trace.Span_SPAN_KIND_INTERNAL, Attributes: attributes(s.Texts, s.Numbers),
		StartTimeUnixNano: uint64(s.Start.UnixNano()), EndTimeUnixNano: uint64(s.End.UnixNano()),
	}
	if s.Kind == actionSpan {
		out.Kind = trace.Span_SPAN_KIND_CLIENT
	}
	if s.Error != "" {
		out.Status = &trace.Status{Code: trace.Status_STATUS_CODE_ERROR, Message: s.Error}
	}
	linkTrace, _ := hex.DecodeString(s.LinkTrace)
	linkSpan, _ := hex.DecodeString(s.LinkSpan)
	if len(linkTrace) == 16 && len(linkSpan) == 8 {
		out.Links = []*trace.Span_Link{{TraceId: linkTrace, SpanId: linkSpan}}
	}
	return out
}

// attributes leaves out the empty texts.
func attributes(texts map[string]string, numbers map[string]int64) (all []*common.KeyValue) {
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		if texts[key] != "" {
			value := &common.AnyValue_StringValue{StringValue: texts[key]}
			all = append(all, &common.KeyValue{Key: key, Value: &common.AnyValue{Value: value}})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(numbers)) {
		value := &common.AnyValue_IntValue{IntValue: numbers[key]}
		all = append(all, &common.KeyValue{Key: key, Value: &common.AnyValue{Value: value}})
	}
	return all
}
