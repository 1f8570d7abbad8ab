//go:build outside

package board

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
)

// A lintFolder is a folder of files that must pass Prettier and markdownlint.
type lintFolder struct {
	t   *testing.T
	dir string
}

func (l lintFolder) save(name string, content []byte) {
	require.NoError(l.t, os.WriteFile(filepath.Join(l.dir, name+".md"), content, 0o600))
}

func (l lintFolder) passes(program string, args ...string) {
	cmd := exec.CommandContext(l.t.Context(), program, append(args, ".")...)
	cmd.Dir, cmd.Env = l.dir, []string{"HOME=" + l.dir, "PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	assert.NoError(l.t, err, "%s %q:\n%s", program, args, out)
}

// realisticTexts are what people and planners write in titles, goals, criteria and notes.
func realisticTexts() []string {
	return []string{
		"Accept refunds", `Parse("-4.50") gives -450 cents`, "Call `parse_all(a * b)`, then stop.", "Goal", "Notes",
		"It works.", "Does it work?", "Fix it!", "Fix: the parser", "完成。", `Say "yes"`, "It's 'done'", `It's "done"`, "007", "yes",
		strings.Repeat("A long sentence goes on. ", 9), strings.Repeat("x", 74), strings.Repeat("word ", 15) + "end",
		"2 * 3 is *six*, and __this__ is snake_case_", "Use <b>bold</b> & <br> &amp;", "<script> tags are escaped", "<!-- is escaped",
		"See https://example.com/a_b, www.example.com or ada@example.com", "A [link](), [a][b], (c)[d] and ![](e.png)",
		"Größe, café, 日本語のtextです, 🙂, שלום", strings.Repeat("語", 45), "Costs $5 or $6", "C# and #7 #", "a | b\n--|--\n1|2",
		"Two  spaces,\ta tab\nand a second line", "One.\n\n\n\nTwo.", "Steps:\n* one\n* two\n    + deep\n\n1) a\n1) b", "- a list", "1. first",
		"Run:\n```\n$ make   test\n```\nThen:\n\n~~~js\nlet a   = \"b\"\n~~~\n\n    indented", "# Heading\n#### Deeper.\nText\n===", "> quoted\n***",
		"Never closed:\n\n```go\nfunc main() {",
	}
}

// proseLike draws text that is near the edge of what is written without the comments that turn the tools off.
func proseLike() *rapid.Generator[string] {
	parts := rapid.SampledFrom(strings.Split("a| b| Word| é| 語|語| 1|1| -2|.|,|;|:|!|?|'|\"|(|)| (| /|/|%|+|=|-|--| `c`| `a b`| `$ x`|...|http|.com| \"| 1.| 1)", "|"))
	return rapid.Map(rapid.SliceOfN(parts, 0, 9), func(parts []string) string { return "A" + strings.Join(parts, "") })
}

func TestOutsideWrittenFilesPassPrettierAndMarkdownlint(t *testing.T) {
	files := lintFolder{t, t.TempDir()}
	plain := events.Contract{Title: "Accept refunds", Goal: "It is read.", Criteria: []string{"It is"}}
	contracts := []events.Contract{{Title: "Later"}, {Title: "Later", Notes: "Soon."}, plain}
	texts := realisticTexts()
	for seed := range 40 {
		texts = append(texts, proseLike().Example(seed))
	}
	for _, text := range texts {
		title, goal, criterion, notes := plain, plain, plain, plain
		title.Title, title.Labels = text, []string{text, "b"}
		goal.Goal, goal.Areas = text, []string{"parser/**", "**/*.go"}
		criterion.Criteria, criterion.Areas = []string{text, "Last"}, []string{"src/*.go"}
		notes.Notes = text
		contracts = append(contracts, title, goal, criterion, notes)
	}
	for _, b := range []*Board{markdown(t), backlog(t, `statuses: ["To Do", "Doing", "✅ Done (it's in)"]`)} {
		for i, contract := range contracts {
			card := events.Card{ID: events.StoryID([]string{"TASK-1", "007"}[i%2]), Contract: contract}
			edit, err := b.Write(card)
			require.NoError(t, err)
			if status := []events.Status{events.StatusDraft, events.StatusReady, events.StatusDone}[i%3]; status != events.StatusDraft {
				edit, err = b.SetStatus(edit.Path, edit.Content, status)
				require.NoError(t, err)
			}
			files.save(fmt.Sprint(b.config.Kind, i), edit.Content)
		}
	}
	// These pass as a person wrote them, and must still pass with another status.
	const body = "# Title\n\n## Goal\n\nIt is read.\n"
	for i, content := range []string{body, "---\nid: a\n---\n\n" + body, "---\nstatus:\n---\n\n" + body, "---\nstatus: \"Won't do\" # why\n---\n\n" + body} {
		edit, err := markdown(t).SetStatus(storyPath, []byte(content), events.StatusReady)
		require.NoError(t, err)
		files.save(fmt.Sprint("edited", i), edit.Content)
	}

	files.passes("markdownlint")
	files.passes("prettier", "--check")
	files.passes("prettier", "--check", "--single-quote", "--prose-wrap=always", "--tab-width=4", "--no-bracket-spacing")
	files.passes("prettier", "--check", "--prose-wrap=never", "--print-width=120", "--use-tabs")
}
