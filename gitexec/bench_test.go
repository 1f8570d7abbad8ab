package gitexec

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"landfall/events"
)

// Benchmark measures each step of a story in a small repository, and in one of 15,000 source files
// and 10,000 stories.
func Benchmark(b *testing.B) {
	for _, size := range [][2]int{{30, 20}, {15_000, 10_000}} {
		content := files{}
		for i := range size[0] {
			content[fmt.Sprintf("src/%d/%d.go", i/20, i)] = fmt.Sprintln(i)
		}
		for i := range size[1] {
			content[fmt.Sprintf("board/%d.md", i)] = fmt.Sprintln(i)
		}
		f, ctx, n := newFixture(b, content, "&& git config gc.auto 0"), b.Context(), 0
		c := f.newCopy(PoolOptions{})
		edit := func(name string) files { n++; return files{name: fmt.Sprintln("edit", n)} }
		step := func(name string, do func()) {
			b.Run(fmt.Sprintf("%s/%d", name, len(content)), func(b *testing.B) {
				before := f.ProcessCount()
				for b.Loop() {
					do()
				}
				b.ReportMetric(float64(f.ProcessCount()-before)/float64(b.N), "gits/op")
			})
		}
		step("commit", func() { f.commit(f.first, edit("board/1.md")) })
		step("ref", func() {
			n++
			require.NoError(b, f.SetRefs(ctx, map[Ref]events.SHA{Branch(fmt.Sprint("impl/", n)): f.first}))
		})
		step("reset", func() { f.reset(c, f.commit(f.first, edit("a"))) })
		step("collect", func() {
			require.NoError(b, os.WriteFile(c.path("a"), []byte(edit("a")["a"]), 0o600))
			must(c.CollectWork(ctx, CollectOptions{}))
		})
		ours := f.commit(f.first, edit("b"))
		step("merge", func() { must(f.Merge(ctx, ours, f.commit(f.first, edit("a")), nil)) })
		step("swap", func() { f.land(edit("a")) })
	}
}
