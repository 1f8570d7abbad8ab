package crashpoint

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// build compiles testdata/effects with the given build tags.
func build(t *testing.T, tags string) (program string) {
	t.Helper()
	// Listing the sources makes the test cache notice a change to on.go, which is not compiled into this test.
	_, err := os.ReadDir(".")
	require.NoError(t, err)
	program = filepath.Join(t.TempDir(), "effects")
	out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-tags="+tags, "-o", program, "./testdata/effects").CombinedOutput()
	require.NoError(t, err, string(out))
	return program
}

// command returns a command for program that is armed at one point, its output, and the folder that it shares with the test.
func command(t *testing.T, program, armed string) (cmd *exec.Cmd, out *strings.Builder, dir string) {
	t.Helper()
	cmd, out, dir = exec.CommandContext(t.Context(), program), new(strings.Builder), t.TempDir()
	cmd.Env, cmd.Stdout = []string{EnvVar + "=" + dir}, out
	require.NoError(t, os.WriteFile(filepath.Join(dir, ArmedFile), []byte(armed), 0o600))
	return cmd, out, dir
}

func TestWithTheBuildTag(t *testing.T) {
	program := build(t, "crashpoint")

	t.Run("points are named and counted", func(t *testing.T) {
		cmd, _, dir := command(t, program, "never reached")
		require.NoError(t, cmd.Run())
		passed, err := os.ReadFile(filepath.Join(dir, PassedFile))
		require.NoError(t, err)
		assert.Equal(t, `before job turn #1
after job turn #1
before job turn #2
after job turn #2
before git < land < main < main #1
after git < land < main < main #1
`, string(passed))
	})

	for armed, want := range map[string]string{"before job turn #2": "turn-12\n", "after job turn #2": "turn-12\nturn-13\n"} {
		t.Run("the process stops "+armed, func(t *testing.T) {
			cmd, out, dir := command(t, program, armed)
			require.NoError(t, cmd.Start())
			var status syscall.WaitStatus
			_, err := syscall.Wait4(cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
			require.NoError(t, err)
			require.False(t, status.Exited())
			require.NoError(t, cmd.Process.Kill())
			require.ErrorContains(t, cmd.Wait(), "killed")
			assert.Equal(t, want, out.String())
			assert.NoFileExists(t, filepath.Join(dir, ArmedFile), "the next start must run past the point")
		})
	}
}

func TestWithoutTheBuildTagNothingHappens(t *testing.T) {
	cmd, out, dir := command(t, build(t, ""), "before job turn #1")
	require.NoError(t, cmd.Run())
	assert.Equal(t, "turn-12\nturn-13\npush\n", out.String())
	assert.NoFileExists(t, filepath.Join(dir, PassedFile))
}
