package gitexec

// unfinishedOperation returns the git command that a checkout is in the middle of, or "".
// has reports whether its git folder holds a name. A rebase comes first, since it merges and picks too.
func unfinishedOperation(has func(name string) bool) string {
	for _, sign := range []struct{ name, command string }{
		{"rebase-merge", "rebase"}, {"rebase-apply/rebasing", "rebase"}, {"rebase-apply", "am"}, {"MERGE_HEAD", "merge"},
		{"REVERT_HEAD", "revert"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"sequencer", "cherry-pick"}, {"BISECT_START", "bisect"},
	} {
		if has(sign.name) {
			return sign.command
		}
	}
	return ""
}
