package gitexec

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLinksAreFollowedToTheirEnds(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"real/deep/a": "a"})
	f.sh(`ln -s real/deep dir; ln -s dir/../new up; ln -s "$PWD/dir/a" absolute; ln -s "../${PWD##*/}/real" back
		ln -s /etc/hosts out; ln -s loop loop; ln -s .. real/top; git add -A; git commit -qm links; ln -s real/b untracked; rm dir`)
	got := map[string]string{}
	for _, link := range must(f.Links(t.Context(), f.trunkTip())) {
		got[link.Path] = fmt.Sprint(link.Target, link.Via)
	}
	assert.Equal(t, files{
		"dir": "real/deep[dir real]", "up": "real/new[up dir real real/deep]", "absolute": "real/deep/a[absolute dir real real/deep]",
		"back": "real[back]", "out": "[out]", "loop": "[loop]", "real/top": ".[real real/top]", "untracked": "real/b[untracked real]",
	}, got)
}

func TestProgramsComeFromEveryCheckoutAndEveryInclude(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"later.config": "[hook \"a\"]\ncommand = ./a\n[include]\npath = absent.config", "tools/one": "one", "hooks/pre-push": "old"})
	must(f.Programs(t.Context(), f.first)) // Config that is added later counts too.
	f.sh(`git worktree add -q ../linked; git config extensions.worktreeConfig true
		git -C ../linked config --worktree core.hooksPath "$PWD/../linked/hooks"; git config core.hooksPath .
		git config includeIf.onbranch:other.path ../later.config; git config diff.pdf.textconv ./pdf; git config diff.pdf.binary true
		mkdir -p .git/hooks/pre-commit.d; ln -s ../../../tools/one .git/hooks/pre-commit.d/1`)
	programs := must(f.Programs(t.Context(), f.commit(f.first, files{"hooks/pre-push": "new"})))
	targets := func(names []string) (found []string) {
		for _, name := range names {
			for _, way := range f.CheckoutView().Follow(name) {
				found = appendOnce(found, way.Target)
			}
		}
		return found
	}
	assert.Subset(t, targets(programs.Files), []string{"later.config", "absent.config", "tools/one", "pre-commit"})
	assert.ElementsMatch(t, []string{"tools/one", "hooks"}, targets(programs.Folders))
	var texts []string
	for _, script := range programs.Scripts {
		texts = appendOnce(texts, script.Text)
	}
	assert.Equal(t, []string{"./a", "./pdf", "new", "old", "one"}, slices.DeleteFunc(slices.Sorted(slices.Values(texts)), func(text string) bool {
		return text == "false" // our own core.fsmonitor
	}))
}
