package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// MaxMessage bounds a message from a tool server, which is held whole.
const MaxMessage = 64 << 20

// ErrTooLong is the error of a message past MaxMessage.
var ErrTooLong = fmt.Errorf("a message is limited to %d MiB", MaxMessage>>20)

// The codes of JSON-RPC errors.
const (
	ParseError         = -32700
	InvalidRequest     = -32600
	MethodNotFound     = -32601
	InvalidParams      = -32602
	InternalError      = -32603
	HeaderMismatch     = -32020
	MissingCapability  = -32021
	UnsupportedVersion = -32022
	// Refused is zanjir's own, outside the range that JSON-RPC reserves.
	Refused = -31403
)

// Keys in a message's _meta.
const (
	VersionKey      = "io.modelcontextprotocol/protocolVersion"
	SubscriptionKey = "io.modelcontextprotocol/subscriptionId"
	// OwnPrefix begins the keys that are to a message what Zanjir-* headers are to a request.
	OwnPrefix = "zanjir/"
)

// Methods that transports treat specially.
const (
	Initialize  = "initialize"
	Initialized = "notifications/initialized"
	Cancelled   = "notifications/cancelled"
	Listen      = "subscriptions/listen"
	CallTool    = "tools/call"
	Ping        = "ping"
)

// A Message is a request, a notification or a response.
type Message struct {
	Object
	// ID is nil in a notification, and Method is "" in a response.
	ID     json.RawMessage
	Method string
}

// Parse reads a message. With an error, it returns what it could make out.
func Parse(text []byte) (_ Message, err error) {
	o := ParseObject(text)
	if o == nil || !json.Valid(text) {
		o = slices.DeleteFunc(o, func(m Member) bool { return !json.Valid(m.Value) })
		err = errors.New("it is no JSON-RPC message")
	}
	return Message{Object: o, ID: o.Get("id"), Method: o.Text("method")}, err
}

// Request reports whether m awaits a response.
func (m Message) Request() bool { return m.ID != nil && m.Method != "" }

// Response reports whether m answers a request.
func (m Message) Response() bool { return m.Get("result") != nil || m.Get("error") != nil }

// Key is the same for all spellings of an id that some server takes for one.
func Key(id json.RawMessage) string {
	var v any
	_ = json.Unmarshal(id, &v)
	return fmt.Sprintf("%T %[1]v", v)
}

func envelope(id json.RawMessage) Object {
	return Object{{"jsonrpc", Marshal("2.0")}}.With(id, "id")
}

// Result returns a response that holds a result.
func Result(id json.RawMessage, result any) []byte {
	return envelope(id).With(Marshal(result), "result").JSON()
}

// Error returns a response that holds an error. id and data may be nil.
func Error(id json.RawMessage, code int, text string, data any) []byte {
	if len(id) == 0 {
		id = Marshal(nil)
	}
	return envelope(id).With(Marshal(struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
		Data    any    `json:"data,omitempty"`
	}{code, text, data}), "error").JSON()
}

// Notification returns one without params.
func Notification(method string) Object { return envelope(nil).With(Marshal(method), "method") }

// Cancellation returns the notification that a request's answer is no longer wanted.
func Cancellation(id json.RawMessage) []byte {
	return Notification(Cancelled).With(id, "params", "requestId").JSON()
}
