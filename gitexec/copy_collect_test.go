package gitexec

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

// workCopy returns a copy that is on a branch of its own, as a worker's is.
func (f *fixture) workCopy() *Copy {
	c := f.newCopy(PoolOptions{})
	require.NoError(f.t, c.Reset(f.t.Context(), Checkout{Head: f.first, Branch: "work", BaseBranch: "base", Base: f.first}))
	return c
}

func (f *fixture) subjects(tip events.SHA) string {
	return f.sh(fmt.Sprintf("git log --format=%%s --reverse %s..%s | grep -v '^index on' | paste -sd, -", f.first, tip))
}

func TestCollectWorkKeepsEveryCommit(t *testing.T) {
	t.Parallel()
	const prelude = `add() { echo $2 >$1; git add $1; git commit -qm $2; }; add a one; add b two
		rival() { git switch -qc rival base; add a rival; git switch -q work; }
		`
	f := newFixture(t, files{"a": "a\n", ".gitignore": "ignored/\n"})
	theirs := f.commit(f.first, files{"theirs": "1"})
	f.sh(fmt.Sprintf("git update-ref refs/remotes/origin/theirs %s; git tag -am v1 v1 %s; git tag tree HEAD^{tree}",
		f.commit(theirs, files{"theirs": "2"}), f.commit(f.first, files{"version": "1"})))
	for name, c := range map[string]struct {
		script, branch, unfinished string
		side                       map[string]string
		offBranch                  bool
	}{
		"an amended commit is not work": {script: "git commit -q --amend -m better; git tag -am x old HEAD^", branch: "one,better"},
		"stopped to edit": {
			script: `GIT_SEQUENCE_EDITOR="sed -i.bak 1s/pick/edit/" git rebase -qi base; git commit -q --amend -m amended; echo more >>a`,
			branch: "one,two", unfinished: "a `git rebase`", side: map[string]string{"the files as the turn left them": "amended,rest"},
		},
		"a rebase in conflict, with an autostash": {
			script: "rival; echo edit >b; ! git rebase -q --autostash rival", branch: "one,two", unfinished: "a `git rebase`",
			side: map[string]string{"the files as the turn left them": "rival,rest", "the autostash of a rebase": "one,two,On work: autostash"},
		},
		"a merge in conflict": {
			script: "rival; ! git merge -q rival", branch: "one,two", unfinished: "a `git merge`",
			side: map[string]string{"the files as the turn left them": "one,two,rest", "the branch rival": "rival"},
		},
		"a cherry-pick in conflict": {
			script: "rival; ! git cherry-pick rival", branch: "one,two", unfinished: "a `git cherry-pick`",
			side: map[string]string{"the files as the turn left them": "one,two,rest", "the branch rival": "rival"},
		},
		"a bisection": {script: "git bisect start work base", branch: "one,two", unfinished: "a `git bisect`"},
		"a stash that conflicts": {
			script: "echo stashed >a; git stash push -qm idea; add a three; ! git stash pop", branch: "one,two,three", unfinished: "a conflict in a",
			side: map[string]string{"the files as the turn left them": "one,two,three,rest", `the stash "On work: idea"`: "one,two,On work: idea"},
		},
		"two stashes": {
			script: "echo 1 >a; git stash push -qm 1; echo 2 >a; git stash push -qm 2; git gc -q", branch: "one,two",
			side: map[string]string{`the stash "On work: 1"`: "one,two,On work: 1", `the stash "On work: 2"`: "one,two,On work: 2"},
		},
		"looking at the base": {script: "git switch -q base", branch: "one,two"},
		"editing at the base": {
			script: "git switch -q base; echo c >c", branch: "one,two", side: map[string]string{"the files as the turn left them": "rest"}, offBranch: true,
		},
		"looking at a remote branch":  {script: "git switch -q --detach origin/theirs^", branch: "one,two"},
		"looking at a tag, and back":  {script: "git switch -q --detach v1; git switch -q work; git switch -q --detach v1", branch: "one,two"},
		"looking, with no commit yet": {script: "git reset -q --hard base; rm -rf .git/logs .git/objects/??; git switch -q --detach v1"},
		"looking, with the branch renamed": {
			script: "git branch -m mine; git switch -q --detach v1", side: map[string]string{"the branch mine": "one,two"},
		},
		"gone on from a remote branch": {
			script: "git switch -qc theirs origin/theirs; add c three", branch: "one,two", side: map[string]string{"the branch theirs": "change,change,three"}, offBranch: true,
		},
		"its own branch, put on a tag": {script: "git rebase -q v1", branch: "change,one,two"},
		"gone on on another branch":    {script: "git switch -qc more; add c three", branch: "one,two,three"},
		"begun again on another branch": {
			script: "git switch -qc again base; add c again", branch: "again", side: map[string]string{"the branch work": "one,two"},
		},
		"a detached commit": {
			script: "git switch -q --detach; add c loose; git switch -q work", branch: "one,two",
			side: map[string]string{"what a `git checkout` left behind": "one,two,loose"},
		},
		"a reset": {script: "git reset -q --hard HEAD^", branch: "one", side: map[string]string{"what a `git reset` left behind": "one,two"}},
		"a worktree that was removed": {
			script: "git worktree add -q -b w ignored/w; (cd ignored/w; add c nested; add c more); git worktree remove ignored/w; git branch -qD w",
			branch: "one,two", side: map[string]string{"a commit found among the objects": "one,two,nested,more"},
		},
		"a stash that was popped": {script: "echo 1 >a; git stash -q; git stash pop -q; git commit -qam three", branch: "one,two,three"},
		"a nested clone": {
			script: "git -c init.defaultRefFormat=files clone -q . clone; cd clone; add c cloned", branch: "one,two",
			side: map[string]string{"the branch work of the clone in clone/": "one,two,cloned", "uncommitted files that do not look like work": "one,two,Keep uncommitted files that do not look like work"},
		},
		"a nested clone with a reftable, or with no refs": {
			script: "git clone -q . clone; cd clone; add c cloned; add c more; test -d .git/reftable || rm -r .git/logs .git/refs/heads/work",
			branch: "one,two", side: map[string]string{
				"a commit found among the objects of the clone in clone/": "one,two,cloned,more",
				"uncommitted files that do not look like work":            "one,two,Keep uncommitted files that do not look like work",
			},
		},
		"a nested worktree": {
			script: "git worktree add -q --detach ignored/w; cd ignored/w; add c nested", branch: "one,two",
			side: map[string]string{"the last commit in the worktree w": "one,two,nested"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{f.Repo, t, f.first}
			workCopy := f.workCopy()
			shell(t, workCopy.Dir, prelude+c.script)
			work := must(workCopy.CollectWork(t.Context(), CollectOptions{Message: "rest"}))
			assert.Equal(t, c.branch, f.subjects(work.Head))
			assert.Equal(t, c.unfinished, work.Unfinished)
			assert.Equal(t, c.offBranch, work.OffBranch)
			assert.Len(t, work.OtherCommits, len(c.side), "%v", work.OtherCommits)
			for _, side := range work.OtherCommits {
				assert.Equal(t, c.side[side.Description], f.subjects(side.Commit), side.Description)
			}
		})
	}
}

