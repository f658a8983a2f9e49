package vault_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/internal/credential/vault"
	"github.com/zanjir/zanjir/internal/ledger"
	"github.com/zanjir/zanjir/internal/ledger/ledgertest"
	"github.com/zanjir/zanjir/internal/ledger/sqlite"
	"github.com/zanjir/zanjir/internal/refusal"
)

const planted = "planted-secret-value"

var otherKey = strings.Repeat("ab", 32) + "\n"

type fixture struct {
	*testing.T
	ledger  *ledger.Ledger
	faults  ledgertest.Faults
	keyFile string
	vault   *vault.Vault
}

// start returns a vault that holds the secret "a".
func start(t *testing.T) *fixture {
	f := &fixture{T: t, keyFile: filepath.Join(t.TempDir(), "master.key")}
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "zanjir.db"))
	f.must(err)
	f.ledger = ledger.New(f.faults.Wrap(store), ledger.Options{})
	t.Cleanup(func() { f.must(f.ledger.Close()) })
	f.vault = f.open(f.keyFile)
	f.must(f.put(f.vault, "a", []byte(planted)))
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) fails(err error, want string) {
	f.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		f.Errorf("got %v, want %q", err, want)
	}
}

func (f *fixture) open(keyFile string) *vault.Vault {
	f.Helper()
	v, err := vault.Open(f.Context(), f.ledger, keyFile)
	f.must(err)
	return v
}

func (f *fixture) put(v *vault.Vault, name string, value []byte) error {
	defer v.Forget(name)
	return f.ledger.Transact(f.Context(), func(tx *ledger.Tx, _ *ledger.Writer) error {
		v.Put(tx, vault.SecretName(name), value)
		return nil
	})
}

func (f *fixture) holds(v *vault.Vault, name, want string) {
	f.Helper()
	v.Forget(name)
	if got, err := v.Secret(f.Context(), name); got != want || err != nil {
		f.Errorf("%s is %q, %v; want %q", name, got, err, want)
	}
}

func (f *fixture) records() map[string][]byte {
	records, err := f.ledger.Records(f.Context(), "vault")
	f.must(err)
	return records
}

func (f *fixture) keys() []string {
	text, err := os.ReadFile(f.keyFile)
	f.must(err)
	return strings.Fields(string(text))
}

func (f *fixture) file(text string) string {
	path := filepath.Join(f.TempDir(), "other.key")
	f.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestASecretIsStoredEncryptedAndCanBeRemoved(t *testing.T) {
	f := start(t)
	f.holds(f.open(f.keyFile), "a", planted)
	before := f.records()["vault/secret/a"]
	f.must(f.put(f.vault, "a", []byte(planted)))
	if bytes.Contains(before, []byte(planted)) || bytes.Equal(before, f.records()["vault/secret/a"]) {
		t.Error("the stored form shows the value, or that it is unchanged")
	}
	if info, _ := os.Stat(f.keyFile); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the key file has the mode %v", info.Mode())
	}
	f.holds(f.vault, "a", planted)
	f.must(f.put(f.vault, "a", nil))
	if _, err := f.vault.Secret(t.Context(), "a"); refusal.CodeOf(err) != refusal.NotFound {
		t.Errorf("after its removal: %v", err)
	}
}

func TestARowThatWasMovedOrEditedDoesNotDecrypt(t *testing.T) {
	f := start(t)
	row := f.records()["vault/secret/a"]
	for name, stored := range map[string][]byte{"b": row, "a": append(bytes.Clone(row[:len(row)-1]), row[len(row)-1]^1), "c": {}, "d": row[:5]} {
		f.must(f.ledger.Transact(t.Context(), func(tx *ledger.Tx, _ *ledger.Writer) error { tx.Put("vault/secret/"+name, stored); return nil }))
		_, err := f.vault.Secret(t.Context(), name)
		f.fails(err, "cannot be decrypted")
	}
}

func TestTheKeyFileIsReadAsPeopleSaveIt(t *testing.T) {
	f := start(t)
	key := f.keys()[0]
	for _, text := range []string{key, "\ufeff" + key + "\r\n", "  " + strings.ToUpper(key) + "\n\n", otherKey + key} {
		f.holds(f.open(f.file(text)), "a", planted)
	}
	for text, want := range map[string]string{"": "64 hex digits", key[2:]: "64 hex digits", "hunter2": "64 hex digits", otherKey: "does not match the database"} {
		_, err := vault.Open(t.Context(), f.ledger, f.file(text))
		f.fails(err, want)
	}
	f.must(os.Remove(f.keyFile))
	_, err := vault.Open(t.Context(), f.ledger, f.keyFile)
	f.fails(err, "put the file back")
	if _, err := os.Stat(f.keyFile); err == nil {
		t.Error("a new key was made for a database that has secrets")
	}
}

func TestEnsureMakesAValueOnce(t *testing.T) {
	f := start(t)
	_, err := f.vault.Ensure(t.Context(), "ca", func() ([]byte, error) { return nil, errors.New("no entropy") })
	f.fails(err, "no entropy")
	for _, offer := range []string{"first", "second"} {
		got, err := f.open(f.keyFile).Ensure(t.Context(), "ca", func() ([]byte, error) { return []byte(offer), nil })
		if string(got) != "first" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestRotationRetiresTheOldKeyAndKeepsItForBackups(t *testing.T) {
	f := start(t)
	old, backup := f.keys()[0], f.records()
	follower, stranded := f.open(f.keyFile), f.open(f.file(old))
	f.must(f.vault.Rotate(t.Context(), "test"))
	f.holds(f.vault, "a", planted)
	f.holds(follower, "a", planted)
	f.holds(f.open(f.file(f.keys()[0])), "a", planted)
	_, err := vault.Open(t.Context(), f.ledger, f.file(old))
	f.fails(err, "does not match")
	// It would otherwise store a value that nobody else can read.
	f.fails(f.put(stranded, "b", []byte("x")), "does not match")
	if values, err := vault.Decrypt(backup, f.keyFile); err != nil || string(values["secret/a"]) != planted {
		t.Errorf("the older backup holds %q, %v", values, err)
	}
}

func TestRotationTakesUpAKeyThatWasPutInByHand(t *testing.T) {
	f := start(t)
	f.must(os.WriteFile(f.keyFile, []byte(otherKey+f.keys()[0]), 0o600))
	f.must(f.vault.Rotate(t.Context(), "test"))
	f.holds(f.open(f.file(otherKey)), "a", planted)
}

// Lost is also what a crash leaves between the key file's write and the commit.
func TestARotationThatFailsLosesNothing(t *testing.T) {
	for fault, keys := range map[ledgertest.Fault]int{ledgertest.Lost: 2, ledgertest.Stored: 3} {
		f := start(t)
		f.faults.Set(fault)
		f.fails(f.vault.Rotate(t.Context(), "test"), "ledger cannot be")
		f.faults.Set(ledgertest.None)
		f.must(f.put(f.vault, "b", []byte("later")))
		f.holds(f.open(f.keyFile), "a", planted)
		f.must(f.vault.Rotate(t.Context(), "test"))
		f.holds(f.open(f.file(f.keys()[0])), "b", "later")
		if len(f.keys()) != keys {
			t.Errorf("fault %d: the file has %d keys, want %d", fault, len(f.keys()), keys)
		}
	}
}
