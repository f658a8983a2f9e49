// Package export writes the feed's events in the Open Cybersecurity Schema
// Framework, as API Activity with the security_control and trace profiles.
package export

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/zanjir/zanjir"
)

const (
	version         = "1.5.0"
	category, class = 6, 6003
)

// The values of activity_id.
const (
	create, read, update, remove, other = 1, 2, 3, 4, 99
)

var (
	activityNames = map[int]string{create: "Create", read: "Read", update: "Update", remove: "Delete"}
	// activities go by an action's method, and by the kind of any other entry.
	activities = map[string]int{
		"GET": read, "HEAD": read, "OPTIONS": read, "POST": create, "PUT": update, "PATCH": update, "DELETE": remove,
		"opened": create, "granted": create, "spawn_refused": create, "step": create, "asked": create, "key_issued": create,
		"suspended": update, "resumed": update, "answered": update, "principal_set": update, "secret_changed": update,
		"catalog_loaded": update, "rotated": update, "restored": update, "blocked": create, "unblocked": remove,
		"session": create, "closed": remove, "revoked": remove, "task_pruned": remove,
	}
	// httpMethods are those that the schema lists. It has no PATCH.
	httpMethods = map[string]bool{"CONNECT": true, "DELETE": true, "GET": true, "HEAD": true, "OPTIONS": true, "POST": true, "PUT": true, "TRACE": true}
)

// An Object is one of the schema's objects.
type Object map[string]any

// object leaves out the attributes that are empty, and is nil if all are.
func object(attributes Object) Object {
	for name, value := range attributes {
		if inner, ok := value.(Object); ok && inner == nil || value == "" {
			delete(attributes, name)
		}
	}
	if len(attributes) == 0 {
		return nil
	}
	return attributes
}

// body is those of an entry's fields that the schema has a place for.
type body struct {
	Target, Scope, Method, Path, Credential, Reason, Error, By string
	TraceID                                                    string `json:"trace_id"`
	Status, Received, MS                                       uint64
}

// From returns an event as API Activity. Its unmapped attribute holds the rest of the event.
func From(e zanjir.Event) (Object, error) {
	var b body
	if err := json.Unmarshal(e.Body, &b); err != nil {
		return nil, err
	}
	what := e.Kind
	operation := e.Kind
	if e.Kind == "action" {
		what = b.Method
		operation = cmp.Or(b.Scope, b.Method, e.Kind)
	}
	activity := cmp.Or(activities[what], other)
	out := Object{
		"category_uid": category, "category_name": "Application Activity", "class_uid": class, "class_name": "API Activity",
		"activity_id": activity, "activity_name": cmp.Or(activityNames[activity], what), "type_uid": class*100 + activity,
		"time": e.Time.UnixMilli(), "severity_id": 1,
		"metadata": object(Object{
			"version": version, "profiles": []string{"security_control", "trace"}, "product": Object{"name": "zanjir", "vendor_name": "zanjir"},
			"uid": e.ID, "event_code": e.Kind, "sequence": e.Seq, "correlation_uid": e.TaskID,
		}),
		"actor": object(Object{
			"user": object(Object{"name": user(e, b)}), "app_name": cmp.Or(e.Actor, "zanjir"), "app_uid": e.GrantID,
			"session": object(Object{"uid": e.TaskID, "credential_uid": b.Credential}),
		}),
		"api": object(Object{"operation": operation, "request": object(Object{"uid": e.ActionID})}),
		// The record holds no client address, so the source is the grant.
		"src_endpoint": object(Object{"name": cmp.Or(e.Actor, "zanjir"), "uid": e.GrantID}),
		"dst_endpoint": endpoint(b.Target),
		"trace":        object(Object{"uid": b.TraceID}),
		"unmapped":     object(Object{"principal": e.Principal, "parent_step": e.ParentStep, "approval_id": e.ApprovalID, "body": e.Body}),
	}
	if b.Target != "" && httpMethods[b.Method] {
		out["http_request"] = object(Object{"http_method": b.Method, "url": object(Object{"path": b.Path})})
	} else if b.Method == "PATCH" {
		out["http_request"] = object(Object{"url": object(Object{"path": b.Path})})
	}
	result(out, e, b)
	return object(out), nil
}

// user is the principal who did it. An ending names its own, unless a grant did it.
func user(e zanjir.Event, b body) string {
	if strings.HasPrefix(b.By, "grt_") {
		return e.Principal
	}
	return cmp.Or(b.By, e.Principal)
}

// result adds what was decided, or how it went.
func result(out Object, e zanjir.Event, b body) {
	const success, failure = 1, 2
	switch out["status_id"] = success; {
	case e.Decision == "deny":
		out["action_id"] = 2
		out["disposition_id"] = 2
		out["severity_id"] = 2 // Denied, Blocked, Low.
		out["status_id"] = failure
		out["status_code"] = b.Reason
	case e.Decision == "allow":
		out["action_id"] = 1
		out["disposition_id"] = 1 // Allowed.
	case e.Kind == "revoked":
		out["disposition_id"] = 24
		out["severity_id"] = 3
		out["status_detail"] = b.Reason // Access Revoked, Medium.
	case e.Kind == "outcome":
		out["duration"] = b.MS
		out["status_detail"] = b.Error
		if b.Status != 0 {
			out["http_response"] = Object{"code": b.Status, "length": b.Received, "latency": b.MS}
		}
		if b.Error != "" || b.Status >= 400 {
			out["status_id"] = failure
		}
	}
}

func endpoint(target string) Object {
	if service, ok := strings.CutPrefix(target, "mcp:"); ok || target == "" {
		return object(Object{"svc_name": service})
	}
	u := url.URL{Host: target}
	out := Object{"hostname": u.Hostname()}
	if _, err := netip.ParseAddr(u.Hostname()); err == nil {
		out = Object{"ip": u.Hostname()}
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err == nil {
		out["port"] = port
	}
	return out
}
