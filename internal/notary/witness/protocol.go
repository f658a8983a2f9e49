package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/zanjir/zanjir/internal/task/attest"
)

// maxAnswer is far more than a few lines of signature.
const maxAnswer = 16 << 10

// A sizeConflict says that the witness knows the log at another size than it was told.
type sizeConflict struct{ known int64 }

func (e *sizeConflict) Error() string { return fmt.Sprintf("it knows the log at %d leaves", e.known) }

// addCheckpoint makes the one request of c2sp.org/tlog-witness. The proof leads from the old size to the checkpoint.
func (c *Client) addCheckpoint(
	ctx context.Context, w Witness, old int64, proof tlog.TreeProof, checkpoint []byte,
) (attest.Cosigned, error) {
	body := fmt.Appendf(nil, "old %d\n", old)
	for _, hash := range proof {
		body = fmt.Appendf(body, "%s\n", hash)
	}
	body = fmt.Appendf(body, "\n%s", checkpoint)
	status, answer, err := c.post(ctx, strings.TrimSuffix(w.URL, "/")+"/add-checkpoint", body)
	if err != nil {
		return attest.Cosigned{}, err
	}
	switch status {
	case http.StatusOK:
		return openAnswer(w, string(checkpoint), answer)
	case http.StatusConflict:
		if known, err := strconv.ParseInt(strings.TrimSpace(answer), 10, 64); err == nil && known >= 0 {
			return attest.Cosigned{}, &sizeConflict{known}
		}
		return attest.Cosigned{}, errForked
	case http.StatusUnprocessableEntity:
		return attest.Cosigned{}, errForked
	case http.StatusForbidden, http.StatusNotFound:
		return attest.Cosigned{}, fmt.Errorf("it does not know this log or its key (%d): "+
			"check its url, and give its operator the first line of `zanjir pubkey`", status)
	default:
		return attest.Cosigned{}, fmt.Errorf("it answered %d %.100q", status, answer)
	}
}

var errForked = errors.New("it has cosigned another history of this log: " +
	"a backup was restored, or a copy of the ledger runs elsewhere")

// openAnswer adds the witness's lines of signature to the checkpoint that it was sent.
func openAnswer(w Witness, checkpoint, answer string) (attest.Cosigned, error) {
	cosigned, err := w.Key.Open(checkpoint + answer)
	if err != nil {
		return cosigned, fmt.Errorf("its answer is no cosignature by the configured key: %w", err)
	}
	return cosigned, nil
}

func (c *Client) post(ctx context.Context, address string, body []byte) (status int, answer string, _ error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	client := http.Client{
		Transport:     c.Transport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(r)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// The URL is left out, since any caller may read the server's status.
		return 0, "", failed.Err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	return resp.StatusCode, string(text), err
}