func TestCollectWorkSavesStraysSeparately(t *testing.T) {
	t.Parallel()
	const many = `many() { mkdir -p $1; for i in $(seq $2); do echo $i >$1/$i; done; }; echo new >src/new; `
	f := newFixture(t, files{"a": "a", "b": "b", "src/c": "c", "src/d": "d"})
	for script, want := range map[string]string{
		"git worktree add -q .worktrees/w":                                     ".worktrees/w/ a second copy of the repository",
		"git worktree add -q w; git add -A 2>&1; git commit -qm w":             "w/ a second copy of the repository",
		"mkdir backup; cp -R a b src backup":                                   "backup/ a second copy of the repository",
		"many src/node_modules/x 2; ln -s x src/node_modules/link":             "src/node_modules/ installed dependencies",
		"mkdir env; touch env/pyvenv.cfg":                                      "env/ installed dependencies",
		fmt.Sprint("many out/deep ", maxUncommittedFiles+1):                    fmt.Sprintf("out/ %d new files", maxUncommittedFiles+1),
		fmt.Sprintf("head -c %d /dev/zero >src/big", maxUncommittedFileSize+1): "src/big a file of 5 MiB",
		fmt.Sprintf("head -c %d /dev/zero >a", maxUncommittedFileSize+1):       "a a file of 5 MiB",
	} {
		c := f.workCopy()
		shell(t, c.Dir, many+script)
		work := must(c.CollectWork(t.Context(), CollectOptions{}))
		require.Len(t, work.Strays, 1, script)
		assert.Equal(t, want, work.Strays[0].Path+" "+work.Strays[0].Description)
		assert.Equal(t, []string{"src/new"}, pathsOf(must(f.Changes(t.Context(), f.first, work.Head))), script)
		require.Len(t, work.OtherCommits, 1, script)
		assert.Subset(t, pathsOf(must(f.Changes(t.Context(), f.first, work.OtherCommits[0].Commit))), work.Strays[0].files, script)
	}
	f.sh("git fsck --strict")

	c := f.workCopy()
	shell(t, c.Dir, "mkdir moved; mv a b src moved")
	assert.Empty(t, must(c.CollectWork(t.Context(), CollectOptions{})).Strays, "files that were moved are no copy")
}

func TestCollectWorkKeepsTheCommitsDespiteBadFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	c := f.workCopy()
	shell(t, c.Dir, "echo b >a; git commit -qam work; ln -s a .gitmodules")
	work, err := c.CollectWork(t.Context(), CollectOptions{})
	require.ErrorIs(t, err, ErrBadWork)
	assert.Equal(t, "work", f.subjects(work.Head))
}

