//go:build outside

package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/require"

	"landfall/internal/fleettest"
	"landfall/internal/proc/confine"
)

// installers are scripts that put real toolchains into a site's home, where their version managers keep them. Each
// prints the variables that the user's shell would then have. `place FROM TO` copies a file or a folder.
var installers = map[string]string{
	"pyenv": `root=$(dirname "$(dirname "$(realpath "$(command -v pyenv)")")")
		for part in bin libexec pyenv.d; do place "$root/$part" ~/.pyenv/$part; done
		place "$TOOLS/python" ~/.pyenv/versions/3
		PYENV_ROOT=~/.pyenv ~/.pyenv/bin/pyenv global 3
		PYENV_ROOT=~/.pyenv ~/.pyenv/bin/pyenv rehash
		echo PATH=~/.pyenv/shims:~/.pyenv/bin`,
	"uv": `place "$TOOLS/uv" ~/.pixi/envs/uv
		mkdir -p ~/.local/bin; ln -s ~/.pixi/envs/uv/bin/uv ~/.local/bin/
		echo PATH=~/.local/bin`,
	"rustup": `sysroot=$(HOME=$REAL_HOME rustc --print sysroot)
		for part in bin lib; do place "$sysroot/$part" ~/.rustup/toolchains/mine/$part; done
		place "$(command -v rustup)" ~/.cargo/bin/rustup
		for proxy in cargo rustc rustdoc; do ln -s rustup ~/.cargo/bin/$proxy; done
		printf 'version = "12"\ndefault_toolchain = "mine"\n' >~/.rustup/settings.toml
		printf '[registry]\ntoken = "dummy"\n[term]\ncolor = "never"\n' >~/.cargo/config.toml
		echo PATH=~/.cargo/bin`,
	"nvm": `node=~/.nvm/versions/node/mine
		place "$(HOME=$REAL_HOME node -p process.execPath)" $node/bin/node
		place "$(dirname "$(dirname "$(realpath "$(command -v npm)")")")" $node/lib/node_modules/npm
		for package in pnpm @pnpm @yarnpkg; do place "$TOOLS/node_modules/$package" $node/lib/node_modules/$package; done
		for link in npm:npm/bin/npm-cli.js npx:npm/bin/npx-cli.js pnpm:pnpm/pnpm yarn:@yarnpkg/cli-dist/bin/yarn.js; do
			ln -s "../lib/node_modules/${link#*:}" "$node/bin/${link%:*}"
		done
		printf 'npmAuthToken: dummy\nenableTelemetry: false\n' >~/.yarnrc.yml
		printf 'update-notifier=false\naudit=false\n' >~/.npmrc
		echo NVM_DIR=~/.nvm PATH=$node/bin`,
	"mise": `place "$TOOLS/mise" ~/.pixi/envs/mise
		mkdir -p ~/.local/bin ~/.config/mise; ln -s ~/.pixi/envs/mise/bin/mise ~/.local/bin/
		place "$(HOME=$REAL_HOME go env GOROOT)" ~/.local/share/mise/installs/go/1.99.0
		printf '[tools]\ngo = "1.99.0"\n' >~/.config/mise/config.toml
		PATH=~/.local/bin:$PATH MISE_OFFLINE=1 mise reshim # the shims link to the first mise on PATH
		echo PATH=~/.local/share/mise/shims:~/.local/bin`,
}

// placeFunction links files where it can, which is quick. What it shares with the originals is never written or given away.
const placeFunction = `set -e
place() {
	mkdir -p "$(dirname "$2")"
	cp -al "$(realpath "$1")" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$(realpath "$1")" "$2"; }
}
`

// installToolchains installs toolchains in a site's home, and leaves only them and the system's programs on its PATH.
func installToolchains(t *testing.T, site fleettest.Site, names ...string) {
	tools, err := filepath.Abs("../../.tools")
	require.NoError(t, err)
	home, path := filepath.Join(site.Dir, "home"), filepath.Dir(site.Binary)
	for _, name := range names {
		var problems strings.Builder
		install := exec.CommandContext(t.Context(), "bash", "-c", placeFunction+installers[name])
		install.Env = append(os.Environ(), "HOME="+home, "REAL_HOME="+os.Getenv("HOME"), "TOOLS="+tools)
		install.Stderr = &problems
		variables, err := install.Output()
		require.NoError(t, err, "%s: %s", name, &problems)
		require.Empty(t, linksOutOf(t, home), "%s is not all in the home folder", name)
		for pair := range strings.FieldsSeq(string(variables)) {
			if name, value, _ := strings.Cut(pair, "="); name == "PATH" {
				path += ":" + value
			} else {
				require.NoError(t, site.Setenv(name, value))
			}
		}
	}
	require.NoError(t, site.Setenv("PATH", path+":/usr/bin:/bin"))
}

// linksOutOf returns the links that lead from a folder to another place than the system's, such as this checkout. The
// user of the site may not be able to follow them.
func linksOutOf(t *testing.T, dir string) (links []string) {
	allowed := append([]string{confine.RealPath(dir)}, confine.SystemFolders()...)
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() != fs.ModeSymlink {
			return err
		}
		target := confine.RealPath(path)
		if !slices.ContainsFunc(allowed, func(folder string) bool { return confine.Within(target, folder) }) {
			links = append(links, path+" -> "+target)
		}
		return nil
	}))
	return links
}

// ordinaryUser returns who a test's commands run as, which is never root. It is nil if that is whoever runs the test.
func ordinaryUser() *syscall.Credential {
	if os.Getuid() != 0 {
		return nil
	}
	const nobody = 65534
	return &syscall.Credential{Uid: nobody, Gid: nobody}
}

// giveTo hands a folder that is in the test's temporary one to a user, apart from the files that it shares with others.
func giveTo(user *syscall.Credential, dir string) error {
	if user == nil {
		return nil
	}
	if err := errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(filepath.Dir(binary), 0o755)); err != nil {
		return err
	}
	return filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1 {
			return err
		}
		return os.Lchown(path, int(user.Uid), int(user.Gid))
	})
}
