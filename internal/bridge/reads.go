package bridge

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// existing returns those of the paths that are absolute and exist, sorted, with ~/ expanded.
func existing(user environ, paths ...string) (found []string) {
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(user.get("HOME"), rest)
		}
		if filepath.IsAbs(path) && exists(path) {
			found = append(found, filepath.Clean(path))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

// filesIn returns the files that variables name, such as certificates and keys.
func filesIn(env environ) (files []string) {
	for _, pair := range env {
		_, value, _ := strings.Cut(pair, "=")
		if info, err := os.Stat(value); err == nil && info.Mode().IsRegular() && filepath.IsAbs(value) {
			files = append(files, value)
		}
	}
	return files
}

// claudeHelpers returns the command lines with which Claude Code gets its key.
func claudeHelpers(s *session) []string {
	return []string{textAt(s.settings, "apiKeyHelper"), textAt(s.settings, "awsAuthRefresh"), textAt(s.settings, "awsCredentialExport")}
}

func claudeReads(s *session) []string {
	env := environOf(s.settings["env"])
	var paths []string
	for _, name := range []string{
		"NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "SSL_CERT_DIR", "AWS_CA_BUNDLE", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY",
		"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS",
	} {
		paths = append(paths, env.get(name))
	}
	if runtime.GOOS == "darwin" {
		paths = append(paths, "~/Library/Keychains")
	}
	return existing(s.user, paths...)
}

func codexReads(s *session) []string {
	provider := tableAt(s.settings, "model_providers", textAt(s.settings, "model_provider"))
	words := []string{textAt(provider, "credential_file"), textAt(provider, "auth.command")}
	args, _ := lookup(provider, "auth.args").([]any)
	for _, arg := range args {
		word, _ := arg.(string)
		words = append(words, word)
	}
	return existing(s.user, words...)
}

var openCodeFile = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{file:([^}]+)\}`) })

// openCodeReads includes the files of every provider in the settings, because OpenCode does not start if one is unreadable.
func openCodeReads(s *session, own []string) []string {
	cache, o := openCodeCache(s.user), openCodeSetup{env: s.variables(own)}
	paths := []string{filepath.Join(cache, "bin"), filepath.Join(cache, "models.json")}
	leaves(s.settings, func(_ string, value any) {
		text, _ := value.(string)
		for _, named := range openCodeFile().FindAllStringSubmatch(o.expand(openCodeVariable(), text), -1) {
			paths = append(paths, named[1])
		}
	})
	return existing(s.user, paths...)
}
