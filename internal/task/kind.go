package task

// A Kind is the first byte of an entry's encoding.
type Kind uint8

// The kinds of a task's entries and, from 64, of the system's.
const (
	KindOpened        Kind = 1
	KindGranted       Kind = 2
	KindSpawnRefused  Kind = 3
	KindStepDeclared  Kind = 4
	KindAction        Kind = 5
	KindOutcome       Kind = 6
	KindClosed        Kind = 7
	KindRevoked       Kind = 8
	KindSuspended     Kind = 9
	KindResumed       Kind = 10
	KindUnlisted      Kind = 11
	KindAsked         Kind = 12
	KindAnswered      Kind = 13
	KindProved        Kind = 14
	KindClockRead     Kind = 15
	KindSession       Kind = 16
	KindPrincipalSet  Kind = 64
	KindKeyIssued     Kind = 65
	KindSecretChanged Kind = 66
	KindCatalogLoaded Kind = 67
	KindRestored      Kind = 74
	KindTaskPruned    Kind = 70
	KindRotated       Kind = 71
	KindBlocked       Kind = 72
	KindUnblocked     Kind = 73
)

var kinds = [256]struct {
	name string
	make func() Body
}{
	KindOpened:        {"opened", func() Body { return new(Opened) }},
	KindGranted:       {"granted", func() Body { return new(Granted) }},
	KindSpawnRefused:  {"spawn_refused", func() Body { return new(SpawnRefused) }},
	KindStepDeclared:  {"step", func() Body { return new(StepDeclared) }},
	KindAction:        {"action", func() Body { return new(Action) }},
	KindOutcome:       {"outcome", func() Body { return new(Outcome) }},
	KindClosed:        {"closed", func() Body { return new(Closed) }},
	KindRevoked:       {"revoked", func() Body { return new(Revoked) }},
	KindSuspended:     {"suspended", func() Body { return new(Suspended) }},
	KindResumed:       {"resumed", func() Body { return new(Resumed) }},
	KindUnlisted:      {"unlisted_refusals", func() Body { return new(Unlisted) }},
	KindAsked:         {"asked", func() Body { return new(Asked) }},
	KindAnswered:      {"answered", func() Body { return new(Answered) }},
	KindProved:        {"proved", func() Body { return new(Proved) }},
	KindClockRead:     {"clock_read", func() Body { return new(ClockRead) }},
	KindSession:       {"session", func() Body { return new(Session) }},
	KindPrincipalSet:  {"principal_set", func() Body { return new(PrincipalSet) }},
	KindKeyIssued:     {"key_issued", func() Body { return new(KeyIssued) }},
	KindSecretChanged: {"secret_changed", func() Body { return new(SecretChanged) }},
	KindCatalogLoaded: {"catalog_loaded", func() Body { return new(CatalogLoaded) }},
	KindRestored:      {"restored", func() Body { return new(Restored) }},
	KindTaskPruned:    {"task_pruned", func() Body { return new(TaskPruned) }},
	KindRotated:       {"rotated", func() Body { return new(Rotated) }},
	KindBlocked:       {"blocked", func() Body { return new(Blocked) }},
	KindUnblocked:     {"unblocked", func() Body { return new(Unblocked) }},
}

// String returns the kind's name in JSON, or "" for an unknown kind.
func (k Kind) String() string { return kinds[k].name }

// KindNamed returns the kind with the given name in JSON.
func KindNamed(name string) (Kind, bool) {
	for k := range kinds {
		if name != "" && kinds[k].name == name {
			return Kind(k), true
		}
	}
	return 0, false
}

func (k Kind) system() bool { return k >= KindPrincipalSet }

// Kind implements Body.
func (*Opened) Kind() Kind { return KindOpened }

// Kind implements Body.
func (*Granted) Kind() Kind { return KindGranted }

// Kind implements Body.
func (*SpawnRefused) Kind() Kind { return KindSpawnRefused }

// Kind implements Body.
func (*StepDeclared) Kind() Kind { return KindStepDeclared }

// Kind implements Body.
func (*Action) Kind() Kind { return KindAction }

// Kind implements Body.
func (*Outcome) Kind() Kind { return KindOutcome }

// Kind implements Body.
func (*Closed) Kind() Kind { return KindClosed }

// Kind implements Body.
func (*Revoked) Kind() Kind { return KindRevoked }

// Kind implements Body.
func (*Suspended) Kind() Kind { return KindSuspended }

// Kind implements Body.
func (*Resumed) Kind() Kind { return KindResumed }

// Kind implements Body.
func (*Unlisted) Kind() Kind { return KindUnlisted }

// Kind implements Body.
func (*Asked) Kind() Kind { return KindAsked }

// Kind implements Body.
func (*Answered) Kind() Kind { return KindAnswered }

// Kind implements Body.
func (*PrincipalSet) Kind() Kind { return KindPrincipalSet }

// Kind implements Body.
func (*KeyIssued) Kind() Kind { return KindKeyIssued }

// Kind implements Body.
func (*SecretChanged) Kind() Kind { return KindSecretChanged }

// Kind implements Body.
func (*CatalogLoaded) Kind() Kind { return KindCatalogLoaded }
