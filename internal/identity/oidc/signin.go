package oidc

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"golang.org/x/oauth2"
)

// A SignIn is one pass of a browser through the authorization code flow, with
// PKCE. All that must be kept meanwhile is Secret, which the browser alone holds.
type SignIn struct {
	Provider            *Provider
	RedirectURL, Secret string
}

// State is what the issuer must send back with its code.
func (s SignIn) State() string { return s.derived("state") }

func (s SignIn) derived(purpose string) string {
	return oauth2.S256ChallengeFromVerifier(purpose + " " + s.Provider.Name + " " + s.Secret)
}

func (v *Verifier) config(ctx context.Context, s SignIn) (*oauth2.Config, error) {
	p := s.Provider
	got, err := v.published(ctx, p, func(*published) bool { return true })
	if err != nil {
		return nil, err
	} else if !Secure(got.Authorize) || !Secure(got.Token) {
		v.Log.Error("an issuer's discovery document has no https endpoints for signing in", "issuer", p.Issuer)
		return nil, unavailable(p)
	}
	scopes := append([]string{"openid"}, slices.DeleteFunc(slices.Clone(p.Console.Scopes), func(scope string) bool { return scope == "openid" })...)
	return &oauth2.Config{ClientID: p.Console.ID, RedirectURL: s.RedirectURL, Scopes: scopes, Endpoint: oauth2.Endpoint{AuthURL: got.Authorize, TokenURL: got.Token}}, nil
}

// Begin returns where to send the browser.
func (v *Verifier) Begin(ctx context.Context, s SignIn) (string, error) {
	config, err := v.config(ctx, s)
	if err != nil {
		return "", err
	}
	return config.AuthCodeURL(s.State(), oauth2.S256ChallengeOption(s.derived("verifier")), oauth2.SetAuthURLParam("nonce", s.derived("nonce"))), nil
}

// Finish redeems the code that the browser came back with.
func (v *Verifier) Finish(ctx context.Context, s SignIn, code string) (Login, error) {
	p := *s.Provider
	config, err := v.config(ctx, s)
	if err != nil {
		return Login{}, err
	}
	if p.Console.Secret == nil {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	} else if config.ClientSecret, err = v.Secret(ctx, p.Console.Secret); err != nil {
		return Login{}, err
	}
	redeeming, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, v.client()), 2*fetchTimeout)
	defer cancel()
	answer, err := config.Exchange(redeeming, code, oauth2.VerifierOption(s.derived("verifier")))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refused.ErrorCode == "invalid_grant" {
		return Login{}, refuse("this sign-in has been used, or took too long: start again")
	} else if err != nil {
		v.Log.Error("an issuer did not redeem a sign-in's code", "issuer", p.Issuer, "cause", err)
		return Login{}, unavailable(&p)
	}
	token, _ := answer.Extra("id_token").(string)
	p.Audiences = []string{p.Console.ID}
	_, claims, err := v.verify(ctx, Providers{&p}, token)
	if err != nil {
		return Login{}, err
	}
	if claims.text("nonce") != s.derived("nonce") || claims["azp"] != nil && claims.text("azp") != p.Console.ID {
		return Login{}, refuse("the issuer's ID token is not for this sign-in: start again")
	}
	if claims["email"] == nil {
		err = v.addUserInfo(redeeming, &p, answer.AccessToken, claims)
	}
	// A rule may need no more than the ID token has.
	if _, unmapped := (Providers{&p}).Map(p.login(claims)); err != nil && unmapped != nil {
		return Login{}, err
	}
	return p.login(claims), nil
}

// addUserInfo completes an ID token's claims, since some issuers put only sub there.
func (v *Verifier) addUserInfo(ctx context.Context, p *Provider, accessToken string, claims claimSet) error {
	got, err := v.published(ctx, p, func(*published) bool { return true })
	if err != nil || got.UserInfo == "" {
		return err
	}
	document, err := v.get(ctx, got.UserInfo, http.Header{"Authorization": {"Bearer " + accessToken}})
	var more claimSet
	if err == nil {
		more, err = readClaims(document)
	}
	if err != nil {
		v.Log.Error("an issuer gave no claims at UserInfo", "issuer", p.Issuer, "cause", err)
		return unavailable(p)
	}
	if more.text("sub") != claims.text("sub") {
		return refuse("the issuer's UserInfo is of another user than its ID token: start again")
	}
	claims.complete(more)
	return nil
}
