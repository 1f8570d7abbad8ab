package bridge

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/proc/confine"
	"landfall/internal/sandbox"
	"landfall/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) {
	proc.Main()
	time.Local = time.UTC // Codex names local times, and another zone may have the same hour twice.
	os.Exit(m.Run())
}

// knownSecret is a secret that every fixture's masker knows.
const knownSecret = "hunter2-hunter2-hunter2"

// A fixture is a confined runner and one working copy.
type fixture struct {
	*Runner
	t          *testing.T
	root, dir  string
	transcript strings.Builder
}

func newFixture(t *testing.T, env []string) *fixture {
	t.Helper()
	root := confine.RealPath(t.TempDir())
	r := &fixture{t: t, root: root, dir: filepath.Join(root, "work", "copy é")}
	require.NoError(t, os.MkdirAll(r.dir, 0o700))
	r.Runner = &Runner{Proc: proc.NewRunner(), Masker: proc.NewMasker([]string{knownSecret}), Environ: env}
	t.Cleanup(r.Proc.Close)
	r.confine(events.Sandbox{})
	r.git("init", "-q")
	r.git("config", "user.name", "Agent")
	r.git("config", "user.email", "agent@example.com")
	return r
}

func (r *fixture) confine(policy events.Sandbox) {
	policy.Network = sandboxtest.Network()
	var err error
	r.Sandbox, err = sandbox.New(sandbox.Options{
		Policy: policy, Runner: r.Proc, Support: sandboxtest.Support(),
		StateDir: filepath.Join(r.root, "state"), WorkRoot: filepath.Join(r.root, "work"), Environ: r.Environ,
	}, Logins())
	require.NoError(r.t, err)
}

// bareEnviron is an operator with an empty home, who has only the programs in its bin folder and the system's.
func bareEnviron(t *testing.T) (env []string, home string) {
	home = t.TempDir()
	return []string{"HOME=" + home, "PATH=" + filepath.Join(home, "bin") + ":/usr/bin:/bin"}, home
}

func (r *fixture) git(args ...string) string {
	r.t.Helper()
	cmd := exec.CommandContext(r.t.Context(), "git", args...)
	cmd.Dir, cmd.Env = r.dir, append([]string{"GIT_CONFIG_NOSYSTEM=1"}, r.Environ...)
	out, err := cmd.CombinedOutput()
	require.NoError(r.t, err, string(out))
	return strings.TrimSpace(string(out))
}

func (r *fixture) turn(role events.Role, agent events.Agent) Turn {
	temp := filepath.Join(r.root, "work", "tmp")
	require.NoError(r.t, os.MkdirAll(temp, 0o700))
	agent.Timeout = events.Duration(2 * time.Minute)
	return Turn{
		Role: role, Agent: agent, Dir: r.dir, ReadOnly: role != events.RoleWorker, Temp: temp,
		Env: []string{"LANDFALL_ROLE=" + string(role)}, Prompt: "Do the story.", Transcript: &r.transcript,
	}
}

func (r *fixture) run(turn Turn) Result { return r.RunTurn(r.t.Context(), turn) }

// requireEnding also checks what holds for every result.
func (r *fixture) requireEnding(res Result, ending events.Ending, kind events.FaultKind) {
	r.t.Helper()
	require.Equal(r.t, ending, res.Ending, "%s\n%s", res.Detail, &r.transcript)
	require.Equal(r.t, ending == events.EndFault, res.Fault != nil)
	require.Equal(r.t, ending == events.EndFinished, res.Detail == "")
	if res.Fault != nil {
		require.Equal(r.t, kind, res.Fault.Kind, "%s\n%s", res.Detail, &r.transcript)
	}
	if ending != events.EndFinished {
		require.Empty(r.t, res.Answer)
	}
}

func put(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o700))
}

func content(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

const passing = `{"criteria":[{"n":1,"evidence":"sum_test.go covers it","met":true}],"remarks":[],"reason":"It is right.","verdict":"pass"}`
