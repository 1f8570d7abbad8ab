package machine

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/config"
	"landfall/internal/proc"
	"landfall/lanes/fleet"
)

// maxSettingsFile bounds a copied file that is searched for secrets.
const maxSettingsFile = 1 << 20

// settingsFile matches the names of the copied files that are searched. In other files, such as
// fixtures, a field called "key" is no secret, and work that used its value would be refused.
var settingsFile = regexp.MustCompile(`(?i)env|secret|credential|^\..*rc$|\.vars$|\.local\b`)

// netrcPassword matches a password in a .netrc, which has no sign between a name and its value.
var netrcPassword = regexp.MustCompile(`(?:^|\s)password[ \t]+([^\s=:]\S*)`)

// SecretNames maps each secret value to what a person knows it by, such as "the value of API_KEY".
type SecretNames map[string]string

// secrets are the values that must not be stored or shown. They are safe for concurrent use.
type secrets struct {
	masker *proc.Masker

	mu    sync.Mutex
	names SecretNames
	// copied are those that came from the files of gate.copy.
	copied SecretNames
}

// gatherSecrets returns the secrets that an agent or a gate on this machine could get hold of.
func gatherSecrets(ctx context.Context, f *fleet.Fleet, p *events.Policy, environ []string) *secrets {
	s := &secrets{masker: proc.NewMasker(nil), names: SecretNames{}, copied: SecretNames{}}
	s.addAll(secretsIn(environ, ""))
	s.addLogins(environ)
	s.add("the forge's token", forgeToken(ctx, f, p))
	if file, err := f.Config(); err == nil {
		s.add("a secret setting of "+config.FileName, file.Secrets())
	}
	return s
}

// forgeToken returns the forge's token, wherever it comes from, if there is one.
func forgeToken(ctx context.Context, f *fleet.Fleet, p *events.Policy) []string {
	if !p.UsesForge() {
		return nil
	}
	client, err := f.Forge(ctx, p)
	if err != nil {
		return nil
	}
	token, _ := client.Token(ctx) // A missing token is reported by the first request.
	return strings.Fields(token)
}

// readCopiedSecrets reads the files of gate.copy each time that they are copied, since a key may be changed while the fleet runs.
func (m *Machine) readCopiedSecrets(names []string) {
	for _, name := range names {
		if settingsFile.MatchString(path.Base(name)) {
			m.AddCopiedSecrets(secretsInFile(filepath.Join(m.repo.Root, name), name))
		}
	}
}

// readSetupSecrets reads the files of sandbox.setup_readable before each set-up, for the same reason.
func (m *Machine) readSetupSecrets() {
	for _, file := range m.sandbox.SetupFiles() {
		m.secrets.addAll(secretsInFile(file, filepath.Base(file)))
	}
}

// secretsInFile returns the secrets among the settings of a file, which a person knows by name.
func secretsInFile(file, name string) SecretNames {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxSettingsFile {
		return nil
	}
	text, _ := os.ReadFile(file) // What cannot be read here cannot be read by a command either.
	return secretsIn(proc.ParseSettings(netrcPassword.ReplaceAllString(string(text), "\npassword=$1\n")), " (from "+name+")")
}

// CopiedSecrets returns the secrets that have been found in the files of gate.copy.
func (m *Machine) CopiedSecrets() SecretNames {
	m.secrets.mu.Lock()
	defer m.secrets.mu.Unlock()
	return maps.Clone(m.secrets.copied)
}

// AddCopiedSecrets adds to CopiedSecrets, and masks the values from now on.
func (m *Machine) AddCopiedSecrets(names SecretNames) {
	m.secrets.addAll(names)
	m.secrets.mu.Lock()
	defer m.secrets.mu.Unlock()
	maps.Copy(m.secrets.copied, names)
}

// secretsIn returns the secret values among NAME=value pairs, each under the first name that has it.
func secretsIn(pairs []string, origin string) SecretNames {
	names := SecretNames{}
	for _, pair := range slices.Backward(pairs) {
		name, _, _ := strings.Cut(pair, "=")
		for _, value := range proc.Secrets([]string{pair}) {
			names[value] = "the value of " + name + origin
		}
	}
	return names
}

// add keeps the first name of each value.
func (s *secrets) add(name string, values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		if s.names[value] == "" {
			s.names[value] = name
			s.masker.Add(value)
		}
	}
}

func (s *secrets) addAll(names SecretNames) {
	for value, name := range names {
		s.add(name, []string{value})
	}
}

func (s *secrets) addLogins(environ []string) {
	s.add("an agent program's login", bridge.LoginSecrets(environ))
}

func (s *secrets) all() SecretNames {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.names)
}
