package sandbox

import (
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc"
	"landfall/internal/proc/confine"
)

// In these lists * stands for any text, and case does not matter.
const (
	// neededVariables are passed on, unless they are unwanted or named as secrets.
	neededVariables = `PATH USER LOGNAME SHELL TERM TZ TZDIR LANG LANGUAGE LC_* LOCALE_ARCHIVE NO_COLOR CI
		XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CONFIG_DIRS XDG_DATA_DIRS
		` + proxyVariables + `
		*SSL_CERT_FILE SSL_CERT_DIR *_CA_BUNDLE *_CA_CERTS GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
		GIT_SSL_CAINFO GIT_SSL_CAPATH GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL
		GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM GIT_EXEC_PATH
		CC CXX AR LD CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH *_INCLUDE_PATH *LIBRARY_PATH PKG_CONFIG* CMAKE_*
		SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET HOMEBREW_PREFIX NIX_* ASDF_* MISE_*
		GOROOT GOENV GOFLAGS GOTOOLCHAIN GOEXPERIMENT GODEBUG GOMAXPROCS GOOS GOARCH GOAMD64 GOARM*
		GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOINSECURE GOVCS CGO_*
		NODE_OPTIONS NODE_PATH NPM_CONFIG_* PNPM_CONFIG_* YARN_* COREPACK_* NVM_DIR VOLTA_HOME FNM_DIR BUN_INSTALL
		PYTHON* PYENV_* VIRTUAL_ENV CONDA_* PIP_* UV_* POETRY_*
		CARGO_* RUSTUP_* RUSTC RUSTFLAGS RUSTDOCFLAGS RUST_*
		JAVA_HOME JAVA_TOOL_OPTIONS MAVEN_OPTS GRADLE_OPTS ANDROID_HOME DOTNET_* GEM_HOME GEM_PATH RBENV_*`
	proxyVariables = `HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY`
	// homeVariables lead to the operator's own settings. A command with a private home does without them.
	homeVariables = `XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME GIT_CONFIG_GLOBAL GIT_CONFIG_SYSTEM GOENV
		NPM_CONFIG_USERCONFIG PIP_CONFIG_FILE UV_CONFIG_FILE POETRY_CONFIG_DIR MISE_CONFIG_DIR MISE_GLOBAL_CONFIG_FILE NIX_CONFIG`
	// pathVariables hold paths of programs, libraries, certificates and local package indexes, which commands may read.
	// Those of PATH and VIRTUAL_ENV are opened as folders of programs.
	pathVariables = `SHELL TZDIR LOCALE_ARCHIVE *SSL_CERT_FILE SSL_CERT_DIR *_CA_BUNDLE *_CA_CERTS *_CAFILE *_CAINFO GIT_SSL_CAPATH
		GRPC_DEFAULT_SSL_ROOTS_FILE_PATH GIT_EXEC_PATH CC CXX AR LD CPATH *_INCLUDE_PATH *LIBRARY_PATH PKG_CONFIG* CMAKE_PREFIX_PATH
		SDKROOT DEVELOPER_DIR HOMEBREW_PREFIX GOROOT GOPROXY NODE_PATH PYTHONPATH PYTHONHOME CONDA_PREFIX
		PIP_CERT PIP_CONSTRAINT *_FIND_LINKS *_INDEX_URL RUSTC JAVA_HOME ANDROID_HOME DOTNET_ROOT GEM_HOME GEM_PATH`
	// unwantedVariables send a tool's work to a place that all copies would share,
	// or describe the command that started the daemon.
	unwantedVariables = `CARGO_TARGET_DIR CARGO_BUILD_TARGET_DIR CARGO_BUILD_BUILD_DIR UV_PROJECT* PYENV_DIR
		PYTHONPYCACHEPREFIX NPM_CONFIG_LOCAL_PREFIX NPM_CONFIG_CACHE *_STORE_DIR YARN_CACHE_FOLDER`
	// gitLocations would point git at the operator's repository.
	gitLocations = `GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY
		GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_NAMESPACE`
)

