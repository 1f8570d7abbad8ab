package main

import (
	"bytes"
	"html"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/internal/fleettest"
	"landfall/internal/fleettest/longlog"
	"landfall/lanes/boards"
	"landfall/lanes/fleet"
)

func TestMarkdownTextStaysText(t *testing.T) {
	markdown := goldmark.New(goldmark.WithExtensions(extension.GFM))
	pieces := []string{
		"a", " ", "\n", "|", `\`, "`", "*", "_", "~~", "<b>", "<!--", "&amp;", "![x](y)", "[x]", "# ", "- ", ":", ".", "(", ")",
		"https://example.com", "www.example.com", "me@example.com",
	}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "pieces"), "")
		var page bytes.Buffer
		require.NoError(t, markdown.Convert([]byte("| h |\n|---|\n| "+markdownText(text)+" |\n"), &page))
		require.Contains(t, page.String(), "<td>"+html.EscapeString(strings.Join(strings.Fields(text), " "))+"</td>")
	})
}

// newSiteWithLongLog returns a site whose log holds a day of generated work.
func newSiteWithLongLog(t testing.TB, dir string, stories, length int) fleettest.Site {
	site := fleettest.Site{Dir: dir, Binary: binary}
	require.NoError(t, site.Create())
	repo, err := gitexec.Open(t.Context(), site.Repo())
	require.NoError(t, err)
	defer repo.Close()
	f, err := fleet.Open(t.Context(), repo, clock.Clock{})
	require.NoError(t, err)
	defer f.Close()
	policy, err := f.Policy()
	require.NoError(t, err)
	commit, err := repo.Resolve(t.Context(), "HEAD")
	require.NoError(t, err)
	tree, err := repo.TreeWithout(t.Context(), commit, boards.Scope(&policy))
	require.NoError(t, err)
	_, err = longlog.Load(t.Context(), f.Log, longlog.Generate(longlog.Options{
		Stories: stories, Events: length, Start: time.Now().Add(-23 * time.Hour), End: time.Now(), Policy: policy,
		Base: events.Tip{Commit: commit, Tree: tree},
	}))
	require.NoError(t, err)
	return site
}

func TestASnapshotGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	site := newSiteWithLongLog(t, t.TempDir(), 20, 1000)
	replayed, err := site.Run("landfall", "audit", "S-7")
	require.NoError(t, err)
	require.Contains(t, replayed, "with S-5, S-6, S-7, S-8")
	require.FileExists(t, site.Repo()+"/.git/landfall/snapshot")
	shown, err := site.Run("landfall", "story", "show", "S-7")
	require.NoError(t, err, "a commit that this clone lacks hides only its diff")
	require.Contains(t, shown, "Verdict: pass")
	loaded, err := site.Run("landfall", "audit", "S-7")
	require.NoError(t, err)
	require.Equal(t, replayed, loaded)
	summary, err := site.Run("landfall", "report")
	require.NoError(t, err)
	require.Contains(t, summary, "20 stories, 10 at the first attempt (50%)")
}

// BenchmarkLongLog times whole commands on a million events, beside a daemon and from its snapshot.
func BenchmarkLongLog(b *testing.B) {
	site := newSiteWithLongLog(b, b.TempDir(), 10_000, 1_000_000)
	for _, args := range [][]string{{"status"}, {"daemon", "start"}} {
		_, err := site.Run("landfall", args...)
		require.NoError(b, err)
	}
	b.Cleanup(func() { _, _ = site.Run("landfall", "daemon", "stop") })
	for _, command := range []string{"status", "audit S-5001", "report", "report --json"} {
		b.Run(command, func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				cmd := site.Command("landfall", strings.Fields(command)...)
				cmd.Stderr = os.Stderr
				require.NoError(b, cmd.Run())
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(float64(cpu.Milliseconds())/float64(b.N), "cpu-ms/op")
		})
	}
}
