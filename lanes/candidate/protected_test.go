package candidate

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/gitexec"
	"landfall/lanes/lanestest"
)

func TestProtected(t *testing.T) {
	t.Parallel()
	repo := lanestest.NewRepo(t, files{
		"code.go": "old", "Makefile": "old", "docs/rules.md": "old", "web/package.json": `{"scripts": {"test": "jest"}, "version": "1"}`,
		".pre-commit-config.yaml": "repos:\n- repo: local\n  hooks:\n  - id: lint\n    entry: sh tools/lint.sh\n",
		"tools/git/pre-commit":    "#!/bin/sh\nsh tools/format.sh\n",
		"shared/python":           "[project]\nversion = '1'\n", "shared/vite": "export default {}",
	})
	repo.Sh("ln -s docs/rules.md AGENTS.md && ln -s shared/python pyproject.toml && ln -s shared/vite vite.config.js && chmod +x tools/git/pre-commit")
	base := repo.CommitOnBase(nil)
	repo.Sh("git config core.hooksPath tools/git")
	for name, c := range map[string]struct {
		setting   string
		change    files
		protected bool
	}{
		"code, a document and a script that nothing runs": {change: files{"code.go": "new", "docs/other.md": "new", "tools/other.sh": "new"}},
		"the version in a package.json":                   {change: files{"web/package.json": `{"scripts": {"test": "jest"}, "version": "2"}`}},
		"the version in a linked pyproject.toml":          {change: files{"shared/python": "[project]\nversion = '2'\n"}},
		"a linked Vite config without tests":              {change: files{"shared/vite": "export default {base: '/'}"}},

		"the settings of a runner and a linter":     {change: files{"pytest.ini": "new", "web/eslint.config.js": "new"}, protected: true},
		"test settings in linked files":             {change: files{"shared/python": "[tool.pytest]\naddopts = ['-x']", "shared/vite": "export default {test: {}}"}, protected: true},
		"the config and CI":                         {change: files{"landfall.toml": "new", ".github/workflows/ci.yml": "new"}, protected: true},
		"a deleted makefile":                        {change: files{"Makefile": ""}, protected: true},
		"a glob of gate.protected":                  {setting: "gate.protected = ['*.go']", change: files{"code.go": "new"}, protected: true},
		"a script that the gate runs":               {setting: "gate.command = 'sh tools/other.sh'", change: files{"tools/other.sh": "new"}, protected: true},
		"the scripts in a package.json":             {change: files{"web/package.json": `{"scripts": {"test": "true"}, "version": "1"}`}, protected: true},
		"a package.json that cannot be parsed":      {change: files{"web/package.json": "{"}, protected: true},
		"the target of a protected symbolic link":   {change: files{"docs/rules.md": "new"}, protected: true},
		"a script that a hook manager runs":         {change: files{"tools/lint.sh": "new"}, protected: true},
		"a hook of the operator's, and its scripts": {change: files{"tools/git/pre-push": "new", "tools/format.sh": "new"}, protected: true},
	} {
		t.Run(name, func(t *testing.T) {
			var want []string
			if c.protected {
				want = slices.Sorted(maps.Keys(c.change))
			}
			assert.Equal(t, want, lanestest.Must(read(t, repo, base, repo.CommitOn(base, c.change), c.setting).Protected(t.Context(), base)))
		})
	}

	t.Run("a symbolic link in place of a folder that holds protected files", func(t *testing.T) {
		ctx := t.Context()
		link := gitexec.Entry{Mode: gitexec.ModeSymlink, SHA: lanestest.Must(repo.WriteBlob(ctx, []byte("docs")))}
		tree := lanestest.Must(repo.EditTree(ctx, base, map[string]gitexec.Entry{".github": link}))
		commit := lanestest.Must(repo.CommitTree(ctx, tree, "Link", base))

		assert.Equal(t, []string{".github"}, lanestest.Must(read(t, repo, base, commit).Protected(ctx, base)))
	})

	t.Run("a symbolic link in place of a file with protected sections", func(t *testing.T) {
		ctx := t.Context()
		link := gitexec.Entry{Mode: gitexec.ModeSymlink, SHA: lanestest.Must(repo.WriteBlob(ctx, []byte("other")))}
		tree := lanestest.Must(repo.EditTree(ctx, base, map[string]gitexec.Entry{"vite.config.js": link}))
		commit := lanestest.Must(repo.CommitTree(ctx, tree, "Link", base))

		assert.Equal(t, []string{"vite.config.js"}, lanestest.Must(read(t, repo, base, commit).Protected(ctx, base)))
	})

	t.Run("a file that was linked to only after the story's base", func(t *testing.T) {
		candidate := read(t, repo, repo.First, repo.CommitOn(repo.First, files{"docs/rules.md": "new"}))

		assert.Equal(t, []string{"docs/rules.md"}, lanestest.Must(candidate.Protected(t.Context(), base)))
	})
}
