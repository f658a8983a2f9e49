package preset

import "slices"

// Neither API's batches have a route: a batch holds calls that the gateway would not see.

// The model APIs whose answers the gateway reads, for tool calls and usage.
const (
	Messages  = "messages"
	Responses = "responses"
	Chat      = "chat"
)

var model = map[string]string{"model": "body.model"}

// modelCall returns the route on which a model answers. limit is the body's bound on that answer.
func modelCall(scope, match, api, limit string) []Route {
	fields := map[string]string{"model": "body.model", limit: "body." + limit}
	return []Route{{Match: match, Scope: scope, Fields: fields, ModelAPI: api}}
}

var anthropic = Preset{
	Name: "anthropic", Summary: "Anthropic's Messages API, by model",
	URL: "https://api.anthropic.com", Placeholders: []string{"ANTHROPIC_API_KEY"},
	Secret: "anthropic-key", Asks: "an Anthropic API key", Header: "X-Api-Key",
	Reads:  []string{"messages", "count_tokens", "login"},
	Coding: []string{"messages", "count_tokens", "models.read", "client", "login", "web_search"},
	Routes: func() []Route {
		return slices.Concat(
			modelCall("messages", "POST /v1/messages", Messages, "max_tokens"),
			modelRequests("count_tokens", model, "POST /v1/messages/count_tokens"),
			scoped("models.read", nil, "GET /v1/models", "GET /v1/models/{model}"),
			scoped("files.read", nil, "GET /v1/files", "GET /v1/files/{file}", "GET /v1/files/{file}/content"),
			scoped("files.write", nil, "POST /v1/files", "DELETE /v1/files/{file}"),
			// Claude Code asks these for its own sake. Refused, it runs without its organisation's rules.
			scoped("client", nil, "GET /api/hello", "HEAD /api/hello", "GET /api/web/domain_info",
				"GET /api/claude_code/settings", "GET /api/claude_code/policy_limits",
				"GET /api/claude_code/organizations/metrics_enabled", "GET /api/claude_code_penguin_mode",
				"GET /api/claude_cli/bootstrap", "GET /api/claude_cli_profile",
				"GET /api/oauth/profile", "GET /api/oauth/usage", "GET /api/oauth/claude_cli/roles"),
			bare(scoped("client", nil, "GET https://platform.claude.com/v1/oauth/hello")),
			ownLogin(scoped("login", nil, "POST https://platform.claude.com/v1/oauth/token")),
		)
	},
}

// responses returns the routes of OpenAI's Responses API, below a base.
func responses(base string) []Route {
	return slices.Concat(
		modelCall("responses", "POST "+base+"/responses", Responses, "max_output_tokens"),
		modelRequests("responses", model, "POST "+base+"/responses/compact", "POST "+base+"/responses/input_tokens"),
		// This is the WebSocket, which the gateway declines so that each model call is a request.
		[]Route{{Match: "GET " + base + "/responses", Scope: "responses", ModelAPI: Responses}},
		scoped("models.read", nil, "GET "+base+"/models", "GET "+base+"/models/{model}"),
	)
}

var openai = Preset{
	Name: "openai", Summary: "OpenAI's API, by model",
	URL: "https://api.openai.com/v1", Placeholders: []string{"OPENAI_API_KEY", "CODEX_API_KEY"},
	Secret: "openai-key", Asks: "an OpenAI API key",
	Reads:  []string{"responses", "chat", "embeddings", "moderations", "login"},
	Coding: []string{"responses", "chat", "models.read", "client", "login", "web_search"},
	Routes: func() []Route {
		return slices.Concat(
			responses(""),
			scoped("history.read", nil, "GET /responses/{response}", "GET /responses/{response}/input_items"),
			scoped("history.write", nil, "DELETE /responses/{response}", "POST /responses/{response}/cancel"),
			modelCall("chat", "POST /chat/completions", Chat, "max_completion_tokens"),
			scoped("embeddings", model, "POST /embeddings"),
			modelRequests("moderations", model, "POST /moderations"),
			scoped("images", model, "POST /images/generations", "POST /images/variations"),
			[]Route{{Match: "POST /images/edits", Scope: "images", Fields: model, ModelRequest: true, Uploads: true}},
			scoped("audio", model, "POST /audio/speech", "POST /audio/transcriptions", "POST /audio/translations"),
			scoped("files.read", nil, "GET /files", "GET /files/{file}", "GET /files/{file}/content"),
			scoped("files.write", nil, "POST /files", "DELETE /files/{file}"),
			// Under a ChatGPT login Codex calls these hosts instead. The bundle holds its organisation's rules.
			ownLogin(
				responses(chatgpt+"/codex"),
				scoped("client", nil, alternatives("GET "+chatgpt+
					"/wham/(config/bundle|accounts/check|usage|profiles/me|settings/user)")...),
				scoped("login", nil, "POST https://auth.openai.com/oauth/token"),
			),
		)
	},
}

const chatgpt = "https://chatgpt.com/backend-api"

var gemini = Preset{
	Name: "gemini", Summary: "Google's Gemini API, by model",
	URL: "https://generativelanguage.googleapis.com", Placeholders: []string{"GEMINI_API_KEY"},
	Secret: "gemini-key", Asks: "a Gemini API key", Header: "X-Goog-Api-Key",
	Reads:  []string{"generate", "count_tokens", "embeddings"},
	Coding: []string{"generate", "count_tokens", "embeddings", "models.read", "web_search"},
	Routes: func() (routes []Route) {
		for _, version := range []string{"/v1", "/v1beta"} {
			model := "POST " + version + "/models/{model}:"
			limit := map[string]string{"max_output_tokens": "body.generationConfig.maxOutputTokens"}
			routes = slices.Concat(routes,
				modelRequests("generate", limit, model+"generateContent", model+"streamGenerateContent"),
				modelRequests("count_tokens", nil, model+"countTokens"),
				modelRequests("embeddings", nil, model+"embedContent", model+"batchEmbedContents"),
				scoped("models.read", nil, "GET "+version+"/models", "GET "+version+"/models/{model}"),
				scoped("files.read", nil, "GET "+version+"/files", "GET "+version+"/files/{file}"),
				scoped("files.write", nil, "POST /upload"+version+"/files", "DELETE "+version+"/files/{file}"),
			)
		}
		return routes
	},
}

// modelRequests returns routes that take a model's request, but whose answers the gateway does not read.
func modelRequests(scope string, fields map[string]string, matches ...string) []Route {
	routes := scoped(scope, fields, matches...)
	for i := range routes {
		routes[i].ModelRequest = true
	}
	return routes
}
