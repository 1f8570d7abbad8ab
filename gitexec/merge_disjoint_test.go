package gitexec

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

func TestAMergeOfDifferentFilesStartsNoProcess(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"d/a": "a", "d/b": "b", "e/a": "a", "e/b": "b"})
	ours := f.commit(f.first, files{"d/a": "ours", "e/a": "", "new/a": "a"})
	theirs := f.commit(f.first, files{"d/b": "theirs", "e/b": "", "new/b": "b"})
	assert.Zero(t, f.countProcesses(func() {
		merged := must(f.MergeSince(t.Context(), f.first, ours, theirs, nil))
		assert.Equal(t, files{"d/a": "ours", "d/b": "theirs", "new/a": "a", "new/b": "b"}, f.content(merged.Tree))
	}))
}

// Each side adds, edits, deletes and renames files and folders at random, among few names.
func TestAMergeWithoutGitIsTheOneThatGitMakes(t *testing.T) {
	t.Parallel()
	f, ctx, dice := newFixture(t, files{"kept": "kept"}), t.Context(), rand.New(rand.NewPCG(1, 2))
	path := func() string {
		parts := make([]string, 1+dice.IntN(3))
		for i := range parts {
			parts[i] = []string{"a", "a.b", "b", "c"}[dice.IntN(4)]
		}
		return strings.Join(parts, "/")
	}
	change := func(parent events.SHA, steps int) events.SHA {
		has, edits := f.content(parent), files{}
		for range steps {
			from, to, kind := path(), path(), dice.IntN(3)
			if kind == 0 || len(has) == 1 {
				edits[to] = strings.Repeat(path()+from+"\n", 5)
				continue
			}
			for _, name := range slices.Sorted(maps.Keys(has)) {
				if rest, ok := strings.CutPrefix(name, from); ok && (rest == "" || rest[0] == '/') {
					edits[name] = ""
					if kind == 2 {
						edits[to+rest] = has[name]
					}
				}
			}
		}
		return f.commit(parent, edits)
	}
	apart, overlapping := 0, 0
	for range 10 {
		base := change(f.first, 14)
		for range 12 {
			ours, theirs := change(base, 3), change(base, 3)
			merged, err := f.mergeDisjoint(ctx, base, ours, theirs)
			if errors.Is(err, errOverlap) {
				overlapping++
				continue
			}
			apart++
			require.NoError(t, err)
			require.Equal(t, must(f.merge(ctx, ours, theirs, landingRules(nil))), merged,
				"base %v\nours %v\ntheirs %v", f.content(base), f.content(ours), f.content(theirs))
		}
	}
	assert.Greater(t, min(apart, overlapping), 20, "%d apart, %d overlapping", apart, overlapping)
}
