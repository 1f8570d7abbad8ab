package sandbox

import (
	"archive/zip"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This test uses the developer's build cache, to avoid compiling the standard library. The test with the default, empty
// cache is behind the outside tag.
func TestGoBuildsOfflineFromTheUsersModules(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output()
	require.NoError(t, err)
	m, cache := newMachine(t), strings.TrimSpace(string(out))
	m.Environ = append(m.Environ, "GOCACHE="+cache)
	m.Policy.Writable, m.Policy.Env = []string{cache}, []string{"GOCACHE"}
	testGoProject(t, m)
}

func testGoProject(t *testing.T, m *machine) {
	var archive strings.Builder
	w := zip.NewWriter(&archive)
	file, err := w.Create("example.com/dep@v1.0.0/dep.go")
	require.NoError(t, err)
	_, err = io.WriteString(file, "package dep\nconst Answer = 42\n")
	require.NoError(t, err)
	require.NoError(t, w.Close())

	const downloads = "my, modules/cache/download/example.com/dep/@v/v1.0.0"
	m.write(downloads+".zip", archive.String())
	m.write(downloads+".mod", "module example.com/dep\n")
	m.write(downloads+".info", `{"Version":"v1.0.0"}`)
	m.write("go.env", "GOPROXY=off\nGOSUMDB=off\nGOFLAGS=-modcacherw\nGOMODCACHE="+m.path("my, modules")+"\n")
	m.Environ = append(m.Environ, "GOENV="+m.path("go.env"))

	m.write(copyDir+"/go.mod", "module app\ngo 1.21\nrequire example.com/dep v1.0.0\n")
	m.write(copyDir+"/app_test.go", `package app
import ("testing"; "example.com/dep")
func TestAnswer(t *testing.T) { t.TempDir(); t.Log("answer", dep.Answer) }`)
	assert.Contains(t, m.allows(Gate, "go test -mod=mod -vet=off -v"), "answer 42")
}
