package gitexec

// unfinishedOperation returns the git command that a checkout is in the middle of, such as "rebase", or "". The
// function has reports whether a name exists in the checkout's git folder. A rebase is checked first, because it also
// leaves the files of a merge or a cherry-pick.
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
