package place

import (
	"cmp"
	"encoding/json"
	"hash/maphash"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/zanjir/zanjir/internal/agent"
)

// maxURLs bounds those that are kept of one call.
const maxURLs = 16

// content is what a request can be compared with: hashes of the URLs in a call's
// arguments and of their hosts, and of the arguments themselves.
type content struct {
	urls, hosts []uint64
	arguments   uint64
}

var (
	seed = maphash.MakeSeed()
	// A URL ends where a shell, a script or JSON would end it.
	urlPattern = regexp.MustCompile("https?://[^\\s\"'`<>\\\\|;]+")
	unescaper  = strings.NewReplacer(`\/`, "/", `\u0026`, "&")
)

func contentOf(call agent.ToolCall) content {
	c := content{arguments: hashArguments(call.Arguments)}
	for _, text := range urlPattern.FindAllString(unescaper.Replace(string(call.Arguments)), maxURLs) {
		if u, err := url.Parse(text); err == nil {
			c.urls = append(c.urls, hashURL(u))
			c.hosts = append(c.hosts, hashHost(u))
		}
	}
	return c
}

// hashURL leaves out the scheme, since agents turn http into https.
func hashURL(u *url.URL) uint64 {
	return maphash.String(seed, plainHost(u)+cmp.Or(u.Path, "/")+"?"+u.Query().Encode())
}

// hashHost is the same for all the hosts among which an agent follows a redirect.
func hashHost(u *url.URL) uint64 {
	return maphash.String(seed, strings.TrimPrefix(plainHost(u), "www."))
}

func plainHost(u *url.URL) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(u.Host), ":443"), ":80")
}

// maxCompared bounds the arguments that are decoded to be compared.
const maxCompared = 64 << 10

// hashArguments is the same for any spelling of one JSON value.
func hashArguments(arguments []byte) uint64 {
	var value any = map[string]any{}
	if len(arguments) > maxCompared || len(arguments) > 0 && json.Unmarshal(arguments, &value) != nil {
		return maphash.Bytes(seed, arguments)
	}
	text, _ := json.Marshal(value)
	return maphash.Bytes(seed, text)
}

// agreeing returns the calls whose content agrees with a request: by the tool and its
// arguments, or by the whole URL or, if none does, by the host.
func agreeing(calls []*call, r *Request) []*call {
	keep := func(test func(*call) bool) []*call {
		return slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return !test(c) })
	}
	if len(calls) == 0 || r.URL == nil && r.Tool == "" {
		return nil
	}
	if r.Tool != "" {
		arguments := hashArguments([]byte(r.Arguments))
		return keep(func(c *call) bool { return strings.HasSuffix(c.Tool, r.Tool) && c.content.arguments == arguments })
	}
	whole := hashURL(r.URL)
	if found := keep(func(c *call) bool { return slices.Contains(c.content.urls, whole) }); len(found) > 0 {
		return found
	}
	host := hashHost(r.URL)
	return keep(func(c *call) bool { return slices.Contains(c.content.hosts, host) })
}
