package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"landfall/internal/proc/confine"
)

// These paths stay hidden inside a folder that is otherwise readable, such as a ~/.config in sandbox.readable.
// The lists are separated by spaces, or by lines where names hold spaces.
const (
	homeCredentials = `.ssh .gnupg .netrc .git-credentials .git-credential-cache .password-store
		.aws .azure .oci .kube .docker/config.json .vault-token .terraformrc .terraform.d/credentials.tfrc.json
		.pulumi/credentials.json .fly/config.yml .boto .s3cfg .pgpass .my.cnf .nkeys
		.pypirc .gem/credentials .cargo/credentials .cargo/credentials.toml
		.bash_history .zsh_history .mozilla .thunderbird`
	configCredentials = `landfall gh hub glab-cli tea git/credentials gcloud doctl hcloud rclone sops op 1Password
		containers/auth.json helm/registry nats google-chrome chromium BraveSoftware`
	dataCredentials = `keyrings kwalletd nats fish/fish_history`
	macCredentials  = `Library/Cookies
Library/Application Support/landfall
Library/Application Support/Google/Chrome
Library/Application Support/Firefox`
	systemCredentials = `/run/secrets /var/run/secrets /run/credentials`

	// credentialVariables name files or folders of credentials, or lists of them.
	credentialVariables = `GNUPGHOME NETRC PASSWORD_STORE_DIR GH_CONFIG_DIR GLAB_CONFIG_DIR KUBECONFIG
		AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR CLOUDSDK_CONFIG
		GOOGLE_APPLICATION_CREDENTIALS DOCKER_CONFIG REGISTRY_AUTH_FILE PGPASSFILE
		NATS_CREDS NATS_NKEY NKEYS_PATH CREDENTIALS_DIRECTORY XDG_RUNTIME_DIR`
)

// AgentLogins says where agent programs keep their logins and settings. sandbox.readable opens these paths to
// agents, and never to gates.
type AgentLogins struct {
	// Home, Config and Data are paths below $HOME, $XDG_CONFIG_HOME and $XDG_DATA_HOME.
	Home, Config, Data []string
	// Variables name the variables that point a program to other paths.
	Variables []string
}

// otherLogins returns the logins of agent programs that only the command bridge can run, and the keychains of macOS.
func otherLogins() AgentLogins {
	return AgentLogins{Home: []string{".copilot", ".aider.conf.yml", "Library/Keychains"}, Config: []string{"github-copilot"}}
}

// inBoth returns each name below the folder that a variable names and below that folder's default, because not every
// program respects the variable.
func (u *user) inBoth(variable, usual string, names []string) []string {
	var paths []string
	for _, root := range slices.Compact([]string{u.path(variable, usual), filepath.Join(u.home, usual)}) {
		paths = append(paths, under(root, names)...)
	}
	return paths
}

func under(root string, names []string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(root, name)
	}
	return paths
}

// credentials returns what neither agents nor gates may read.
func (u *user) credentials() []string {
	paths := slices.Concat(
		under(u.home, strings.Fields(homeCredentials)),
		under(u.home, strings.Split(macCredentials, "\n")),
		u.inBoth("XDG_CONFIG_HOME", ".config", strings.Fields(configCredentials)),
		u.inBoth("XDG_DATA_HOME", ".local/share", strings.Fields(dataCredentials)),
		u.inBoth("XDG_STATE_HOME", ".local/state", []string{"landfall"}),
		under(u.path("CARGO_HOME", ".cargo"), []string{"credentials", "credentials.toml"}),
		u.pathsIn(strings.Fields(credentialVariables)),
	)
	// Hiding a path costs a Landlock rule for each of its siblings, so paths that do not exist are left out.
	for _, path := range append(strings.Fields(systemCredentials), filepath.Join("/", u.accountHome, ".ssh")) {
		if _, err := os.Stat(path); err == nil {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// loginPaths returns the absolute paths of the logins.
func (u *user) loginPaths(logins AgentLogins) []string {
	return slices.Concat(
		under(u.home, logins.Home),
		u.inBoth("XDG_CONFIG_HOME", ".config", logins.Config),
		u.inBoth("XDG_DATA_HOME", ".local/share", logins.Data),
		u.pathsIn(logins.Variables),
	)
}

// pathsIn returns the paths that the variables hold. It omits the home folder, the temporary folder and their parents,
// which hold much more than credentials.
func (u *user) pathsIn(names []string) []string {
	var paths []string
	for _, name := range names {
		for _, path := range filepath.SplitList(u.env[name]) {
			path = filepath.Clean(path)
			if filepath.IsAbs(path) && !confine.Within(u.home, path) && !confine.Within(os.TempDir(), path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
