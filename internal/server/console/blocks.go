package console

import (
	"net/http"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
	"github.com/zanjir/zanjir/internal/query"
	"github.com/zanjir/zanjir/internal/refusal/problem"
)

// noteAllBlocks shows every block in force above a page that is about all tasks.
func (c *Console) noteAllBlocks(v *visit) error {
	all, err := c.Query.Blocks(v.r.Context(), v.Caller)
	if err == nil {
		v.Blocks = all.Blocks
	}
	return err
}

// Responder reports whether the visitor may block anything.
func (v *visit) Responder() bool { return v.Caller.Is(identity.Responder) }

func (c *Console) blocks(v *visit) error {
	all, err := c.Query.Blocks(v.r.Context(), v.Caller)
	if err != nil {
		return err
	}
	v.Title = "Blocks"
	v.Section = "blocks"
	page := v.number("page")
	return v.show("blocks", struct {
		*visit
		InForce []zanjir.Block
		Pager   pager
	}{v, query.PageOf(all.Blocks, page), newPager(v, "page", page, len(all.Blocks))})
}

func (v *visit) blockRequest() zanjir.BlockRequest {
	return zanjir.BlockRequest{
		Subject: v.Param("subject"), Credential: v.Param("credential"),
		Writes: v.Param("writes") != "",
	}
}

// askBlock shows what a dry run says, above the form that makes the block.
func (c *Console) askBlock(v *visit) error {
	v.Title = "Block"
	v.Section = "blocks"
	dry := v.blockRequest()
	if dry.Subject == "" && dry.Credential == "" && v.Mistake == nil {
		return v.redirect("/blocks")
	}
	dry.DryRun = true
	would, err := c.Authority.Block(v.r.Context(), v.Caller, dry)
	if err == nil {
		err = c.Query.Preview(v.r.Context(), v.Caller, would)
	}
	if err != nil {
		would = nil
	}
	if err := c.inPlace(v, err); err != nil {
		return err
	}
	return v.show("block", struct {
		*visit
		Would *zanjir.Block
	}{v, would})
}

func (c *Console) block(v *visit) error {
	r := v.blockRequest()
	r.Reason = v.Param("reason")
	r.TTL = v.Param("for")
	b, err := c.Authority.Block(v.r.Context(), v.Caller, r)
	if err != nil {
		v.Mistake = problem.From(err, c.Log)
		if v.Mistake.Status == http.StatusForbidden || c.askBlock(v) != nil {
			return err
		}
		return nil
	}
	// Whoever came from a search or a task goes back there, where there may be more to do.
	if back := c.ownPage(v, "//"+v.r.Host+v.Param("back")); v.Param("back") != "" && back != "" {
		return v.redirect(back)
	}
	return v.redirect("/blocks#" + b.ID)
}

func (c *Console) unblock(v *visit) error {
	if _, err := c.Authority.Unblock(v.r.Context(), v.Caller, v.r.PathValue("id")); err != nil {
		return err
	}
	return v.redirect("/blocks")
}

// Here returns this page's address.
func (v *visit) Here() string { return v.r.URL.RequestURI() }
