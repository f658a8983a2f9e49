package server

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/zanjir/zanjir/internal/server/console"
)

// consoleAddress is where browsers reach the console.
func (s *Server) consoleAddress() string {
	return strings.TrimSuffix(cmp.Or(s.options.ConsoleURL, s.consoleURL), "/")
}

func (s *Server) wireConsole(ctx context.Context) error {
	address, err := url.Parse(s.consoleAddress())
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" ||
		*address != (url.URL{Scheme: address.Scheme, Host: address.Host}) {
		return errors.New("--console-url is a scheme and a host, with no path: write it like https://zanjir.example:7401")
	}
	pages, err := console.New(ctx, console.Options{
		Authority: s.authority, Query: s.query, Identity: s.identity, Notary: s.notary, URL: address, Now: s.options.Now, Log: s.options.Log,
	})
	if err != nil {
		return err
	}
	s.consoleMux.Handle("/", pages)
	s.api.ConsoleRoutes(pages.SignInLink)
	return nil
}
