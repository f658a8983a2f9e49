package server

import (
	"context"
	"fmt"
	"math"
	"net/http"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/config"
	"github.com/zanjir/zanjir/internal/notary/witness"
)

func witnessOptions(o Options, inForce func() *config.Config, transport func() http.RoundTripper) witness.Options {
	list := func() []witness.Witness {
		var all []witness.Witness
		for _, w := range inForce().Witnesses {
			all = append(all, witness.Witness(w))
		}
		return all
	}
	return witness.Options{Witnesses: list, Transport: transport, Log: o.Log}
}

// describeWitnesses adds the witnesses to a status, with a warning for each that does not cosign.
func (s *Server) describeWitnesses(ctx context.Context, status *zanjir.Status) error {
	all, err := s.notary.Witnesses().Status(ctx)
	for _, w := range all {
		shown := zanjir.Witness{Name: w.Name, Size: w.Cosigned.Tree.N, Behind: w.Behind, CosignedAt: w.Cosigned.Time}
		if w.Problem != nil {
			shown.Problem = w.Problem.Error()
			status.Warnings = append(status.Warnings, fmt.Sprintf("the witness %s does not cosign: %v", w.Name, w.Problem))
		}
		status.Witnesses = append(status.Witnesses, shown)
	}
	return err
}

// failingWitnesses is a metric.
func (s *Server) failingWitnesses() float64 {
	all, err := s.notary.Witnesses().Status(context.Background())
	if err != nil {
		return math.NaN()
	}
	var failing float64
	for _, w := range all {
		if w.Problem != nil {
			failing++
		}
	}
	return failing
}
