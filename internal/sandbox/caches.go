package sandbox

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// cacheVariables maps each variable that relocates a tool's cache to its folder. Most other tools follow
// XDG_CACHE_HOME. Locks on a cache go to XDG_RUNTIME_DIR, which must exist: without it pnpm puts them in /tmp, whatever
// TMPDIR says.
const cacheVariables = `XDG_CACHE_HOME=xdg XDG_RUNTIME_DIR=.
	GOCACHE=go-build GOPATH=go GOMODCACHE=go/pkg/mod GOBIN=go/bin GOLANGCI_LINT_CACHE=golangci-lint
	npm_config_cache=npm PNPM_HOME=pnpm pnpm_config_store_dir=pnpm/store YARN_GLOBAL_FOLDER=yarn COREPACK_HOME=corepack
	BUN_INSTALL_CACHE_DIR=bun DENO_DIR=deno
	PIP_CACHE_DIR=pip UV_CACHE_DIR=uv POETRY_CACHE_DIR=poetry
	CARGO_INSTALL_ROOT=cargo CCACHE_DIR=ccache NUGET_PACKAGES=nuget`

// A cacheLink leads from a private home into the cache, for a tool that has no variable for its downloads alone.
type cacheLink struct {
	name, target string
	// program is the tool. Without it, the link is not made.
	program string
	isFile  bool
}

var cacheLinks = []cacheLink{
	{name: ".cache", target: "xdg"},
	{name: ".cargo/registry", target: "cargo/registry", program: "cargo"},
	{name: ".cargo/git", target: "cargo/git", program: "cargo"},
	{name: ".cargo/.package-cache", target: "cargo/.package-cache", program: "cargo", isFile: true},
	{name: ".cargo/.package-cache-mutate", target: "cargo/.package-cache-mutate", program: "cargo", isFile: true},
	{name: ".gradle/caches", target: "gradle/caches", program: "java"},
	{name: ".gradle/wrapper", target: "gradle/wrapper", program: "java"},
	{name: ".m2/repository", target: "maven/repository", program: "java"},
	{name: ".m2/wrapper", target: "maven/wrapper", program: "java"},
}

// CacheDir returns the folder of all build caches.
func CacheDir(stateDir string) string { return filepath.Join(stateDir, "cache") }

// redirectCaches points the build tools at cache.
func (v variables) redirectCaches(cache string) {
	for name, folder := range parseVariables(strings.Fields(cacheVariables)) {
		v[name] = filepath.Join(cache, folder)
	}
	// Tools that a setup command installs are found, but never ahead of the user's.
	v["PATH"] = strings.Join([]string{
		cmp.Or(v["PATH"], "/usr/local/bin:/usr/bin:/bin"), v["GOBIN"], filepath.Join(v["CARGO_INSTALL_ROOT"], "bin"),
	}, string(filepath.ListSeparator))
}

// createCache makes a cache, with the folders that links lead to.
func createCache(cache string, links []cacheLink) error {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	// Confined processes write here, and may have left links that lead outside.
	root, err := os.OpenRoot(cache)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, link := range links {
		if !link.isFile {
			_ = root.MkdirAll(link.target, 0o700) // If something is in the way, the tool that needs the folder says so.
		}
	}
	return nil
}

// goDownloads returns the user's downloaded Go modules, which are laid out like a proxy, or "" if there are none.
// It reads what `go env -w` has saved, so that a user who has no modules never pays for running go.
func (u *user) goDownloads() string {
	text, _ := os.ReadFile(u.path("GOENV", goSettings())) // most users have none
	saved := parseVariables(strings.Split(string(text), "\n"))
	setting := func(name, usual string) string { return cmp.Or(u.env[name], saved[name], usual) }
	goPath := filepath.SplitList(setting("GOPATH", filepath.Join(u.home, "go")))[0]
	downloads := filepath.Join(setting("GOMODCACHE", filepath.Join(goPath, "pkg", "mod")), "cache", "download")
	if !exists(downloads) {
		return ""
	}
	return downloads
}

// goProxyWith returns a GOPROXY that tries a folder of downloads before the user's proxies.
func goProxyWith(downloads, proxies string) string {
	local := url.URL{Scheme: "file", Path: downloads}
	return strings.TrimSuffix(strings.ReplaceAll(local.String(), ",", "%2C")+","+withoutPasswords(proxies), ",")
}
