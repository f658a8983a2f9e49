package identity

import "github.com/zanjir/zanjir/internal/task"

// IsAdmin reports whether p is an admin in good standing. An issuer's
// principals do not count: they may have no way to sign in.
func IsAdmin(p *task.Principal) bool { return Role(p.Role) == Admin && !p.Disabled && p.Provider == "" }

// HasAdmin reports whether IsAdmin holds for any principal. While it holds for none, the
// owner acts as one even if it is revoked, or nobody could ever be enabled again.
func HasAdmin(s *task.System) bool {
	for _, p := range s.Principals {
		if IsAdmin(p) {
			return true
		}
	}
	return false
}
