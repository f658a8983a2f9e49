package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

// ConsoleRoutes adds the way into the console. address says where a link's code is used.
func (a *API) ConsoleRoutes(address func(code, search string) string) {
	Handle(a, Route{"POST /v1/console/links", "consoleLink", "Make a one-time sign-in link for the console", ByKey, http.StatusCreated},
		func(ctx context.Context, c identity.Caller, in *Body[*zanjir.ConsoleLinkRequest]) (*zanjir.ConsoleLink, error) {
			code, expires, err := a.Identity.NewLink(ctx, c)
			return &zanjir.ConsoleLink{URL: address(code, cmp.Or(in.Body, &zanjir.ConsoleLinkRequest{}).Search), ExpiresAt: expires}, err
		})
}