func TestNoFIFOBlocksCollectWorkOrReset(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a", "d/b": "b"})
	for _, name := range []string{
		".gitattributes", "d/.gitattributes", ".gitignore", ".gitmodules", ".git/packed-refs", ".git/logs/HEAD", ".git/MERGE_HEAD",
		".git/refs/heads/fifo", ".git/objects/info/alternates", ".git/index", ".git/info/exclude", ".git/keep-setup",
	} {
		c := f.workCopy()
		shell(t, c.Dir, fmt.Sprintf("printf c >d/c; git add d; git commit -qm c; printf e >d/e; rm -f %[1]s; mkfifo %[1]s", name))
		assert.Equal(t, "c", f.content(must(c.CollectWork(t.Context(), CollectOptions{})).Head)["d/c"], name)
		shell(t, c.Dir, fmt.Sprintf("rm -f %[1]s; mkfifo %[1]s", name))
		must(c.ExcludeSetup(t.Context()))
		f.reset(c, f.first)
	}
}

func TestASetupsChangeToATrackedFileIsLeftOutWhateverGitDoes(t *testing.T) {
	t.Parallel()
	const was, edited, edit = "1\n2\n3\n4\n5\n", "one\n2\n3\n4\n5\n", "sed s/1/one/ lock >new; mv new lock; "
	f := newFixture(t, files{"lock": was, "gone": "g"})
	for script, want := range map[string]string{
		":":                 was,
		"git commit -qam a": was,
		"rm .git/index; git add -A; git commit -qm a":   was,
		edit + "git reset -q --hard":                    was,
		edit + "git restore lock":                       was,
		edit:                                            edited,
		edit + "git stash -q; git stash pop -q":         edited,
		edit + "git add lock; git commit -qm a":         edited,
		"git commit -qam a; " + edit:                    edited,
		"echo 6 >>lock; git commit -qam a":              was + "set-up\n6\n",
		"echo lock >.git/keep-setup; git commit -qam a": was + "set-up\n",
	} {
		c := f.workCopy()
		shell(t, c.Dir, "echo set-up >>lock; rm gone")
		must(c.ExcludeSetup(t.Context()))
		shell(t, c.Dir, script)
		work := must(c.CollectWork(t.Context(), CollectOptions{}))
		assert.Equal(t, files{"lock": want, "gone": "g"}, f.content(work.Head), script)
		assert.Empty(t, work.OtherCommits, script)
		for _, commit := range work.Commits {
			assert.Contains(t, []string{was, want}, f.content(commit)["lock"], script)
		}
	}
}

func TestTheFilesThatASetupMakesAreNotTheAgents(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"lock": "l", "touched": "t"})
	c := f.workCopy()
	shell(t, c.Dir, "echo set-up >>lock; touch touched; mkdir gen; touch gen/made gen/wanted")
	assert.Equal(t, []string{"lock", "gen/made", "gen/wanted"}, must(c.ExcludeSetup(t.Context())))
	shell(t, c.Dir, "printf own >gen/own; git add --force gen/wanted; git add -A; git commit -qm work")
	assert.Equal(t, files{"lock": "l", "touched": "t", "gen/own": "own", "gen/wanted": ""}, f.content(must(c.CollectWork(t.Context(), CollectOptions{})).Head))

	// An edit to a file that the set-up created is saved apart from the work. The loop repeats the edit until the file
	// system's clock has ticked.
	shell(t, c.Dir, "until test -n \"$(find gen/made -newer gen/own)\"; do printf edited >gen/made; done")
	work := must(c.CollectWork(t.Context(), CollectOptions{}))
	assert.NotContains(t, f.content(work.Head), "gen/made")
	require.Len(t, work.OtherCommits, 1)
	assert.Equal(t, "edited", f.content(work.OtherCommits[0].Commit)["gen/made"])
}

func TestACopyHasTheTagsAndTheRemotesBranches(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"a": "a"})
	f.sh(`git tag -am one v1; git update-ref refs/remotes/origin/dev HEAD; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/dev
		git pack-refs --all; git branch private; git remote add origin https://user:password@example.com/x`)
	c := f.workCopy()
	const list = "git for-each-ref --format='%(refname:lstrip=1)' | paste -sd' ' -; git describe; ! grep -r password .git"
	assert.Equal(t, "heads/base heads/work remotes/origin/HEAD remotes/origin/dev tags/v1\nv1", shell(t, c.Dir, list))

	f.sh("git tag -d v1; git tag -am two release/v2")
	require.NoError(t, c.Reset(t.Context(), Checkout{Head: f.first}))
	assert.Equal(t, "remotes/origin/HEAD remotes/origin/dev tags/release/v2\nrelease/v2", shell(t, c.Dir, list))
}
