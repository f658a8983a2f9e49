package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesInACredential(t *testing.T) {
	const oauth, aws = "oauth2: {token_url: 'https://a.test/t', client_id: a", "aws: {service: s3, access_key_id: AKID, "
	for text, want := range map[string]string{
		oauth + "}": "needs a client_secret, a refresh_token or both",
		oauth + ", client_secret: hunter2, refresh_token: 'env:R'}":                    "not written in the configuration",
		oauth + ", client_secret: 'env:C', refresh_token: hunter2}":                    "not written in the configuration",
		oauth + ", refresh_token: 'env:R', scopes: [a]}":                               "leave them out",
		oauth + ", client_secret: 'env:C', client_auth: post}":                         "basic or body",
		"oauth2: {token_url: 'https://a:hunter2@a.test', client_id: a}":                "without a user or password",
		"github_app: {app_id: 1, installation_id: 2, private_key: 'env:K'}":            "give api_url",
		"github_app: {app_id: Iv1, installation_id: 2, api_url: 'https://a.test'}":     "digits alone",
		aws + "secret_access_key: 'env:K'}":                                            "region is missing",
		aws + "region: EU, secret_access_key: 'env:K'}":                                "lower case",
		aws + "region: eu-west-1, secret_access_key: 'env:K', session_token: hunter2}": "not written in the configuration",
	} {
		home := t.TempDir()
		_, err := Try(home, filepath.Join(home, "zanjir.yaml"), []byte("services: {a: {url: 'https://a.test', credential: {"+text+"}}}"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
