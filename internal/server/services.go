package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/catalog"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal"
)

var errServiceName = refusal.New(refusal.InvalidRequest,
	"a service's name has up to 64 letters, digits, _ and -, and is not web")

// AddService implements api.Node.
func (s *Server) AddService(
	ctx context.Context, c identity.Caller, name string, f zanjir.ServiceFile,
) (*zanjir.AddedService, error) {
	s.adding.Lock()
	defer s.adding.Unlock()
	_, path, err := s.tryService(ctx, c, name, f.Config)
	if err != nil {
		return nil, err
	}
	stored := path == config.StoredPath(name)
	_, inForce := s.config.Load().Service(name)
	_, missing := os.Lstat(path)
	switch {
	case !f.Replace && (missing == nil || stored && inForce):
		err = refusal.New(refusal.Conflict, "%s exists: give another name, or --replace to overwrite it", path)
	case stored:
		err = s.changeStored(ctx, func(stored *config.Stored) { stored.Services[name] = f.Config })
	default:
		err = s.writeService(path, f.Config)
	}
	if err != nil {
		return nil, err
	}
	s.options.Log.Info("service written", "file", path, "by", c.Name())
	now := s.config.Load()
	service, ok := now.Service(name)
	if !ok {
		return nil, refusal.New(refusal.Conflict, "%s was changed meanwhile: add the service again", path)
	}
	return &zanjir.AddedService{Service: query.Service(now, service), File: path}, nil
}

// RemoveService implements api.Node.
func (s *Server) RemoveService(ctx context.Context, c identity.Caller, name string) (*zanjir.Service, error) {
	stored, err := readStored(ctx, s.vault)
	if err != nil {
		return nil, s.ledger.Unavailable(err)
	}
	if stored.Services[name] == "" {
		return nil, refusal.New(refusal.NotFound,
			"the database has no service %.64q: for one that is in a file, remove it there and run `zanjir reload`", name)
	}
	removed := zanjir.Service{Name: name}
	now := s.config.Load()
	if service, ok := now.Service(name); ok {
		removed = query.Service(now, service)
	}
	err = s.changeStored(ctx, func(stored *config.Stored) {
		delete(stored.Services, name)
		delete(stored.Logins, name)
	})
	if err != nil {
		return nil, err
	}
	s.options.Log.Info("service removed", "service", name, "by", c.Name())
	return &removed, nil
}

// placeOf returns where a service is to be kept. While other nodes serve, that is the database.
func (s *Server) placeOf(ctx context.Context, name string, stored config.Stored) (string, error) {
	others, err := s.otherNodes(ctx)
	if err != nil || len(others) > 0 || stored.Services[name] != "" {
		return config.StoredPath(name), err
	}
	return filepath.Abs(filepath.Join(string(s.options.Home), "services", name+".yaml"))
}

// tryService returns the service that a file would define, and the file's path, if the caller may add it.
func (s *Server) tryService(
	ctx context.Context, c identity.Caller, name, text string,
) (*catalog.Service, string, error) {
	if !catalog.ValidServiceName(name) {
		return nil, "", errServiceName
	}
	stored, err := readStored(ctx, s.vault)
	if err != nil {
		return nil, "", s.ledger.Unavailable(err)
	}
	path, err := s.placeOf(ctx, name, stored)
	if err != nil {
		return nil, "", err
	}
	service, err := config.TryService(string(s.options.Home), stored, path, name, []byte(text))
	if err != nil {
		return nil, "", refusal.New(refusal.InvalidRequest, "%v (nothing was written)", err)
	}
	if service.UsesHost() && c.Name() != s.owner {
		return nil, "", refusal.New(refusal.Forbidden, "only the owner, %s, may add a service that uses the files, variables or programs of the server's host: use a stored secret, or edit the file there", s.owner)
	}
	if err := s.gateway.Credentials.CheckStored(ctx, service.Credential); err != nil {
		return nil, "", refusal.New(refusal.InvalidRequest, "%v (nothing was written)", err)
	}
	return service, path, nil
}

func (s *Server) writeService(path, text string) error {
	// A crash after this leaves a file that the next start loads.
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), home.WriteFile(path, []byte(text))); err != nil {
		return refusal.New(refusal.Conflict,
			"the server cannot write %s (%v): add the service where its configuration is kept", path, err)
	}
	return s.Reload()
}

func (s *Server) listTools(ctx context.Context, c identity.Caller, name, config string) (*zanjir.Tools, error) {
	service, _, err := s.tryService(ctx, c, name, config)
	if err != nil {
		return nil, err
	} else if service.MCP == nil {
		return nil, refusal.New(refusal.InvalidRequest, "only an MCP server has tools: say where it is under mcp")
	}
	s.options.Log.Info("listing a server's tools", "service", name, "target", service.Target, "by", c.Name())
	tools, err := s.gateway.Tools(ctx, service)
	return &zanjir.Tools{Tools: tools}, err
}
