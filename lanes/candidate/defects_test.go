package candidate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/internal/proc"
	"landfall/lanes/lanestest"
)

func TestStaticDefects(t *testing.T) {
	const (
		markers    = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"
		secret     = "hunter2-hunter2-hunter2"
		needsLog   = "done = [{changed = 'CHANGELOG.md'}]"
		forbidTodo = "done = [{absent = 'TODO'}]"
	)
	t.Parallel()
	repo := lanestest.NewRepo(t, files{"code.go": "// TODO: old\n", "example.txt": markers})
	for name, c := range map[string]struct {
		setting string
		commits []files
		// conflicts are the files that the worker was given to resolve.
		conflicts []string
		// want is the start of the only defect, if there is one.
		want string
	}{
		"a plain change":                        {commits: []files{{"code.go": "new\n"}}},
		"markers in an old file":                {commits: []files{{"code.go": markers}}, want: "code.go has conflict markers"},
		"markers that the base's file had":      {commits: []files{{"example.txt": markers + "more\n"}}},
		"markers in a new file from its start":  {commits: []files{{"new.txt": markers}, {"new.txt": markers + "more\n"}}},
		"markers that a new file gained":        {commits: []files{{"new.txt": "plain\n"}, {"new.txt": markers}}, want: "new.txt has conflict markers"},
		"indented markers":                      {commits: []files{{"code.go": "\t" + strings.ReplaceAll(markers, "\n", "\n\t")}}},
		"a conflict that was resolved":          {commits: []files{{"code.go": "a\nb\n"}}, conflicts: []string{"code.go"}},
		"a conflict that was left":              {commits: []files{{"code.go": markers}}, conflicts: []string{"code.go"}, want: "code.go still has conflict markers"},
		"a conflict of which a marker was left": {commits: []files{{"code.go": "a\n>>>>>>> theirs\n"}}, conflicts: []string{"code.go"}, want: "code.go still has"},

		"a required file is changed":     {setting: needsLog, commits: []files{{"CHANGELOG.md": "news\n"}}},
		"a required file is not changed": {setting: needsLog, commits: []files{{"code.go": "new\n"}}, want: "the definition of done needs a change to a file that matches CHANGELOG.md"},
		"a forbidden line is kept":       {setting: forbidTodo, commits: []files{{"code.go": "// TODO: old\nnew\n"}}},
		"forbidden lines are added, one with a secret": {
			setting: forbidTodo, commits: []files{{"a.go": "fine\nTODO: " + secret + "\n", "b.go": "TODO\n"}},
			want: "the definition of done forbids added lines that match TODO, and a.go has: TODO: [masked]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := read(t, repo, repo.First, repo.CommitOn(repo.First, c.commits...), c.setting)
			defects := lanestest.Must(candidate.StaticDefects(t.Context(), c.conflicts, proc.NewMasker([]string{secret})))

			if c.want == "" {
				assert.Empty(t, defects)
			} else if assert.Len(t, defects, 1) {
				assert.True(t, strings.HasPrefix(defects[0], c.want), defects[0])
			}
		})
	}
}
