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

// AddService implements api.Node.
func (s *Server) AddService(c identity.Caller, name string, f zanjir.ServiceFile) (*zanjir.AddedService, error) {
	if err := s.checkOnlyNode(context.Background()); err != nil {
		return nil, err
	}
	path, err := s.writeService(c, name, f)
	if err == nil {
		err = s.Reload()
	}
	if err != nil {
		return nil, err
	}
	now := s.config.Load()
	service, ok := now.Service(name)
	if !ok {
		return nil, refusal.New(refusal.Conflict, "%s was changed meanwhile: add the service again", path)
	}
	return &zanjir.AddedService{Service: query.Service(now, service), File: path}, nil
}

// checkOnlyNode refuses a change to this node's files while others serve, on which it would not be in force.
func (s *Server) checkOnlyNode(ctx context.Context) error {
	var status zanjir.Status
	if err := s.describeNodes(ctx, &status); err != nil {
		return err
	}
	for _, node := range status.Nodes {
		if node.Name != s.name() && node.State != "silent" && node.State != "draining" {
			return refusal.New(refusal.Conflict, "the node %s serves too, and would not have this: add it in "+
				"a home of your own, copy its file under services/ to each node, and reload them (nothing was written)", node.Name)
		}
	}
	return nil
}

// tryService returns the service that a file would define, and the file's path, if the caller may add it.
func (s *Server) tryService(c identity.Caller, name, text string) (*catalog.Service, string, error) {
	if !catalog.ValidServiceName(name) {
		return nil, "", refusal.New(refusal.InvalidRequest, "a service's name has up to 64 letters, digits, _ and -, and is not web")
	}
	dir := string(s.options.Home)
	path, err := filepath.Abs(filepath.Join(dir, "services", name+".yaml"))
	if err != nil {
		return nil, "", err
	}
	service, err := config.TryService(dir, path, name, []byte(text))
	if err != nil {
		return nil, "", refusal.New(refusal.InvalidRequest, "%v (nothing was written)", err)
	}
	if service.UsesHost() && c.Name() != s.owner {
		return nil, "", refusal.New(refusal.Forbidden, "only the owner, %s, may add a service that uses the files, variables or programs of the server's host: use a stored secret, or edit the file there", s.owner)
	}
	if err := s.gateway.Credentials.CheckStored(context.Background(), service.Credential); err != nil {
		return nil, "", refusal.New(refusal.InvalidRequest, "%v (nothing was written)", err)
	}
	return service, path, nil
}

// writeService writes a service's file only if the configuration loads with it.
func (s *Server) writeService(c identity.Caller, name string, f zanjir.ServiceFile) (string, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	_, path, err := s.tryService(c, name, f.Config)
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(path); err == nil && !f.Replace {
		return "", refusal.New(refusal.Conflict, "%s exists: give another name, or --replace to overwrite it", path)
	}
	// A crash after this leaves a file that the next start loads.
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), home.WriteFile(path, []byte(f.Config))); err != nil {
		return "", refusal.New(refusal.Conflict, "the server cannot write %s (%v): add the service where its configuration is kept", path, err)
	}
	s.options.Log.Info("service written", "file", path, "by", c.Name())
	return path, nil
}

func (s *Server) listTools(ctx context.Context, c identity.Caller, name, config string) (*zanjir.Tools, error) {
	service, _, err := s.tryService(c, name, config)
	if err != nil {
		return nil, err
	} else if service.MCP == nil {
		return nil, refusal.New(refusal.InvalidRequest, "only an MCP server has tools: say where it is under mcp")
	}
	s.options.Log.Info("listing a server's tools", "service", name, "target", service.Target, "by", c.Name())
	tools, err := s.gateway.Tools(ctx, service)
	return &zanjir.Tools{Tools: tools}, err
}
