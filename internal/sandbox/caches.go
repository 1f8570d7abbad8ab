package sandbox

import (
	"cmp"
	"io/fs"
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
	// A home that has the tool's settings gets a link to each entry instead, so these must exist beforehand.
	folders, locks string
}

var cacheLinks = []cacheLink{
	{name: ".cache", target: "xdg"},
	{name: ".cargo", target: "cargo", program: "cargo", folders: "registry git", locks: ".package-cache .package-cache-mutate"},
	{name: ".gradle", target: "gradle", program: "java", folders: "caches wrapper"},
	{name: ".m2", target: "maven", program: "java", folders: "repository wrapper"},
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
	// If something is in the way, the tool that needs the path says so.
	for _, link := range links {
		for _, folder := range append(strings.Fields(link.folders), ".") {
			_ = root.MkdirAll(filepath.Join(link.target, folder), 0o700)
		}
		for lock := range strings.FieldsSeq(link.locks) {
			if file, err := root.OpenFile(filepath.Join(link.target, lock), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
				_ = file.Close()
			}
		}
	}
	return nil
}

// seedGoCache starts the Go build cache of workers or of handoffs as a copy of the trains', so that the standard library
// is compiled only once. Its entries are named by their inputs, and nothing is ever copied the other way. If that fails,
// the cache starts empty.
func (s *Sandbox) seedGoCache(kind Kind) {
	const name = "go-build"
	if kind != Agent && kind != Gate {
		return
	}
	s.seeding.Lock()
	defer s.seeding.Unlock()
	target := filepath.Join(s.cache(kind), name)
	if exists(target) {
		return
	}
	// Confined processes write to both caches, so no link is followed out of the one, and the copy is made outside the other.
	trains, err := os.OpenRoot(s.cache(Train))
	if err != nil {
		return
	}
	defer func() { _ = trains.Close() }()
	if info, err := trains.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	scratch, err := os.MkdirTemp(CacheDir(s.stateDir), "seed")
	if err != nil {
		return
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if source, err := fs.Sub(trains.FS(), name); err == nil && os.CopyFS(scratch, source) == nil {
		_ = os.Rename(scratch, target)
	}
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
