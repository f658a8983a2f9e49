package server

import (
	"crypto/sha256"
	"encoding/hex"
	"os"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/token"
)

// edited reports whether the configuration's files have changed since they were read.
func (s *Server) edited() bool { return config.Stamp(string(s.options.Home)) != s.config.Load().Stamp }

// Stale implements api.Node.
func (s *Server) Stale(caller zanjir.Variables) *zanjir.Stale {
	stale := &zanjir.Stale{Files: s.edited(), Variables: []string{}, OnDemand: s.options.OnDemand}
	for _, name := range s.Environment().Hidden {
		sum := sha256.Sum256([]byte(token.Trim(os.Getenv(name))))
		if theirs, set := caller.SHA256[name]; set && theirs != hex.EncodeToString(sum[:]) {
			stale.Variables = append(stale.Variables, name)
		}
	}
	return stale
}
