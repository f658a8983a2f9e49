package task

import "fmt"

// PrincipalSet adds a principal, or replaces all that is known of it but its keys.
type PrincipalSet struct {
	Name      string   `json:"name,omitempty"`
	Role      string   `json:"role,omitempty"`
	Ceiling   []string `json:"ceiling,omitempty"`
	Pseudonym string   `json:"pseudonym,omitempty"`
	Disabled  bool     `json:"disabled,omitempty"`
	By        string   `json:"by,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	// Provider names the issuer under oidc that alone vouches for it. It then has
	// no key, and Role and Ceiling are only those of its latest login.
	Provider string `json:"provider,omitempty"`
	// Account is the provider's id of the user who first signed in with the address in Name.
	Account string `json:"account,omitempty"`
}

func (p *PrincipalSet) fields(c *codec) {
	c.text(1, &p.Name)
	c.text(2, &p.Role)
	c.texts(3, &p.Ceiling)
	c.text(4, &p.Pseudonym)
	c.flag(5, &p.Disabled)
	c.text(6, &p.By)
	c.text(7, &p.Reason)
	c.text(8, &p.Provider)
	c.text(9, &p.Account)
}

// KeyIssued gives a principal a key. Its older keys work until OthersUntil at the latest.
type KeyIssued struct {
	Principal   string `json:"principal,omitempty"`
	Key         Hash   `json:"key_sha256,omitzero"`
	OthersUntil Time   `json:"others_until,omitempty"`
	By          string `json:"by,omitempty"`
}

func (k *KeyIssued) fields(c *codec) {
	c.text(1, &k.Principal)
	c.hash(2, &k.Key)
	c.time(3, &k.OthersUntil)
	c.text(4, &k.By)
}

// SecretChanged names a secret that was set or removed. Its value is kept elsewhere.
type SecretChanged struct {
	Name    string `json:"name,omitempty"`
	Removed bool   `json:"removed,omitempty"`
	By      string `json:"by,omitempty"`
}

func (s *SecretChanged) fields(c *codec) {
	c.text(1, &s.Name)
	c.flag(2, &s.Removed)
	c.text(3, &s.By)
}

// CatalogLoaded says that a version of the catalog came into force.
type CatalogLoaded struct {
	Version string `json:"version,omitempty"`
	// Services are NAME=URL.
	Services []string `json:"services,omitempty"`
}

func (l *CatalogLoaded) fields(c *codec) {
	c.text(1, &l.Version)
	c.texts(2, &l.Services)
}

// System is the fold of the system's sequence.
type System struct {
	// Began is the time of the first entry.
	Began Time
	// Owner is the first principal.
	Owner      string
	Principals map[string]*Principal
	Keys       map[Hash]Key
	// Secrets holds when each was last set.
	Secrets map[string]Time
	Catalog string
	Blocks  Blocks
}

// A Principal is an account on whose authority work is done.
type Principal struct {
	PrincipalSet
	Created, Changed Time
}

// A Key proves a principal until a time.
type Key struct {
	Principal string
	Until     Time
}

func (s *System) derive() {
	if s.Principals == nil {
		s.Principals = map[string]*Principal{}
	}
	if s.Keys == nil {
		s.Keys = map[Hash]Key{}
	}
	if s.Blocks == nil {
		s.Blocks = Blocks{}
	}
	if s.Secrets == nil {
		s.Secrets = map[string]Time{}
	}
}

// Named returns the principal with the given name or pseudonym, or nil.
func (s *System) Named(name string) *Principal {
	if p := s.Principals[name]; p != nil {
		return p
	}
	for _, p := range s.Principals {
		if p.Pseudonym == name {
			return p
		}
	}
	return nil
}

func (s *System) reduce(e *Entry) error {
	if s.Began == 0 {
		s.Began = e.Time
	}
	s.Blocks.sweep(e)
	switch b := e.Body.(type) {
	case *PrincipalSet:
		p := &Principal{*b, e.Time, e.Time}
		if old := s.Principals[b.Name]; old != nil {
			p.Created = old.Created
		}
		s.Principals[b.Name] = p
		if s.Owner == "" {
			s.Owner = b.Name
		}
	case *KeyIssued:
		if s.Principals[b.Principal] == nil {
			return fmt.Errorf("there is no principal %s", b.Principal)
		}
		for hash, key := range s.Keys {
			if key.Principal == b.Principal {
				s.Keys[hash] = Key{b.Principal, min(key.Until, b.OthersUntil)}
			}
		}
		s.Keys[b.Key] = Key{b.Principal, Forever}
	case *SecretChanged:
		s.Secrets[b.Name] = e.Time
		if b.Removed {
			delete(s.Secrets, b.Name)
		}
	case *CatalogLoaded:
		s.Catalog = b.Version
	case *Blocked:
		s.Blocks.Add(&Block{*b, e.Time})
	case *Unblocked:
		s.Blocks.lift(b.ID)
	}
	return nil
}
