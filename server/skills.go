package server

import (
	"net/http"

	"github.com/belay/belay/skill"
)

// A skillView leaves out where on the server a skill lies.
type skillView struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Version     string   `json:"version,omitempty"`
	Tags        []string `json:"tags,omitempty"`
	Hidden      bool     `json:"hidden,omitempty"`
	Body        string   `json:"body,omitempty"`
}

func viewSkill(s skill.Skill) skillView {
	return skillView{Name: s.Name, Description: s.Description, Version: s.Version, Tags: s.Tags, Hidden: s.Hidden}
}

func (x *exchange) skills() (skill.Set, error) {
	if x.config.Skills == nil {
		return skill.Set{}, nil
	}
	return x.config.Skills(x.ctx, x.caller.Tenant)
}

func (x *exchange) listSkills() error {
	set, err := x.skills()
	if err != nil {
		return err
	}
	var all []skillView
	for _, s := range set.All() {
		all = append(all, viewSkill(s))
	}
	return replyPage(x, all)
}

func (x *exchange) getSkill() error {
	set, err := x.skills()
	if err != nil {
		return err
	}
	s, err := set.Get(x.r.PathValue("name"))
	if err != nil {
		return notFound("%v", err)
	}
	if s, err = s.Fetch(x.ctx); err != nil {
		return err
	}
	view := viewSkill(s)
	view.Body = s.Body
	return x.reply(http.StatusOK, view)
}
