package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/zanjir/zanjir/evidence"
)

func (s *stage) prove(ctx context.Context) error {
	set, err := s.owner.SigningKeys(ctx)
	if err != nil {
		return err
	}
	keys, err := evidence.ParseKeys(set.Keys[0].Note)
	if err != nil {
		return err
	}
	receipt, err := evidence.VerifyRequest(s.upstream.lastRequest(calendarHost), keys)
	if err != nil {
		return err
	}
	fmt.Fprint(s.out, "\nThey have the gateway's public key in zanjir.pub, and that last request's signed headers in receipt.txt.\n")
	if err := errors.Join(s.save("zanjir.pub", []byte(set.Keys[0].Note)), s.save("receipt.txt", []byte(receipt.String()))); err != nil {
		return err
	}
	if err := s.run(ctx, "", "evidence", s.reportTask, "-o", "task.jsonl"); err != nil {
		return err
	}
	return s.run(ctx, "", "verify", "task.jsonl", "--pubkey", "zanjir.pub", "--receipt", "receipt.txt")
}

func (s *stage) tamper(ctx context.Context) error {
	bundle, err := os.ReadFile(filepath.Join(s.dir, "task.jsonl"))
	if err != nil {
		return err
	}
	fmt.Fprint(s.out, "\nIn edited.jsonl, the attempt to write to the calendar has become a read.\n")
	if err := s.save("edited.jsonl", bytes.Replace(bundle, []byte(`"scope":"calendar.write"`), []byte(`"scope":"calendar.read"`), 1)); err != nil {
		return err
	}
	err = s.run(ctx, "", "verify", "edited.jsonl", "--pubkey", "zanjir.pub")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return nil
	}
	return errors.Join(errors.New("the edited copy was not rejected"), err)
}

func (s *stage) save(name string, data []byte) error {
	return os.WriteFile(filepath.Join(s.dir, name), data, 0o600)
}
