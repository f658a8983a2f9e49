package authority

import (
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/task"
)

// Describe returns the Request for an HTTP call, as a catalog classified it.
func Describe(c *config.Config, method string, call catalog.Call) *Request {
	r := &Request{
		Action:  task.Action{Scope: call.Scope, Target: call.Target, Method: method, Path: call.Path, Fields: call.Fields, Catalog: c.Version},
		Refusal: call.Refusal, Unread: call.Unread, UnreadWhy: call.UnreadWhy,
	}
	if call.Service != nil {
		r.Hop = call.Service.Hop
	}
	return r
}
