package config

import (
	"strings"

	"landfall/events"
	"landfall/internal/message"
)

// maxPrefix bounds merge.subject_prefix, so that a subject has room for its own words.
const maxPrefix = 30

func (r *report) merge(m events.Merge) {
	oneOf(r, "merge.style", m.Style, events.StyleMerge, events.StyleSquash)
	if prefix := m.SubjectPrefix; prefix != "" && (len(prefix) > maxPrefix || message.Clean(prefix+"x") != prefix+"x" || strings.Contains(prefix, "\n")) {
		r.add("merge.subject_prefix", "cannot start a subject", `write up to 30 characters on one line, which close no issue, as in "chore(board): "`)
	}
	r.globs("merge.union", m.Union)
}
