package launch

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"regexp"
	"strconv"
	"strings"
)

// javaStore returns certificates as a Java key store (JKS), since Java reads no PEM file.
// It has the password of Java's own store, which guards nothing.
func javaStore(bundle []byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	var count uint32
	var entries []byte
	text := func(s string) { entries = append(binary.BigEndian.AppendUint16(entries, uint16(len(s))), s...) }
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		entries = binary.BigEndian.AppendUint32(entries, trustedCertificate)
		text("root" + strconv.Itoa(int(count)))
		entries = binary.BigEndian.AppendUint64(entries, 0) // when it was added
		text("X.509")
		entries = append(binary.BigEndian.AppendUint32(entries, uint32(len(block.Bytes))), block.Bytes...)
	}
	store, _ := binary.Append(nil, binary.BigEndian, []uint32{magic, version, count})
	store = append(store, entries...)
	// The format ends in a digest of the password in UTF-16, a fixed phrase, and the rest.
	digest := sha1.Sum(append([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store...))
	return append(store, digest[:]...)
}

// ourJavaOptions matches what an outer launch has added.
var ourJavaOptions = regexp.MustCompile(` ?"-Djavax\.net\.ssl\.trustStore=[^"]*` + javaFile + `"( -Djavax\.net\.ssl\.\S+)*`)

// trustInJava adds to the options that every Java virtual machine reads. The last of a name wins.
func (e *environ) trustInJava(store string) {
	options := ourJavaOptions.ReplaceAllString(e.get("JAVA_TOOL_OPTIONS"), "")
	options += ` "-Djavax.net.ssl.trustStore=` + store + `" -Djavax.net.ssl.trustStoreType=JKS` +
		" -Djavax.net.ssl.trustStorePassword=changeit"
	e.set(strings.TrimSpace(options), "JAVA_TOOL_OPTIONS")
}
