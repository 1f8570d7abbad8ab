package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"landfall/internal/proc/confine"
)

// A toolchainRoot is where a version manager keeps what it installs, or a file that chooses a version. The folders on
// PATH are not enough: they hold only shims.
type toolchainRoot struct {
	// name is its usual place below the home. The variable, if there is one, can name another.
	name, variable string
}

var toolchainRoots = []toolchainRoot{
	{".pyenv", "PYENV_ROOT"}, {".local/share/uv/python", "UV_PYTHON_INSTALL_DIR"}, {".local/lib", ""},
	{"miniconda3", ""}, {"anaconda3", ""}, {"miniforge3", ""}, {"micromamba", "MAMBA_ROOT_PREFIX"}, {".conda/envs", ""},
	{".rustup", "RUSTUP_HOME"}, {".cargo/bin", ""}, {".cargo/env", ""},
	{".nvm", "NVM_DIR"}, {".volta", "VOLTA_HOME"}, {".local/share/fnm", "FNM_DIR"}, {".nodenv", "NODENV_ROOT"},
	{".local/share/mise", "MISE_DATA_DIR"}, {".asdf", "ASDF_DATA_DIR"}, {".asdfrc", "ASDF_CONFIG_FILE"},
	{".sdkman", "SDKMAN_DIR"}, {".jenv", "JENV_ROOT"}, {".goenv", "GOENV_ROOT"}, {".ghcup", ""}, {".opam", "OPAMROOT"},
	{".rbenv", "RBENV_ROOT"}, {".rvm", ""}, {".gem/ruby", ""}, {".local/share/gem/ruby", ""},
	{".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH"}, {"Library/Caches/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH"},
	{".cache/puppeteer", "PUPPETEER_CACHE_DIR"}, {".cache/Cypress", "CYPRESS_CACHE_FOLDER"},
	// Tools look for these in every folder above a working copy.
	{".tool-versions", ""}, {".python-version", ""}, {".node-version", ""}, {".nvmrc", ""}, {".ruby-version", ""}, {".editorconfig", ""},
}

// toolchains returns the roots that the user has, with their paths.
func (u *user) toolchains() map[toolchainRoot]string {
	found := map[toolchainRoot]string{}
	for _, root := range toolchainRoots {
		if path := u.path(root.variable, root.name); exists(path) && !slices.ContainsFunc(withRealPaths(path), u.isGeneral) {
			found[root] = path
		}
	}
	return found
}

// privateFiles are likely to hold secrets, and not to be needed. Beside programs, so are keyFiles.
// A folder on PATH that has either is taken for a project.
const (
	privateFiles = ".ENV* *.ENV .*RC .GIT"
	keyFiles     = "*.PEM *.KEY"
)

// programsIn returns what the programs in a folder on PATH need: the folder, their installation and, for those that are
// links, the same of their targets. Of a folder that is a project, only the programs are opened.
func (u *user) programsIn(folder string, isProject bool) []string {
	paths := u.installationOf(confine.RealPath(folder))
	if !isProject {
		paths = append(paths, folder)
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if isProject || entry.Type() == os.ModeSymlink {
			paths = append(paths, u.program(filepath.Join(folder, entry.Name()))...)
		}
	}
	return paths
}

// filesIn returns the entries of a folder that match one of some patterns, and are not programs.
func filesIn(folder, patterns string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); listed(patterns, entry.Name()) && !isProgram(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// program returns a file with its installation, or nothing if it is not a program.
func (u *user) program(path string) []string {
	if !isProgram(path) {
		return nil
	}
	// A virtual environment's python is a link to another installation's, and needs both.
	return slices.Concat([]string{path}, u.installationOf(filepath.Dir(path)), u.installationOf(filepath.Dir(confine.RealPath(path))))
}

// installationOf returns the folders that belong to the programs in a folder. The folder above a bin is opened whole
// only if it is known to hold nothing but a toolchain.
func (u *user) installationOf(folder string) []string {
	if above, _, inPackages := strings.Cut(folder+"/", "/node_modules/"); inPackages {
		return []string{above + "/node_modules"}
	}
	prefix := filepath.Dir(folder)
	if name := filepath.Base(folder); name != "bin" && name != "sbin" || confine.RealPath(prefix) == confine.RealPath(u.home) {
		return nil
	}
	paths := under(prefix, []string{"lib", "lib64", "libexec", "include", "share"})
	// These mark a conda environment, Go, Node and a JDK.
	if slices.ContainsFunc(under(prefix, []string{"conda-meta", "src/runtime/extern.go", "include/node", "lib/jrt-fs.jar"}), exists) {
		paths = append(paths, prefix)
	}
	// A Python environment may be a project's own folder.
	if settings := filepath.Join(prefix, "pyvenv.cfg"); exists(settings) {
		paths = append(paths, settings, folder)
		python := filepath.Join(folder, "python")
		if interpreters := filepath.Dir(confine.RealPath(python)); interpreters != confine.RealPath(folder) {
			paths = slices.Concat(paths, []string{python}, u.installationOf(interpreters))
		}
	}
	return paths
}
