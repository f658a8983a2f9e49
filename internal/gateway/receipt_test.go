package gateway_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/e2e/must"
	"github.com/zanjir/zanjir/internal/e2e/testenv"
)

// receipt checks the last request as its receiver would.
func (f *fixture) receipt() *evidence.Receipt {
	f.t.Helper()
	keys := must.Get(evidence.ParseKeys(must.Get(f.Owner.SigningKeys(f.t.Context())).Keys[0].Note))
	r, err := evidence.VerifyRequest(f.last(), keys)
	if err != nil {
		f.t.Fatal(err)
	}
	return r
}

func TestEveryDoorSignsAReceipt(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		for _, path := range []string{"/x", "/caf%C3%a9/a%20b?q=1", "/x?"} {
			a, r := f.action(f.passes(f.send("PUT", path, "body", "Zanjir-Signature-Input", "forged")).Response), f.receipt()
			bare, _, _ := strings.Cut(path, "?")
			equal(t, "receipt", fmt.Sprintln(r.Action, r.Method, r.Authority, r.Path, r.Created.Unix()), fmt.Sprintln(a.ID, "PUT", f.mockHost(), "/v1"+bare, a.Time.Unix()))
		}
	})
}

func TestReceiptOfAPathThatGoWouldEscape(t *testing.T) {
	eachDoor(t, setup{}, func(t *testing.T, f *fixture) {
		w, line := f.raw()
		f.passes(w.say("%s\n", line("GET", "/a|{b}")).answer())
		equal(t, "path", f.receipt().Path, "/v1/a|{b}")
	}, proxy1, proxyHTTP, baseURL)
}

func TestReceiptLeavesOtherSignaturesWhole(t *testing.T) {
	t.Parallel()
	f := start(t, setup{})
	for name, c := range map[string]struct {
		input, signature string
		joined           bool
	}{
		"RFC 9421":                  {`sig1=("@method");created=1`, "sig1=:AAAA:", true},
		"Web Bot Auth":              {`sig1=("@authority");tag="web-bot-auth"`, "sig1=:AAAA:", false},
		"an older draft":            {"", `keyId="k",algorithm="hs2019",signature="AAAA"`, false},
		"the same label":            {`zanjir=("@method")`, "zanjir=:AAAA:", false},
		"one that covers the input": {`sig1=("signature-input")`, "sig1=:AAAA:", false},
		"a malformed one":           {`sig1=("`, "sig1=:AAAA:", false},
	} {
		r := f.request("GET", "/x", nil)
		if r.Header.Set("Signature", c.signature); c.input != "" {
			r.Header.Set("Signature-Input", c.input)
		}
		f.passes(f.read(f.begin(r)))
		f.receipt()
		got := f.last().Header
		equal(t, name, got.Get("Signature-Input")+got.Get("Signature"), c.input+c.signature)
		equal(t, name+" was joined", len(got["Signature"]) == 2, c.joined)
	}
}

// The agent signs its own request with the library, which then checks both
// signatures on what the upstream received.
const npmScript = `
const { httpbis, createSigner, createVerifier } = require(process.argv[1]);
const crypto = require("node:crypto");
const { request, directory } = JSON.parse(require("node:fs").readFileSync(0));
const own = crypto.createPrivateKey({ format: "der", type: "pkcs8", key: Buffer.from("302e020100300506032b657004220420" + "07".repeat(32), "hex") });
const check = (id, key, request) => httpbis.verifyMessage({ tolerance: 600, keyLookup: async ({ keyid }) =>
  keyid === id ? { id, algs: ["ed25519"], verify: createVerifier(key, "ed25519") } : null }, request);
(async () => {
  if (!directory) {
    const config = { key: createSigner(own, "ed25519", "agent"), fields: ["@method", "@authority", "@path", "x-note"] };
    return console.log(JSON.stringify((await httpbis.signMessage(config, request)).headers));
  }
  const [jwk] = directory.keys, gateway = crypto.createPublicKey({ format: "jwk", key: jwk });
  console.log(await check(jwk.kid, gateway, request), await check("agent", crypto.createPublicKey(own), request),
    await check(jwk.kid, gateway, { ...request, url: request.url.replace("/x", "/y") }),
    await check(jwk.kid, gateway, { ...request, url: request.url.replace("q=1", "q=2") }));
})();
`

