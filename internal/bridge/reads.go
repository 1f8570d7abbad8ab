package bridge

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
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

// filesAmong returns the regular files that a command's words name, alone or as in --key=FILE. It skips folders, because
// `cd ~` would otherwise make the whole home readable.
func filesAmong(user environ, words ...string) []string {
	var paths []string
	for _, word := range words {
		_, value, _ := strings.Cut(word, "=")
		paths = append(paths, word, value)
	}
	return slices.DeleteFunc(existing(user, paths...), func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.Mode().IsRegular()
	})
}

// shellWords returns the words of a shell command, including those of the commands inside it. It runs nothing.
func shellWords(command string, env environ) (words []string) {
	script, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(command), "")
	if err != nil {
		return strings.Fields(command)
	}
	for node := range syntax.Preorder(script) {
		if word, ok := node.(*syntax.Word); ok {
			text, _ := expand.Literal(&expand.Config{Env: expand.ListEnviron(env...)}, word)
			words = append(words, text)
		}
	}
	return words
}

func claudeReads(s *session) []string {
	env := environOf(s.settings["env"])
	var paths []string
	for _, key := range []string{"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport"} {
		paths = append(paths, filesAmong(s.user, shellWords(textAt(s.settings, key), s.user.only("HOME").with(env...))...)...)
	}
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
	return filesAmong(s.user, words...)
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
