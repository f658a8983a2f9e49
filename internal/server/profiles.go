package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/home"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/refusal"
)

// SaveProfiles implements api.Node.
func (s *Server) SaveProfiles(ctx context.Context, c identity.Caller, learned *zanjir.Suggestion, replace bool) error {
	others, err := s.otherNodes(ctx)
	if err != nil {
		return err
	}
	if len(others) > 0 {
		return refusal.New(refusal.Conflict, "the node %s serves too, and would not have these profiles: "+
			"put them in a file under services/ on each node, and reload them (nothing was written)", others[0].Name)
	}
	// No service's name has a dot, so this is no service's file.
	name := "profile." + unfitForFile.ReplaceAllString(learned.Profiles[0].Name, "_") + ".yaml"
	path, err := filepath.Abs(filepath.Join(string(s.options.Home), "services", name))
	if err != nil {
		return err
	}
	if err := s.writeProfiles(path, learned, replace); err != nil {
		return err
	}
	learned.File = path
	s.options.Log.Info("profiles written", "file", path, "by", c.Name())
	return s.Reload()
}

var unfitForFile = regexp.MustCompile(`[^\pL\pM\pN_.-]`)

// writeProfiles writes their file only if the configuration loads with it.
func (s *Server) writeProfiles(path string, learned *zanjir.Suggestion, replace bool) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if !replace {
		if err := checkUnclaimed(s.config.Load(), path, learned); err != nil {
			return err
		}
	}
	if _, err := config.Try(string(s.options.Home), path, []byte(learned.YAML)); err != nil {
		return refusal.New(refusal.Conflict, "%v (nothing was written)", err)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), home.WriteFile(path, []byte(learned.YAML))); err != nil {
		return refusal.New(refusal.Conflict,
			"the server cannot write %s (%v): put the profiles where its configuration is kept", path, err)
	}
	return nil
}

func checkUnclaimed(c *config.Config, path string, learned *zanjir.Suggestion) error {
	const advice = "give another --name, or --replace (nothing was written)"
	for _, p := range learned.Profiles {
		if _, err := c.Profile(p.Name); err == nil || p.Name == config.CodingProfile {
			return refusal.New(refusal.Conflict, "the profile %s exists: %s", p.Name, advice)
		}
	}
	if _, err := os.Lstat(path); err == nil {
		return refusal.New(refusal.Conflict, "%s exists: %s", path, advice)
	}
	return nil
}
