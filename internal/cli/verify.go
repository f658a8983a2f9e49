package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir/evidence"
	"github.com/zanjir/zanjir/internal/text/textfile"
)

func verifyCommand() *cobra.Command {
	var keys, witnesses []string
	var receipt, body, checkpoint string
	cmd := &cobra.Command{
		Use:   "verify FILE --pubkey KEY",
		Short: "Check a bundle, and tell its chain of authority",
		Long: `Check a bundle, and tell its chain of authority. This needs no server, home or network.

It checks the signatures, that no entry was changed, removed, added or moved, that
every hop narrows, and that every allowed action lay within a live grant and its
budget. The exit status is 1 if the bundle is rejected. FILE may be - for standard input.`,
		Example: `  zanjir verify task.jsonl --pubkey zanjir.pub
  zanjir verify task.jsonl --pubkey zanjir.pub --receipt request.txt --checkpoint march.checkpoint
  zanjir verify task.jsonl --pubkey zanjir.pub --receipt request.txt --body request.body --witness witness.pub`,
		Args: takes("FILE"),
	}
	cmd.Flags().StringArrayVar(&keys, "pubkey", nil,
		"a `KEY` as \"zanjir pubkey\" prints it, or a file of them (repeatable)")
	cmd.Flags().StringVar(&receipt, "receipt", "", "hold the bundle to the request's headers or log line in `FILE`")
	cmd.Flags().StringVar(&body, "body", "", "with --receipt, hold it to the request's body in `FILE` too")
	cmd.Flags().StringArrayVar(&witnesses, "witness", nil,
		"require a cosignature of the witness with this `KEY`, or of each in a file (repeatable)")
	cmd.Flags().StringVar(&checkpoint, "checkpoint", "", "hold the bundle to the earlier checkpoint in `FILE`")
	cmd.MarkFlagRequired("pubkey")
	out := jsonFlag(cmd)

	verify := func(file string) (_ *evidence.Verdict, err error) {
		var o evidence.Options
		if o.Keys, err = readKeys("--pubkey", keys, evidence.ParseKeys); err != nil {
			return nil, err
		}
		if cmd.Flags().Changed("witness") {
			if o.Witnesses, err = readKeys("--witness", witnesses, evidence.ParseWitnesses); err != nil {
				return nil, err
			}
		}
		if cmd.Flags().Changed("body") {
			// The body is bytes, so it is not read as text.
			sent, err := os.Open(body)
			if err != nil {
				return nil, err
			}
			defer sent.Close()
			o.Body = sent
		}
		// A flag that was given as "" must not turn its check off.
		if cmd.Flags().Changed("checkpoint") {
			if o.Checkpoint, err = readSaved(checkpoint); err != nil {
				return nil, err
			}
		}
		if cmd.Flags().Changed("receipt") {
			text, err := readSaved(receipt)
			if err != nil {
				return nil, err
			}
			if o.Receipt, err = evidence.ParseReceipt(text, o.Keys); err != nil {
				return nil, err
			}
		}
		bundle := os.Stdin
		if file != "-" {
			if bundle, err = os.Open(file); err != nil {
				return nil, err
			}
			defer bundle.Close()
		}
		return evidence.Verify(textfile.NewReader(bundle), o)
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if cmd.Flags().Changed("body") && !cmd.Flags().Changed("receipt") {
			return usagef("--body needs --receipt, which says whose body it is")
		}
		v, err := verify(args[0])
		if rejection, ok := errors.AsType[*evidence.Error](err); ok && out.json {
			return errors.Join(printJSON(os.Stdout, rejection, "  "), exitStatus(1))
		} else if ok {
			return fmt.Errorf("rejected: %w", err)
		} else if err != nil {
			return err
		}
		return out.print(v, func() error { _, err := fmt.Print(v); return err })
	}
	return cmd
}

// readKeys takes each argument as keys or, failing that, as a file of them.
func readKeys[K any](flag string, args []string, parse func(string) (K, error)) (none K, _ error) {
	for i, arg := range args {
		_, notKey := parse(arg)
		if notKey == nil {
			continue
		}
		text, err := readSaved(arg)
		if err != nil {
			return none, fmt.Errorf("%s: %w, nor a file of keys that can be read", flag, notKey)
		} else if _, err := parse(text); err != nil {
			return none, fmt.Errorf("%s %s: %w", flag, arg, err)
		}
		args[i] = text
	}
	return parse(strings.Join(args, "\n"))
}

// readSaved returns a short file of text that is not empty.
func readSaved(path string) (string, error) {
	text, err := readShort(path)
	if err == nil && text == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return text, err
}

func readShort(path string) (string, error) {
	const limit = 1 << 20
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), limit+1))
	if len(data) > limit {
		return "", fmt.Errorf("%s is longer than the limit of %d MiB: is it the right file?", path, limit>>20)
	}
	return string(data), err
}
