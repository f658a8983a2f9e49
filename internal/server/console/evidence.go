package console

import (
	"net/http"

	"github.com/zanjir/zanjir"
)

func (c *Console) evidence(v *visit) error {
	id := v.r.PathValue("id")
	bundle, err := c.Query.Evidence(v.r.Context(), v.Caller, c.Notary, zanjir.EvidenceQuery{Task: id, Target: v.Param("target")})
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/jsonl")
	v.w.Header().Set("Content-Disposition", "attachment; filename="+id+".jsonl")
	if bundle.Write(v.r.Context(), v.w) != nil {
		// The browser then reports a failed download, and keeps no half of one.
		panic(http.ErrAbortHandler)
	}
	return nil
}
