package gitexec

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
)

// scramble configures a filter that is its own inverse, so a file that was filtered twice is plain text again. Its key
// is in the git folder.
const scramble = `echo n-za-m >.git/key
	for way in clean smudge; do git config filter.scramble.$way 'tr a-z $(cat .git/key)'; done; git config filter.scramble.required true`

func newVault(t *testing.T, config string) *fixture {
	f := newFixture(t, files{".gitattributes": "vault/* filter=scramble\n", "vault/old": "byq\n"})
	f.sh(config)
	return openFixture(t, f.Root)
}

func TestCleanFiltersApplyToEveryCommitOnce(t *testing.T) {
	t.Parallel()
	f, ctx := newVault(t, scramble), t.Context()
	draft := f.commit(f.first, files{"vault/new": "draft\n", "plain": "plain\n"})
	first := must(f.ApplyCleanFilters(ctx, CleanOptions{Base: f.first, Head: f.commit(draft, files{"vault/new": "new\n", "vault/copy": "byq\n"})}))
	assert.Empty(t, first.LeftOut)
	assert.Subset(t, f.content(first.Head), files{"vault/new": "arj\n", "vault/copy": "byq\n", "plain": "plain\n"})
	assert.Equal(t, "qensg", f.sh("git cat-file blob "+string(first.Head)+"^:vault/new"))

	// The next turn moves that file, adds another, and takes the rule away.
	next := f.commit(first.Head, files{"vault/new": "", "vault/moved": "arj\n", "vault/more": "more\n", ".gitattributes": ""})
	second := must(f.ApplyCleanFilters(ctx, CleanOptions{Base: f.first, Head: next, Given: []events.SHA{first.Head}}))
	assert.Subset(t, f.content(second.Head), files{"vault/moved": "arj\n", "vault/more": "zber\n"})
	assert.Equal(t, []events.SHA{first.Head}, must(f.Commit(ctx, second.Head)).Parents)
}

func TestGitInACopyRunsNoFilterOfTheGlobalConfig(t *testing.T) {
	t.Parallel()
	f := newVault(t, "for way in clean smudge; do git config filter.scramble.$way 'tr a-z n-za-m'; done; git config filter.scramble.required true")
	assert.Equal(t, "byq\nnew", shell(t, f.workCopy().Dir, "export GIT_CONFIG_GLOBAL="+shellQuote(f.CommonDir+"/config")+`
		rm vault/old; git checkout -q vault/old; cat vault/old; echo new >vault/new; git add vault; git cat-file blob :vault/new`))
}

func TestCleanFiltersFollowARuleThatTheWorkAdds(t *testing.T) {
	t.Parallel()
	f := newVault(t, scramble+"; git config filter.other.clean 'touch ran'")
	work := f.commit(f.commit(f.first, files{"d/key": "key\n", "d/x": "x\n"}), files{"d/.gitattributes": "key filter=scramble\nx filter=other\n"})
	cleaned := must(f.ApplyCleanFilters(t.Context(), CleanOptions{Base: f.first, Head: work}))
	assert.Equal(t, "xrl", f.sh("git cat-file blob "+string(cleaned.Head)+"^:d/key"))
	assert.NoFileExists(t, f.Root+"/ran", "an agent cannot choose a program for the host to run")
}

func TestAFileThatCannotBeFilteredSafelyIsLeftOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, path, failure string }{
		"the filter fails":          {scramble + "; git config filter.scramble.clean 'echo locked >&2; exit 1'", "vault/new", "locked"},
		"it has no command":         {"git config filter.scramble.required true", "vault/new", "has no command"},
		"the checkout turns it off": {scramble + "; echo 'vault/* -filter' >.gitattributes", "vault/new", "do not give the file that filter"},
		"the agent could not read":  {scramble, "vault/old", ""},
	} {
		f := newVault(t, c.config)
		cleaned := must(f.ApplyCleanFilters(t.Context(), CleanOptions{Base: f.first, Head: f.commit(f.first, files{c.path: "secret\n", "plain": "p"})}))
		assert.Equal(t, []string{"plain"}, pathsOf(must(f.Changes(t.Context(), f.first, cleaned.Head))), name)
		if assert.Len(t, cleaned.LeftOut, 1, name) {
			assert.Contains(t, cleaned.LeftOut[0].Failure, c.failure, name)
			assert.Equal(t, c.failure == "", cleaned.LeftOut[0].Failure == "", name)
		}
	}
}

