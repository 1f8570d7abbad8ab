package notify

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWorkdirHoldsOnlyProtectedFiles(t *testing.T) {
	checkout, workdir := t.TempDir(), Workdir{Dir: t.TempDir()}
	write := func(dir, names string) {
		for name := range strings.FieldsSeq(names) {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		}
	}
	write(checkout, "ops/a.sh src/b.sh .git/c.conf")
	write(workdir.Dir, "ops/deleted.sh sent.log")
	for link, target := range map[string]string{"ops/same.sh": "a.sh", "ops/other.sh": "../src/b.sh", "ops/broken.sh": "none", "lib": "src"} {
		require.NoError(t, os.Symlink(target, filepath.Join(checkout, link)))
	}
	require.NoError(t, workdir.Populate(checkout, []string{"ops/**", "ops/a.sh", "lib/b.sh", "**/*.conf", "missing.sh"}))
	files, err := doublestar.Glob(os.DirFS(workdir.Dir), "**", doublestar.WithFilesOnly())
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"ops/a.sh", "ops/same.sh", "sent.log"}, files)
}

func TestACommandMayNotNameAPathInACheckout(t *testing.T) {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, "my app"), 0o700))
	require.NoError(t, os.Symlink("my app", filepath.Join(home, "link")))
	workdir := Workdir{Env: []string{"HOME=" + home}}
	for command, refused := range map[string]bool{
		`notify-send Landfall "$LANDFALL_SUMMARY"`:           false,
		`curl -d @- https://chat.example/hook; ./ops/a.sh`:   false,
		`cat >>~/link/sent.log; ~/"my app-tools"/a.sh`:       false,
		`landfall -C ~/link status | tee -a ~/link/sent.log`: false,
		`python3 "$HOME/my app/ops/a.py"`:                    true,
		`cd ~/link && npm run notify`:                        true,
		`PYTHONPATH=/opt:$HOME/link python3 -m notify`:       true,
		`git tag "$(~/link/a.sh)"`:                           true,
		`sh -c "sh $HOME/link/a.sh"`:                         true,
		`sh <~/link/a.sh`:                                    true,
	} {
		assert.Equal(t, refused, workdir.CheckCommand(command, []string{filepath.Join(home, "my app")}) != nil, command)
	}
}
