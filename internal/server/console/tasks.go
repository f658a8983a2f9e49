package console

import (
	"cmp"

	"github.com/zanjir/zanjir"
	"github.com/zanjir/zanjir/internal/identity"
)

const tasksPage = 25

// tasks lists all that the caller may read, or one principal's.
func (c *Console) tasks(v *visit) (err error) {
	p := struct {
		*visit
		Principal zanjir.Principal
		Revocable bool
		States    []string
		Tasks     *zanjir.Tasks
	}{visit: v, States: []string{"open", "revoked", "closed", "expired"}}
	if name := v.r.PathValue("name"); name != "" {
		if p.Principal, err = c.Query.PrincipalNamed(v.r.Context(), v.Caller, name); err != nil {
			return err
		}
		p.Revocable = v.Caller.Is(identity.Responder) && !p.Principal.Disabled
	}
	q := zanjir.TaskQuery{Principal: p.Principal.Name, State: v.Param("state"), Page: zanjir.Page{Limit: tasksPage, Cursor: v.Param("cursor")}}
	if label := v.Param("label"); label != "" {
		q.Labels = []string{label}
	}
	if p.Tasks, err = c.Query.Tasks(v.r.Context(), v.Caller, q); err != nil {
		return err
	}
	v.Title = cmp.Or(p.Principal.Name, "Tasks")
	v.Section = "tasks"
	v.Live = true
	return v.show("tasks", p)
}
