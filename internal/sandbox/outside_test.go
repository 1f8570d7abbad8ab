//go:build outside

package sandbox

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

// newRealMachine has the real home, where version managers keep their toolchains.
func newRealMachine(t *testing.T) *machine {
	m := newMachine(t)
	m.Environ = os.Environ()
	return m
}

func TestOutsideGoBuildsWithAnEmptyCache(t *testing.T) { testGoProject(t, newMachine(t)) }

func TestOutsideNpmInstallsAndTests(t *testing.T) {
	m := newRealMachine(t)
	m.write(copyDir+"/dep/package.json", `{"name":"dep","version":"1.0.0"}`)
	m.write(copyDir+"/dep/index.js", "module.exports = 42")
	m.write(copyDir+"/package.json", `{"name":"app","scripts":{"test":"node --test app.test.js"}}`)
	m.write(copyDir+"/app.test.js", `require("node:test")("answer " + require("dep"), () => {})`)
	assert.Contains(t, m.allows(Gate, "npm pack ./dep; npm install --offline --no-audit dep-1.0.0.tgz; npm ci --offline --no-audit; npm test"), "answer 42")
	assert.DirExists(t, m.env(Gate)["npm_config_cache"]+"/_cacache")
}

func TestOutsideCargoBuildsAndTests(t *testing.T) {
	m := newRealMachine(t)
	m.write("cargo/config.toml", "[env]\nANSWER = \"42\"\n")
	m.Environ = append(m.Environ, "CARGO_HOME="+m.path("cargo"))
	m.write(copyDir+"/Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
	m.write(copyDir+"/src/lib.rs", `#[test] fn answer() { assert_eq!(env!("ANSWER"), "42") }`)
	assert.Contains(t, m.allows(Gate, "cargo test --offline"), "1 passed")
}

func TestOutsidePythonTestsTheCopyAndNeverTheCheckout(t *testing.T) {
	m := newRealMachine(t)
	m.write("home/repo/src/app.py", "TREE = 'checkout'")
	m.write(copyDir+"/src/app.py", "TREE = 'copy'")
	// An editable install is only a .pth file in site-packages.
	m.allows(Gate, `python3 -m venv --without-pip .venv; cd .venv/lib/*/site-packages; echo "$ROOT/home/repo/src" >app.pth`)
	const show = ".venv/bin/python -c 'import app; print(app.TREE)'"
	out, _ := m.try(Gate, show)
	assert.Contains(t, out, "No module named 'app'")
	assert.Equal(t, "copy\n", m.allows(Gate, "PYTHONPATH=src "+show))
}

func TestOutsideZshHasAPlaceForItsHereDocuments(t *testing.T) {
	eachWay(t, func(m *machine) { assert.Equal(m, "text\n", m.allows(Agent, "zsh -c 'cat <<END\ntext\nEND'")) })
}

func TestOutsideJavaUsesThePrivateHomeAndTheProxy(t *testing.T) {
	m := newMachine(t)
	out := m.allows(Gate, "java -XshowSettings:properties -version")
	assert.Contains(t, out, "user.home = "+m.path(tempDir+"/home"))
	assert.Contains(t, out, "https.proxyHost = 127.0.0.1")
}
