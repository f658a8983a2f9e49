package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/cli/render"
)

func rotateCommand() *cobra.Command {
	var r zanjir.RotationRequest
	key := func(name, short string, done func(*zanjir.Rotation) string) *cobra.Command {
		return answers(&cobra.Command{Use: name, Short: short, Example: "  zanjir rotate " + name, Args: takes()},
			existingHome,
			func(ctx context.Context, c *zanjir.Client, _ []string) (*zanjir.Rotation, error) {
				return c.Rotate(ctx, name, r)
			},
			func(rotation *zanjir.Rotation) error { return printf("%s", done(rotation)) })
	}
	ca := key("ca", "Replace the CA with which the proxy reads HTTPS", func(rotation *zanjir.Rotation) string {
		return "rotated the CA: agents that start now trust the new one, which signs from " + render.Time(rotation.From)
	})
	ca.Flags().StringVar(&r.Overlap, "overlap", "",
		"let the old CA sign for `D`, or 0 if it has leaked (default until the open tasks expire)")
	signing := key("signing", "Sign receipts, checkpoints and bundles with a new key", func(*zanjir.Rotation) string {
		if r.Compromised {
			return "rotated the signing key, and marked the old one as compromised: " +
				"send every verifier what `zanjir pubkey` now prints, since their copies still trust it"
		}
		return "rotated the signing key: `zanjir pubkey` prints it first, and the older ones that older evidence needs"
	})
	signing.Flags().BoolVar(&r.Compromised, "compromised", false, "mark the old key as stolen, from now on")
	timeFlag(signing, &r.Since, "since", "with --compromised, mark all the old keys from this time, date or age")
	return parent("rotate", "Replace one of the server's own keys",
		key("master", "Encrypt the stored secrets under a new master key", func(*zanjir.Rotation) string {
			return "rotated the master key: save the key file again, whose older lines open older backups"
		}),
		signing,
		ca)
}
