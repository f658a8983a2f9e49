package launch

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"database/sql"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // NSS keeps its stores in SQLite.
)

// Chromium on Linux takes roots from no variable and no PEM file, but only from the
// user's NSS store. That is a table of PKCS #11 objects, with a column for each attribute.
const (
	nssCertificate = 1
	nssTrust       = 0xce534353
	// nssTrustedCA is the trust that lets a certificate vouch for servers.
	nssTrustedCA = 0xce534352

	nssColumns = `id PRIMARY KEY, a0, a1, a2, a3, a11, a80, a81, a82, a101, a102, a170,
		ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, ace5363b5`
)

// nssKeys is a key store whose password nobody knows. NSS would give one that has none
// the empty password, and from then on believe only the trust that is signed with that.
const nssKeys = "CREATE TABLE nssPrivate (" + nssColumns + `);
	CREATE TABLE metaData (id PRIMARY KEY, item1, item2);
	INSERT INTO metaData VALUES ('password', x'00', x'00');`

// writeNSS makes a store that trusts these certificates.
func writeNSS(dir string, certificates []byte) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	objects := "CREATE TABLE nssPublic (" + nssColumns + ");"
	id := 0
	add := func(columns string, values ...any) {
		id++
		objects += fmt.Sprintf("INSERT INTO nssPublic (id, a1, a2, a170, %s) VALUES (%d, x'01', x'00', x'00'%s);",
			columns, id, fmt.Sprintf(strings.Repeat(", x'%x'", len(values)), values...))
	}
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	for block, rest := pem.Decode(certificates); block != nil; block, rest = pem.Decode(rest) {
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		serial, err := asn1.Marshal(c.SerialNumber)
		if err != nil {
			return err
		}
		add("a0, a3, a11, a80, a81, a82, a101, a102",
			number(nssCertificate), c.Subject.CommonName, c.Raw, number(0), c.RawIssuer, serial, c.RawSubject, c.SubjectKeyId)
		add("a0, a81, a82, ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4, ace5363b5",
			number(nssTrust), c.RawIssuer, serial, number(nssTrustedCA), number(nssTrustedCA), number(nssTrustedCA),
			number(nssTrustedCA), []byte{0}, sha1.Sum(c.Raw), md5.Sum(c.Raw))
	}
	return errors.Join(
		writeSQLite(filepath.Join(dir, "cert9.db"), objects),
		writeSQLite(filepath.Join(dir, "key4.db"), nssKeys),
	)
}

func writeSQLite(path, statements string) error {
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path}).String())
	if err != nil {
		return err
	}
	_, err = db.ExecContext(context.Background(), "PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;"+statements)
	return errors.Join(err, db.Close())
}
