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
	Reads:     []string{"messages", "count_tokens"},
	Coding:    []string{"messages", "count_tokens", "models.read", "client"},
	CodingWeb: []string{"web.read:host=platform.claude.com,path=/v1/oauth/hello"},
	OwnLogin:  &OwnLogin{CodingWeb: []string{"web.write:host=platform.claude.com,path=/v1/oauth/token"}},
	Routes: func() []Route {
		return slices.Concat(
			modelCall("messages", "POST /v1/messages", Messages, "max_tokens"),
			scoped("count_tokens", model, "POST /v1/messages/count_tokens"),
			scoped("models.read", nil, "GET /v1/models", "GET /v1/models/{model}"),
			scoped("files.read", nil, "GET /v1/files", "GET /v1/files/{file}", "GET /v1/files/{file}/content"),
			scoped("files.write", nil, "POST /v1/files", "DELETE /v1/files/{file}"),
			// Claude Code asks these for its own sake. Refused, it runs without its organisation's rules.
			scoped("client", nil, "GET /api/hello", "HEAD /api/hello", "GET /api/web/domain_info",
				"GET /api/claude_code/settings", "GET /api/claude_code/policy_limits",
				"GET /api/claude_code/organizations/metrics_enabled", "GET /api/claude_code_penguin_mode",
				"GET /api/claude_cli/bootstrap", "GET /api/claude_cli_profile",
				"GET /api/oauth/profile", "GET /api/oauth/usage", "GET /api/oauth/claude_cli/roles"),
		)
	},
}

// responses returns the routes of OpenAI's Responses API, below a base.
func responses(base string) []Route {
	return slices.Concat(
		modelCall("responses", "POST "+base+"/responses", Responses, "max_output_tokens"),
		scoped("responses", model, "POST "+base+"/responses/compact", "POST "+base+"/responses/input_tokens"),
		// This is the WebSocket, which the gateway declines so that each model call is a request.
		[]Route{{Match: "GET " + base + "/responses", Scope: "responses", ModelAPI: Responses}},
		scoped("models.read", nil, "GET "+base+"/models", "GET "+base+"/models/{model}"),
	)
}

var openai = Preset{
	Name: "openai", Summary: "OpenAI's API, by model",
	URL: "https://api.openai.com/v1", Placeholders: []string{"OPENAI_API_KEY", "CODEX_API_KEY"},
	Secret: "openai-key", Asks: "an OpenAI API key",
	Reads:    []string{"responses", "chat", "embeddings", "moderations"},
	Coding:   []string{"responses", "chat", "models.read"},
	OwnLogin: &OwnLogin{Companion: "chatgpt"},
	Routes: func() []Route {
		return slices.Concat(
			responses(""),
			scoped("history.read", nil, "GET /responses/{response}", "GET /responses/{response}/input_items"),
			scoped("history.write", nil, "DELETE /responses/{response}", "POST /responses/{response}/cancel"),
			modelCall("chat", "POST /chat/completions", Chat, "max_completion_tokens"),
			scoped("embeddings", model, "POST /embeddings"),
			scoped("moderations", model, "POST /moderations"),
			scoped("images", model, "POST /images/generations", "POST /images/edits", "POST /images/variations"),
			scoped("audio", model, "POST /audio/speech", "POST /audio/transcriptions", "POST /audio/translations"),
			scoped("files.read", nil, "GET /files", "GET /files/{file}", "GET /files/{file}/content"),
			scoped("files.write", nil, "POST /files", "DELETE /files/{file}"),
		)
	},
}

// chatgpt has no Secret: only an agent's own login is good there.
var chatgpt = Preset{
	Name: "chatgpt", Summary: "Codex's model calls under a ChatGPT login",
	URL:      "https://chatgpt.com/backend-api",
	Reads:    []string{"responses"},
	Coding:   []string{"responses", "models.read", "client"},
	OwnLogin: &OwnLogin{CodingWeb: []string{"web.write:host=auth.openai.com,path=/oauth/token"}},
	Routes: func() []Route {
		return slices.Concat(
			responses("/codex"),
			// The bundle holds the organisation's rules.
			scoped("client", nil, "GET /wham/config/bundle", "GET /wham/accounts/check", "GET /wham/usage",
				"GET /wham/profiles/me", "GET /wham/settings/user"),
		)
	},
}
