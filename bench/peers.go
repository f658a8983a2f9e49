package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// credential is what every contender adds to a request.
const credential = "bench-4f9a1c77e02b5d3388aa"

// A contender is a running proxy, and how to call through it.
type contender struct {
	*process
	callers []caller
}

// get returns a caller whose requests are under a base path, with more header lines.
func get(address, host, base, headers string) caller {
	method := "GET "
	content := ""
	if *body > 0 {
		method = "POST "
		content = strings.Repeat("x", *body)
		headers = fmt.Sprintf("%sContent-Length: %d\r\n", headers, *body)
	}
	return caller{address: address, before: method + base + "/calendars/team/events/",
		after: " HTTP/1.1\r\nHost: " + host + "\r\nAccept: application/json\r\n" + headers + "\r\n" + content}
}

// tunnelled returns a caller that reaches a host through a proxy, and trusts that proxy's CA.
func tunnelled(proxy, host, headers string, ca []byte) caller {
	c := get(proxy, host, "", "")
	name, _, _ := strings.Cut(host, ":")
	c.connect = "CONNECT " + host + " HTTP/1.1\r\nHost: " + host + "\r\n" + headers + "\r\n"
	c.tls = &tls.Config{ServerName: name, RootCAs: x509.NewCertPool()}
	c.tls.RootCAs.AppendCertsFromPEM(ca)
	return c
}

// The peers add the credential and write a JSON access log, which they never flush to disk.

func (r *rig) nginxProxy(u upstream) contender {
	address := freeAddress()
	return contender{r.nginx("proxy", "auto", address, `
  log_format json escape=json '{"time":"$time_iso8601","client":"$remote_addr","method":"$request_method","uri":"$request_uri","status":$status,"bytes":$body_bytes_sent,"seconds":$request_time}';
  access_log nginx-access.log json;
  upstream api { server `+u.plain+`; keepalive 256; keepalive_requests 100000000; }
  server {
    listen `+address+`;
    location / { proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Authorization "Bearer `+credential+`"; }
  }`), []caller{get(address, address, "", "")}}
}

func (r *rig) caddy(u upstream) contender {
	address := freeAddress()
	config := r.write("Caddyfile", `{
	admin off
	auto_https off
	persist_config off
}
http://%s {
	bind 127.0.0.1
	log {
		output file caddy-access.log {
			roll_disabled
		}
		format json
	}
	reverse_proxy %s {
		header_up Authorization "Bearer %s"
		transport http {
			keepalive_idle_conns_per_host 256
		}
	}
}
`, address, u.plain, credential)
	return contender{r.start(address, nil, "caddy", "run", "--config", config), []caller{get(address, address, "", "")}}
}

func (r *rig) traefik(u upstream) contender {
	address := freeAddress()
	routes := r.write("traefik-routes.yaml", `http:
  routers: {api: {rule: "PathPrefix(%s)", service: api, middlewares: [credential]}}
  middlewares: {credential: {headers: {customRequestHeaders: {Authorization: "Bearer %s"}}}}
  services: {api: {loadBalancer: {servers: [{url: "http://%s"}]}}}
`, "`/`", credential, u.plain)
	config := r.write("traefik.yaml", `global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints: {web: {address: %q}}
providers: {file: {filename: %q}}
serversTransport: {maxIdleConnsPerHost: 256}
accessLog: {filePath: traefik-access.log, format: json}
`, address, routes)
	return contender{r.start(address, nil, "traefik", "--configFile", config), []caller{get(address, address, "", "")}}
}

func (r *rig) mitmproxy(u upstream) contender {
	address := freeAddress()
	_, port, _ := strings.Cut(address, ":")
	_, upstreamPort, _ := strings.Cut(u.secure, ":")
	// mitmdump prints a line for each request, which is its access log.
	p := r.start(address, nil, "mitmdump", "--listen-host", "127.0.0.1", "--listen-port", port, "--set",
		"confdir=mitmproxy",
		"--set", "ssl_verify_upstream_trusted_ca="+u.certificate, "--modify-headers", "/~q/Authorization/Bearer "+credential)
	ca := must(os.ReadFile(filepath.Join(r.dir, "mitmproxy", "mitmproxy-ca-cert.pem")))
	return contender{p, []caller{tunnelled(address, "localhost:"+upstreamPort, "", ca)}}
}
