package attest

import (
	"crypto/rand"
	"crypto/sha256"
	"hash"
	"io"

	"github.com/zanjir/zanjir/internal/task"
)

// Content binds the query and the body of a request, as they were sent, without disclosing them.
//
// They may hold a credential, so the salt goes only to the receiver and is never stored.
// Nobody else, not even with a copy of the ledger, can test a guess against their digests.
type Content struct {
	Salt task.Salt
	// Body is the digest of a body that was whole before the request was sent.
	// Streamed says that it was not, so that only the action's outcome has its digest.
	Body     task.Hash
	Streamed bool
}

// NewContent returns the Content of a request with no body, under a new salt.
func NewContent() Content {
	var c Content
	rand.Read(c.Salt[:])
	return c
}

// QueryDigest returns the digest of a query, given without its question mark.
func (c Content) QueryDigest(query string) task.Hash {
	if query == "" {
		return task.Hash{}
	}
	d := c.digester("query\n")
	_, _ = io.WriteString(d, query)
	return d.Sum()
}

// BodyDigester returns a Digester to write a body to.
func (c Content) BodyDigester() *Digester { return c.digester("body\n") }

func (c Content) digester(label string) *Digester {
	h := sha256.New()
	h.Write(c.Salt[:])
	h.Write([]byte(label))
	return &Digester{hash: h}
}

// A Digester makes the salted digest of what is written to it.
type Digester struct {
	hash hash.Hash
	// Size counts the bytes so far.
	Size int64
}

func (d *Digester) Write(p []byte) (int, error) {
	d.Size += int64(len(p))
	return d.hash.Write(p)
}

// Sum returns the digest. That of no bytes is the zero Hash, which takes no room in an entry.
func (d *Digester) Sum() task.Hash {
	if d.Size == 0 {
		return task.Hash{}
	}
	return task.Hash(d.hash.Sum(nil))
}
