package rewrites_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/lanestest"
	"landfall/lanes/rewrites"
	"landfall/projections"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

// landings lands three stories as merges. The second overwrites the line that the first has added, and all add to one list.
const landings = `
git config user.name A; git config user.email a@example.com; git tag start
land() {
	git switch -qc work-$1; eval "$2"; echo "- $1" >>NEWS; git add -A; git commit -qm "work on $1"; git switch -q @{-1}
	git merge -q --no-ff work-$1 -m "Land $1

Landfall-Story: S-$1
Landfall-Log: id ${1}5 hash"; git tag landing-$1
}
land 1 'echo one >>code'; land 2 'printf "first\ntwo\n" >code'; land 3 'echo three >other; git rm -q old'
`

func TestFind(t *testing.T) {
	const same, gone, cut = "", "gone", "beyond the cut"
	for name, c := range map[string]struct {
		rewrite string
		// want are, for each story, the subject of the commit that holds it, or one of the constants.
		want [3]string
	}{
		"later commits": {"git revert -m 1 --no-edit HEAD", [3]string{same, same, same}},
		"a rebase that drops the merges, over a renamed file": {
			"git switch -qc mate start; git mv code moved; git commit -qm mate; git switch -q @{-1}; git rebase -q mate",
			[3]string{"work on 1", "work on 2", "work on 3"},
		},
		"a rebase that reuses a commit": {"git reset -q --hard landing-3^2", [3]string{same, same, "work on 3"}},
		"a rebase that keeps them":      {"GIT_COMMITTER_NAME=B git rebase -q -f -r start", [3]string{"Land 1", "Land 2", "Land 3"}},
		"a squash with the trailers":    {"git reset -q --hard start; git merge -q --squash landing-3; git commit -q --no-edit", [3]string{"Squashed commit of the following:", "Squashed commit of the following:", "Squashed commit of the following:"}},
		"a squash without them, beside another entry": {
			"git reset -q --soft start; echo '- mate' >>NEWS; git commit -qam All", [3]string{"All", "All", "All"},
		},
		"a squash of the last two":               {"git reset -q --soft landing-1; git commit -qm Rest", [3]string{same, "Rest", "Rest"}},
		"a reset":                                {"git reset -q --hard landing-1", [3]string{same, gone, gone}},
		"other work in those files":              {"git reset -q --hard landing-1; echo mine >>code; echo '- mine' >>NEWS; git commit -qam Mine", [3]string{same, gone, gone}},
		"an amend that leaves only the trailers": {"git reset -q --hard landing-2; git commit -q --allow-empty -C landing-3", [3]string{same, same, gone}},
		"half of a change":                       {"git reset -q --soft landing-2; git checkout -q landing-2 old; git commit -qm Half", [3]string{same, same, gone}},
		"another landing of a story":             {"git reset -q --hard landing-2; git commit -q --allow-empty -m Again -m 'Landfall-Story: S-3\nLandfall-Log: id 99 hash'", [3]string{same, same, gone}},
		"a shallow clone, cut again":             {"echo new >code; git commit -qam New; git rev-parse HEAD >.git/shallow", [3]string{cut, cut, cut}},
		"a reset behind the cut": {
			"git reset -q --hard landing-2; git commit -q --allow-empty -m New; git rev-parse HEAD >.git/shallow", [3]string{cut, cut, gone},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, repo := t.Context(), lanestest.NewRepo(t, lanestest.Files{"code": "first\n", "old": "old\n", "NEWS": "# News\n"})
			repo.Sh(landings)
			former := repo.Tip()
			var all []projections.LandingOnBase
			for n := 1; n <= len(c.want); n++ {
				commit := lanestest.Must(repo.Resolve(ctx, fmt.Sprint("landing-", n)))
				all = append(all, projections.LandingOnBase{
					Story: events.StoryID(fmt.Sprint("S-", n)), Commit: commit, Held: commit, Began: events.Seq(10 * n), Landed: events.Seq(10*n + 9),
				})
			}
			repo.Sh(c.rewrite)

			base := rewrites.Base{Repo: repo.Repo, Tip: repo.Tip(), Board: gitexec.Scope{}, Former: []events.SHA{former}}
			places := lanestest.Must(base.Find(ctx, all))

			var got [3]string
			for i, l := range all {
				switch place, moved := places[l.Commit]; {
				case place.BeyondCut:
					got[i] = cut
				case place.Commit != "":
					got[i] = repo.Sh("git log -1 --format=%s " + string(place.Commit))
				case moved:
					got[i] = gone
				}
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestALostLandingIsNotMistakenForLaterWorkInItsFile(t *testing.T) {
	repo := lanestest.NewRepo(t, lanestest.Files{"code": "first\n"})
	landing := repo.CommitOn(repo.First, lanestest.Files{"code": "first\nstory\n"})
	former := repo.CommitOn(repo.First, lanestest.Files{"code": "first\nmine\n"})
	base := rewrites.Base{Repo: repo.Repo, Tip: repo.CommitOn(former, lanestest.Files{"more": "1"}), Former: []events.SHA{former}}

	places := lanestest.Must(base.Find(t.Context(), []projections.LandingOnBase{{Story: "S-1", Commit: landing, Held: landing, Lost: true}}))

	assert.Equal(t, map[events.SHA]rewrites.Place{landing: {}}, places)
}
