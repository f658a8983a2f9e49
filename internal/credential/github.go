package credential

import (
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// GitHubApp describes the tokens of one installation of a GitHub App, from the API at a URL.
func GitHubApp(api string, app, installation int64, privateKey Source) (*Spec, error) {
	return checked(&Spec{
		kind: githubApp, place: "Authorization", secret: privateKey,
		endpoint: api, app: app, installation: installation,
	})
}

// mintInstallation trades a JWT that the app signs for a token of its installation.
func (s *Spec) mintInstallation(ctx context.Context, client *http.Client, key string) (minted, error) {
	assertion, err := appJWT(s.app, key)
	if err != nil {
		return minted{}, unavailable("the credential %s is not an RSA key in PEM form: "+
			"store the whole .pem file that GitHub gave", s.Name())
	}
	address := fmt.Sprintf("%s/app/installations/%d/access_tokens", s.endpoint, s.installation)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, nil)
	if err != nil {
		return minted{}, err
	}
	req.Header.Set("Authorization", "Bearer "+assertion)
	req.Header.Set("Accept", "application/vnd.github+json")
	resp, err := client.Do(req)
	if err != nil {
		return minted{}, s.unanswered(err, values{})
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return minted{}, unavailable("%s refused the credential %s with HTTP %d: "+
			"check app_id, installation_id, the key and this host's clock", s.endpoint, s.Name(), resp.StatusCode)
	}
	var answer struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, 8<<20)).Decode(&answer); err != nil || answer.Token == "" {
		return minted{}, s.unanswered(errors.New("its answer has none"), values{})
	}
	return minted{access: answer.Token, expiry: answer.ExpiresAt}, nil
}

func appJWT(app int64, pemKey string) (string, error) {
	block, _ := pem.Decode([]byte(pemKey))
	if block == nil {
		return "", errors.New("no PEM block")
	}
	// GitHub gives PKCS #1, and some secret stores convert that to PKCS #8.
	key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
	if err != nil {
		other, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		key, _ = other.(*rsa.PrivateKey)
	}
	if key == nil {
		return "", err
	}
	options := (&jose.SignerOptions{}).WithType("JWT")
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, options)
	if err != nil {
		return "", err
	}
	// It is dated back, since GitHub refuses one from its own future.
	issued := time.Now().Add(-30 * time.Second)
	return jwt.Signed(signer).Claims(jwt.Claims{
		Issuer:   strconv.FormatInt(app, 10),
		IssuedAt: jwt.NewNumericDate(issued),
		Expiry:   jwt.NewNumericDate(issued.Add(2 * time.Minute)),
	}).Serialize()
}
