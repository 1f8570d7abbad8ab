package rewrites_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/lanes/lanestest"
	"landfall/lanes/rewrites"
	"landfall/projections"
)

// BenchmarkFind searches for landings that no trailer names. Each has added a file, and a line to one that all share.
func BenchmarkFind(b *testing.B) {
	const count = 1000
	repo := lanestest.NewRepo(b, lanestest.Files{"NEWS": "# News\n"})
	var landings []projections.LandingOnBase
	former, rebased, news := repo.First, repo.CommitOn(repo.First, lanestest.Files{"mate": "1"}), ""
	all := lanestest.Files{}
	for n := range count {
		news += fmt.Sprintln("- entry", n)
		file := fmt.Sprintf("src/%d/%d", n%30, n)
		all[file], all["NEWS"] = "code", "# News\n- mate\n"+news
		former = repo.CommitOn(former, lanestest.Files{file: "code", "NEWS": "# News\n" + news})
		rebased = repo.CommitOn(rebased, lanestest.Files{file: "code", "NEWS": all["NEWS"]})
		landings = append(landings, projections.LandingOnBase{Story: events.StoryID(fmt.Sprint("S-", n)), Commit: former, Held: former})
	}
	for name, tip := range map[string]events.SHA{"rebased": rebased, "squashed": repo.CommitOn(repo.First, all), "gone": repo.First} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				places := lanestest.Must(rewrites.Base{Repo: repo.Repo, Tip: tip, Former: []events.SHA{former}}.Find(b.Context(), landings))
				require.Equal(b, name != "gone", places[former].Commit != "")
			}
		})
	}
}
