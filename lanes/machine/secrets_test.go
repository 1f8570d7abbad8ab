package machine

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/lanes/lanestest"
)

func TestSecrets(t *testing.T) {
	const (
		fromEnv  = "hunter2-from-the-environment"
		fromFile = "hunter2-from-a-copied-file"
		public   = "hunter2-that-the-base-has"
		notOne   = "hunter2-from-a-fixture"
	)
	t.Setenv("API_TOKEN", fromEnv)
	t.Setenv("EXAMPLE_TOKEN", public)
	fl, repo := lanestest.NewFleet(t, files{".gitignore": ".env\nsample.json\n", "example": public}, "gate.copy = ['.env', 'sample.json']")
	repo.Write(files{".env": "DB_PASSWORD=" + fromFile + "\n", "sample.json": `{"api_key": "` + notOne + `"}`})
	f := fixture{openMachine(t, fl, fl.Ledger.Policy(), "test"), t, repo}
	redact := func(head events.SHA) (events.SHA, []string) {
		redacted, leaks, err := f.RedactSecrets(t.Context(), repo.First, head)
		assert.NoError(t, err)
		return redacted, leaks
	}

	t.Run("a trial does not inherit them, and its output is masked", func(t *testing.T) {
		run, output := f.run(Trial{Command: `echo "token=$API_TOKEN"; cat .env; false`})
		assert.Equal(t, "token=\nDB_PASSWORD=[masked]\n", output)
		assert.NotContains(t, run.Excerpt, fromFile)
	})

	for name, c := range map[string]struct {
		commits []files
		// want holds the files that the commits add, once they are redacted.
		want  files
		leaks []string
	}{
		"in a file": {
			commits: []files{{"a": "x " + fromEnv + " y"}},
			want:    files{"a": "x [masked] y"}, leaks: []string{"the value of API_TOKEN in a"},
		},
		"in a file's name": {
			commits: []files{{"a-" + fromFile: "x"}},
			want:    files{"a-[masked]": "x"}, leaks: []string{"the value of DB_PASSWORD (from .env) in the name of a-[masked]"},
		},
		"in a commit that a later one corrects": {
			commits: []files{{"a": fromEnv}, {"a": "x"}},
			want:    files{"a": "x"}, leaks: []string{"the value of API_TOKEN in a"},
		},
		"beside a value that the base has": {
			commits: []files{{"a": public + " " + fromEnv}},
			want:    files{"a": public + " [masked]"}, leaks: []string{"the value of API_TOKEN in a"},
		},
		"a value that the base has is no secret": {commits: []files{{"a": public}}, want: files{"a": public}},
		"a key in a copied fixture is no secret": {commits: []files{{"a": notOne}}, want: files{"a": notOne}},
	} {
		t.Run(name, func(t *testing.T) {
			head := repo.CommitOn(repo.First, c.commits...)
			redacted, leaks := redact(head)

			assert.Equal(t, c.leaks, leaks)
			assert.Equal(t, repo.FilesAt(repo.CommitOn(repo.First, c.want)), repo.FilesAt(redacted))
			assert.Equal(t, c.leaks == nil, redacted == head, "only work with a secret is rewritten")
			assert.NotContains(t, repo.Sh("git log --patch "+string(redacted)), "hunter2-from-the")
		})
	}

	t.Run("in a commit message", func(t *testing.T) {
		tree := lanestest.Must(repo.Commit(t.Context(), repo.First)).Tree
		redacted, leaks := redact(lanestest.Must(repo.CommitTree(t.Context(), tree, "Use "+fromEnv, repo.First)))
		assert.Equal(t, []string{"the value of API_TOKEN in a commit message"}, leaks)
		assert.Contains(t, lanestest.Must(repo.Commit(t.Context(), redacted)).Message, "Use [masked]")
	})

	t.Run("all are masked, even where too many places have them to be named", func(t *testing.T) {
		many := files{}
		for i := range maxLeaks + 1 {
			many[fmt.Sprint("file", i)] = fmt.Sprint(i, " ", fromEnv)
		}
		redacted, leaks := redact(repo.CommitOn(repo.First, many))
		assert.Len(t, leaks, maxLeaks)
		assert.NotContains(t, fmt.Sprint(repo.FilesAt(redacted)), fromEnv)
	})

	t.Run("a copied file is read again when it changes", func(t *testing.T) {
		const renewed = "hunter2-that-is-renewed"
		repo.Write(files{".env": "DB_PASSWORD=" + renewed + "\n"})
		_, output := f.run(Trial{Command: "cat .env"})
		assert.Equal(t, "DB_PASSWORD=[masked]\n", output)
		name := "the value of DB_PASSWORD (from .env)"
		assert.Equal(t, SecretNames{fromFile: name, renewed: name}, f.CopiedSecrets())
	})
}
