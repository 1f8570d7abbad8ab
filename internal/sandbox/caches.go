package sandbox

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cockroachdb/errors"
)

// cacheVariables maps each variable that relocates a tool's cache to its folder. Most other tools follow
// XDG_CACHE_HOME. Locks on a cache go to XDG_RUNTIME_DIR, which must exist: without it pnpm puts them in /tmp, whatever
// TMPDIR says.
const cacheVariables = `XDG_CACHE_HOME=xdg XDG_RUNTIME_DIR=.
	GOCACHE=go-build GOPATH=go GOMODCACHE=go/pkg/mod GOBIN=go/bin GOLANGCI_LINT_CACHE=golangci-lint
	npm_config_cache=npm PNPM_HOME=pnpm pnpm_config_store_dir=pnpm/store YARN_GLOBAL_FOLDER=yarn COREPACK_HOME=corepack
	BUN_INSTALL_CACHE_DIR=bun DENO_DIR=deno
	PIP_CACHE_DIR=pip UV_CACHE_DIR=uv POETRY_CACHE_DIR=poetry
	CARGO_HOME=cargo CCACHE_DIR=ccache GRADLE_USER_HOME=gradle NUGET_PACKAGES=nuget`

// redirectCaches points the build tools at cache. Agents and gates have separate caches, so what one of them builds is
// never run by the other, or by the user.
func (u *user) redirectCaches(env variables, cache string) {
	for name, folder := range parseVariables(strings.Fields(cacheVariables)) {
		env[name] = filepath.Join(cache, folder)
	}
	if proxy := u.goProxy(); proxy != "" {
		env["GOPROXY"] = proxy
	}
	// Tools that a setup command installs are found, but never ahead of the user's.
	env["PATH"] = strings.Join([]string{
		cmp.Or(env["PATH"], "/usr/local/bin:/usr/bin:/bin"), env["GOBIN"], filepath.Join(env["CARGO_HOME"], "bin"),
	}, string(filepath.ListSeparator))
}

// goProxy returns a GOPROXY that tries the user's downloaded modules, which are laid out like a proxy, before the
// user's proxies. It returns "" if there are no downloads.
func (u *user) goProxy() string {
	saved := u.savedGoSettings()
	setting := func(name, usual string) string { return cmp.Or(u.env[name], saved[name], usual) }
	goPath := filepath.SplitList(setting("GOPATH", filepath.Join(u.home, "go")))[0]
	downloads := filepath.Join(setting("GOMODCACHE", filepath.Join(goPath, "pkg", "mod")), "cache", "download")
	if _, err := os.Stat(downloads); err != nil {
		return ""
	}
	local := url.URL{Scheme: "file", Path: downloads}
	return strings.ReplaceAll(local.String(), ",", "%2C") + "," + setting("GOPROXY", defaultGoProxy)
}

// defaultGoProxy is the go command's own default.
const defaultGoProxy = "https://proxy.golang.org,direct"

// savedGoSettings returns what `go env -w` has saved, without the cost of running go.
func (u *user) savedGoSettings() variables {
	config := u.folder("XDG_CONFIG_HOME", ".config")
	if runtime.GOOS == "darwin" {
		config = filepath.Join(u.home, "Library", "Application Support")
	}
	text, _ := os.ReadFile(cmp.Or(u.env["GOENV"], filepath.Join(config, "go", "env"))) // most users have none
	return parseVariables(strings.Split(string(text), "\n"))
}

// createCache makes a cache, with links to the settings of the tools that keep
// theirs in the same folder as their downloads.
func (u *user) createCache(cache string) error {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	// Confined processes write here, and may have left links that lead outside.
	root, err := os.OpenRoot(cache)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	cargo, gradle := u.folder("CARGO_HOME", ".cargo"), u.folder("GRADLE_USER_HOME", ".gradle")
	return errors.Join(
		linkSettings(root, "cargo", cargo, "config.toml"),
		linkSettings(root, "cargo", cargo, "config"),
		linkSettings(root, "gradle", gradle, "gradle.properties"),
	)
}

func linkSettings(root *os.Root, folder, from, name string) error {
	link, target := filepath.Join(folder, name), filepath.Join(from, name)
	if _, err := os.Stat(target); err != nil {
		return nil //nolint:nilerr // the user has no such settings
	}
	if current, _ := root.Readlink(link); current == target {
		return nil
	}
	if info, err := root.Lstat(folder); err == nil && !info.IsDir() {
		link = folder // a file or a link stands in the folder's place
	}
	return errors.Join(root.RemoveAll(link), root.MkdirAll(folder, 0o700), root.Symlink(target, filepath.Join(folder, name)))
}