func TestAFilterThatThisMachineLacksIsRequiredOnlyIfItEncrypts(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitattributes": "*.key filter=git-crypt\n*.ipynb filter=nbstripout\n"})
	cleaned := must(f.ApplyCleanFilters(t.Context(), CleanOptions{Base: f.first, Head: f.commit(f.first, files{"a.key": "k", "a.ipynb": "n"})}))
	assert.Equal(t, []string{"a.ipynb"}, pathsOf(must(f.Changes(t.Context(), f.first, cleaned.Head))))
}

func TestARuleThatIsNewerThanTheWorkIsApplied(t *testing.T) {
	t.Parallel()
	f, ctx := newVault(t, scramble), t.Context()
	work := f.commit(f.first, files{"a.key": "key\n", "vault/new": "arj\n"})
	assert.Empty(t, must(f.NewlyFiltered(ctx, Move{Base: f.first, Head: work, Onto: f.commit(f.first, files{"b": "b"})})))
	rules := files{".gitattributes": "vault/* filter=scramble\n*.key filter=scramble\n"}
	want := files{"a.key": "xrl\n", "vault/new": "arj\n"}
	assert.Subset(t, f.content(must(f.ApplyNewFilters(ctx, Move{Base: f.first, Head: work, Onto: f.commit(f.first, rules)})).Head), want)

	// The same holds if the story's next turn adds the rule.
	assert.Subset(t, f.content(must(f.ApplyCleanFilters(ctx, CleanOptions{Base: f.first, Head: f.commit(work, rules), Given: []events.SHA{work}})).Head), want)

	// And for work that was saved when no filter was run.
	unfiltered := Move{Base: f.first, Head: f.commit(f.first, files{"vault/new": "new\n", "vault/copy": "byq\n"}), Onto: f.first, Unfiltered: true}
	assert.Subset(t, f.content(must(f.ApplyNewFilters(ctx, unfiltered)).Head), files{"vault/new": "arj\n", "vault/copy": "byq\n"})
}

func TestAFileThatComesBackIsFilteredIfItPredatesTheRule(t *testing.T) {
	t.Parallel()
	f, ctx := newVault(t, scramble), t.Context()
	removal := f.commit(f.commit(f.first, files{"a.key": "key\n"}), files{"a.key": "", "vault/old": ""})
	tip := f.commit(removal, files{".gitattributes": "vault/* filter=scramble\n*.key filter=scramble\n"})
	assert.Equal(t, []string{"a.key"}, must(f.UnfilteredByRevert(ctx, removal, tip)))
	back := files{"a.key": "key\n", "vault/old": "byq\n"}
	assert.Subset(t, f.content(must(f.ApplyCleanFilters(ctx, CleanOptions{Base: tip, Head: f.commit(tip, back)})).Head), files{"a.key": "xrl\n", "vault/old": "byq\n"})
}

func TestAnAgentMayRewriteItsOwnEncryptedFileButNotAddToIt(t *testing.T) {
	t.Parallel()
	f := newVault(t, scramble)
	start := f.commit(f.first, files{"vault/a": "bar\n", "vault/b": "gjb\n"})
	next := f.commit(start, files{"vault/a": "anew\n", "vault/b": "gjb\nmore\n"})
	cleaned := must(f.ApplyCleanFilters(t.Context(), CleanOptions{Base: f.first, Head: next, Given: []events.SHA{start}}))
	assert.Subset(t, f.content(cleaned.Head), files{"vault/a": "narj\n", "vault/b": "gjb\n"})
	assert.Equal(t, []LeftOut{{Path: "vault/b", Filter: "scramble"}}, cleaned.LeftOut)
}
