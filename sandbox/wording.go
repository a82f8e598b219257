package sandbox

// wording chooses how errors name a setting. It travels in [Config], so it reaches
// the sandboxes that tools start during a run. Only the belay command sets it.
type wording struct {
	// NameFlags makes errors name the command's flags in place of Config's fields.
	NameFlags bool
}

func (w wording) say(field, flag string) string {
	if w.NameFlags {
		return flag
	}
	return field
}