func TestNPMAcceptsTheReceiptAndTheClientsOwnSignature(t *testing.T) {
	t.Parallel()
	node, library := testenv.Program(t, "node"), testenv.NPM(t, "http-message-signatures")
	f := start(t, setup{door: proxyHTTP, upstream: "http", network: allowLoopback})
	f.as("web.read:host=" + f.mockHost())
	url := f.mock.URL + "/x?q=1"
	run := func(headers http.Header, directory any) []byte {
		cmd := exec.CommandContext(t.Context(), node, "-e", npmScript, library)
		cmd.Stdin = bytes.NewReader(must.Get(json.Marshal(map[string]any{"directory": directory, "request": map[string]any{"method": "GET", "url": url, "headers": headers}})))
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return out
	}
	var signed struct {
		Signature string
		Input     string `json:"Signature-Input"`
	}
	equal(t, "signing", json.Unmarshal(run(http.Header{"X-Note": {"n"}}, nil), &signed), nil)
	f.passes(f.send("GET", url, "", "X-Note", "n", "Signature", signed.Signature, "Signature-Input", signed.Input))
	equal(t, "the receipt, the agent's, and the receipt on another path and query", string(run(f.last().Header, must.Get(f.Owner.SigningKeys(t.Context())))), "true true false false\n")
}

const webBotAuthScript = `
const { signatureHeaders, verify } = require(process.argv[1] + "/dist/index.js");
const { signerFromJWK, verifierFromJWK } = require(process.argv[1] + "/dist/crypto.js");
const { url, key, headers } = JSON.parse(require("node:fs").readFileSync(0));
(async () => {
  const request = new Request(url, { headers });
  if (request.headers.has("Signature")) {
    await verify(request, await verifierFromJWK({ ...key, d: undefined }));
    return console.log("verified");
  }
  const times = { created: new Date(), expires: new Date(Date.now() + 600000) };
  console.log(JSON.stringify(await signatureHeaders(request, await signerFromJWK(key), times)));
})();
`

func TestWebBotAuthStillVerifies(t *testing.T) {
	t.Parallel()
	node, library := testenv.Program(t, "node"), testenv.NPM(t, "web-bot-auth")
	f := start(t, setup{door: proxyHTTP, upstream: "http", network: allowLoopback})
	f.as("web.read:host=" + f.mockHost())
	url := f.mock.URL + "/x"
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	encode := base64.RawURLEncoding.EncodeToString
	key := map[string]string{"kty": "OKP", "crv": "Ed25519", "d": encode(private[:32]), "x": encode(private[32:])}
	run := func(h http.Header) []byte {
		headers := map[string]string{}
		for name, values := range h {
			headers[name] = strings.Join(values, ", ")
		}
		cmd := exec.CommandContext(t.Context(), node, "-e", webBotAuthScript, library)
		cmd.Stdin = bytes.NewReader(must.Get(json.Marshal(map[string]any{"url": url, "key": key, "headers": headers})))
		out, err := cmd.Output()
		if failed, ok := errors.AsType[*exec.ExitError](err); ok {
			t.Fatalf("%v: %s", err, failed.Stderr)
		}
		return out
	}
	var signed map[string]string
	must.Do(t, json.Unmarshal(run(nil), &signed))
	f.passes(f.send("GET", url, "", "Signature", signed["Signature"], "Signature-Input", signed["Signature-Input"]))
	equal(t, "the agent's signature", string(run(f.last().Header)), "verified\n")
	f.receipt()
}
