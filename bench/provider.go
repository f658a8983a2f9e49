package main

import (
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

// provider stands for a model's API and the others that an agent calls. The
// header Bench-Answer says which answer is wanted.
func provider() http.Handler {
	whole := func(body []byte, media, coding string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", media)
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
			if coding != "" {
				w.Header().Set("Content-Encoding", coding)
			}
			_, _ = w.Write(body)
		}
	}
	streamed := func(stream [][]byte, pause time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			// Caddy and Traefik can break a stream that begins before they have closed the request's body.
			time.Sleep(10 * time.Millisecond)
			w.Header().Set("Content-Type", "text/event-stream")
			for _, event := range stream {
				_, _ = w.Write(event)
				_ = http.NewResponseController(w).Flush()
				time.Sleep(pause)
			}
		}
	}
	const asJSON = "application/json"
	const message = `{"content":[{"type":"text","text":"Done."}],"stop_reason":"end_turn","usage":{"input_tokens":70000,"output_tokens":2}}`
	page := listing(93_000)
	answers := map[string]http.HandlerFunc{
		"message":  whole([]byte(message), asJSON, ""),
		"plain":    whole(page, asJSON, ""),
		"gzipped":  whole(gzipped(page), asJSON, "gzip"),
		"download": whole(archive(16<<20), "application/octet-stream", ""),
		"record":   whole(listing(1000), asJSON, ""),
		"turn":     streamed(events(100), 0),
		"events":   streamed(events(2000), 0),
		"paced":    streamed(events(2000), 200*time.Microsecond),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		answers[r.Header.Get("Bench-Answer")](w, r)
	})
}

// serveProvider returns the address at which a provider listens until the suite ends.
func (r *rig) serveProvider() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := &http.Server{Handler: provider(), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	r.processes = append(r.processes, &process{stop: func() { _ = server.Close() }})
	return listener.Addr().String()
}
