package mcp

import (
	"slices"
	"strings"
)

// A job is what the protocol calls a task: a call that the server runs in the background, and the client polls for.

// Methods on jobs.
const (
	JobResult = "tasks/result"
	CancelJob = "tasks/cancel"
)

const (
	protocolPrefix  = "io.modelcontextprotocol/"
	jobExtension    = protocolPrefix + "tasks"
	capabilitiesKey = protocolPrefix + "clientCapabilities"
)

// JobIn returns the id and the status of the job that a server's message is about, if it is about one.
func JobIn(m Message, result Object) (id, status string) {
	job := result
	if strings.HasPrefix(m.Method, "notifications/tasks") {
		job = m.Object.Object("params")
	} else if result.Get("task") != nil {
		job = result.Object("task")
	}
	id = job.Text("taskId")
	status = job.Text("status")
	if id == "" || status == "" {
		return "", ""
	}
	return id, status
}

// JobCancellation returns the request that ends a job, given the _meta of the call that began it.
func JobCancellation(id string, meta Object) []byte {
	request := envelope(Marshal("zanjir-cancel-"+id)).With(Marshal(CancelJob), "method").With(Marshal(id), "params", "taskId")
	meta = slices.DeleteFunc(meta, func(m Member) bool { return !strings.HasPrefix(m.Key, protocolPrefix) })
	if len(meta) > 0 {
		request = request.With(meta.JSON(), "params", "_meta")
	}
	return request.JSON()
}

// WithoutJobs takes jobs out of the capabilities in a server's result, and reports whether they were in.
func WithoutJobs(result Object) (_ Object, offered bool) {
	for _, path := range [][]string{{"capabilities", "tasks"}, {"capabilities", "extensions", jobExtension}} {
		if result.Get(path...) != nil {
			result = result.With(nil, path...)
			offered = true
		}
	}
	return result, offered
}

// DeclineJobs returns a client's message without its offer to take a job for an answer.
func DeclineJobs(text []byte) []byte {
	o := ParseObject(text)
	path := []string{"params", "_meta", capabilitiesKey, "extensions", jobExtension}
	if o.Get(path...) == nil {
		return text
	}
	return o.With(nil, path...).JSON()
}