// variables is an environment.
type variables map[string]string

func parseVariables(pairs []string) variables {
	v := make(variables, len(pairs))
	for _, pair := range pairs {
		if name, value, ok := strings.Cut(pair, "="); ok {
			v[name] = value
		}
	}
	return v
}

func (v variables) pairs() []string {
	pairs := make([]string, 0, len(v))
	for name, value := range v {
		pairs = append(pairs, name+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}

// needed returns the variables that builds need. Their values lose their passwords, but for the proxies'.
func (v variables) needed() variables {
	kept := maps.Clone(v)
	maps.DeleteFunc(kept, func(name, _ string) bool {
		return !listed(neededVariables, name) || listed(unwantedVariables, name) || proc.IsSecretName(name)
	})
	for name, value := range kept {
		if !listed(proxyVariables, name) {
			kept[name] = withoutPasswords(value)
		}
	}
	return kept
}

// pathsInValue returns the absolute paths and the file URLs in a variable's value.
func pathsInValue(value string) (paths []string) {
	entries := filepath.SplitList(value)
	if strings.Contains(value, "://") {
		entries = strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(",| ", c) })
	}
	for _, entry := range entries {
		if link, err := url.Parse(entry); err == nil && link.Scheme == "file" {
			entry = link.Path
		}
		if filepath.IsAbs(entry) {
			paths = append(paths, filepath.Clean(entry))
		}
	}
	return paths
}

func listed(patterns, name string) bool {
	name = strings.ToUpper(name)
	for pattern := range strings.FieldsSeq(patterns) {
		if ok, _ := filepath.Match(pattern, name); ok {
			return true
		}
	}
	return false
}

// dropPathsIn takes paths inside the checkouts out of every variable, so that no
// search path leads a tool to the operator's files instead of the copy's. Paths
// in the state folder are Landfall's own, wherever that folder is.
func (v variables) dropPathsIn(checkouts []string, stateDir string) {
	for name, value := range v {
		entries := filepath.SplitList(value)
		kept := slices.DeleteFunc(slices.Clone(entries), func(path string) bool {
			return filepath.IsAbs(path) && inAny(path, checkouts) && !confine.Within(path, stateDir)
		})
		switch len(kept) {
		case len(entries):
		case 0:
			delete(v, name)
		default:
			v[name] = strings.Join(kept, string(filepath.ListSeparator))
		}
	}
}

// trustCopies makes mise trust the configuration files in the working copies. Mise trusts files by path, so by default
// it would trust only those in the checkout.
func (v variables) trustCopies(workRoot string) {
	const name = "MISE_TRUSTED_CONFIG_PATHS"
	if workRoot != "" {
		v[name] = strings.Join(append(filepath.SplitList(v[name]), workRoot), string(filepath.ListSeparator))
	}
}

// checkNames refuses entries of a list of variables that are not names of variables, or that would let a confined process reach
// the operator's repository or the log.
func checkNames(key string, names []string) error {
	for _, name := range names {
		var problem, hint string
		switch {
		case name == "" || strings.ContainsAny(name, "=* \x00"):
			name, _, _ = strings.Cut(name, "=") // the rest may be a secret
			problem, hint = "must be a plain name", "list each name in full, and set its value where you start landfall"
		case listed(gitLocations, name):
			problem, hint = "would point git away from the working copy", "take it off the list"
		case listed("LANDFALL_NATS*", name), listed("LANDFALL_* NATS_*", name) && proc.IsSecretName(name):
			problem, hint = "could let an agent append to the log", "give your tests their credentials under another name"
		default:
			continue
		}
		return errors.WithHint(errors.Newf("sandbox.%s: %q %s", key, name, problem), hint)
	}
	return nil
}

// addListed copies the variables that are named, as they are.
func (v variables) addListed(from variables, names []string) {
	for _, name := range names {
		if value, set := from[name]; set {
			v[name] = value
		}
	}
}
