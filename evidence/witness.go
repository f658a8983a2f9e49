package evidence

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/zanjir/zanjir/internal/task/attest"
)

// Witnesses are the public keys of outside witnesses. The zero value is none.
type Witnesses struct{ list []attest.WitnessKey }

// ParseWitnesses reads one or more keys, each written NAME+HASH+KEY as the witness's operator publishes it.
func ParseWitnesses(text string) (Witnesses, error) {
	texts := slices.Compact(slices.Sorted(strings.FieldsSeq(attest.Tidy(text))))
	if len(texts) == 0 {
		return Witnesses{}, errors.New("there is no key of a witness")
	}
	var w Witnesses
	for _, text := range texts {
		key, err := attest.ParseWitnessKey(text)
		if err != nil {
			return Witnesses{}, fmt.Errorf("%.60q: %w", text, err)
		}
		w.list = append(w.list, key)
	}
	return w, nil
}

// A Cosignature is a witness's word that the task's whole history was in the log by a time.
type Cosignature struct {
	Witness string    `json:"witness"`
	Time    time.Time `json:"time"`
}

// check requires a cosignature of each witness on a log that includes the task's head.
func (w Witnesses) check(s *signed) ([]Cosignature, error) {
	var all []Cosignature
	for _, key := range w.list {
		cosigned, err := cosignedBy(key, s)
		if err != nil {
			return nil, err
		}
		all = append(all, Cosignature{key.Name(), cosigned.Time})
	}
	return all, nil
}

func cosignedBy(key attest.WitnessKey, s *signed) (attest.Cosigned, error) {
	for _, witnessed := range s.witnessed {
		cosigned, err := key.Open(witnessed.Checkpoint)
		if _, other := errors.AsType[*note.UnverifiedNoteError](err); other {
			continue
		} else if err != nil {
			return cosigned, badNote("the checkpoint of the witness "+key.Name(), err)
		}
		if cosigned.Origin != s.key.Name() || !includes(cosigned.Tree, witnessed.Inclusion, s.Task, s.Head) {
			return cosigned, reject(notWitnessed, 0,
				"the witness %s cosigned a log, but the bundle does not prove that this history is in it", key.Name())
		}
		return cosigned, nil
	}
	return attest.Cosigned{}, reject(notWitnessed, 0, "the bundle has no cosignature of the witness %s: "+
		"it was away or not asked, or it refused this history. Ask for the bundle again", key.Name())
}
