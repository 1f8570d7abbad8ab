package gitexec

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
)

// A setting is one key and value of git's config.
type setting struct{ key, value string }

// parseSetting reads a record of `git config --list -z`.
func parseSetting(record string) setting {
	key, value, ok := strings.Cut(record, "\n")
	if !ok {
		value = "true"
	}
	return setting{key, value}
}

// is reports whether the key is section.ANYTHING.name.
func (s setting) is(section, name string) bool {
	rest, ok := strings.CutPrefix(s.key, section+".")
	return ok && strings.HasSuffix(rest, "."+name)
}

// settings is a list of git config entries in the order that git reads them, so the last value of a key wins.
type settings []setting

// settings returns the operator's git config. It is read once, on the first call.
func (r *Repo) settings(ctx context.Context) (settings, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var err error
	if r.config == nil {
		r.config, err = r.readSettings(ctx)
	}
	return r.config, err
}

// readSettings returns the operator's git config as it is now.
func (r *Repo) readSettings(ctx context.Context) (all settings, _ error) {
	out, err := r.runHookless(ctx, r.inCheckout(), []string{"config", "--list", "-z"})
	if err != nil {
		return nil, err
	}
	for _, record := range splitNUL(out) {
		all = append(all, parseSetting(record))
	}
	return all, nil
}

// withoutHostHooksPath drops the last core.hooksPath that is the null device, which is the one from hostFlags.
func (s settings) withoutHostHooksPath() settings {
	for i, entry := range slices.Backward(s) {
		if entry == (setting{"core.hookspath", os.DevNull}) {
			return slices.Concat(s[:i], s[i+1:])
		}
	}
	return s
}

// flags returns the settings as options of git.
func (s settings) flags() (flags []string) {
	for _, entry := range s {
		flags = append(flags, "-c", entry.key+"="+entry.value)
	}
	return flags
}

// CopySettings are the parts of the operator's git config that commands in a working copy need.
type CopySettings struct {
	// Global is a config file for a private home. It holds no credential, and names no program.
	Global string
	// MergeDrivers are the command lines of the merge drivers.
	MergeDrivers []string
}

// SettingsForCopies returns the CopySettings. A copy's own config has the rest; these also serve the repositories that tests make.
func (r *Repo) SettingsForCopies(ctx context.Context) (found CopySettings, _ error) {
	config, err := r.settings(ctx)
	global := config.only("user.name", "user.email", "init.defaultbranch", "core.excludesfile", "core.attributesfile", "core.autocrlf", "core.eol",
		"http.sslcainfo", "protocol.", "safe.", "pull.", "push.default")
	for _, entry := range config {
		switch {
		case entry.is("merge", "driver"):
			found.MergeDrivers = append(found.MergeDrivers, entry.value)
		case entry.is("url", "insteadof") && strings.HasPrefix(entry.key, "url.http") && !strings.ContainsAny(entry.key, "@?"):
			global = append(global, entry)
		}
	}
	found.Global = global.file()
	return found, err
}

// configFile returns the settings of one file, and none if it is missing or broken.
func (r *Repo) configFile(ctx context.Context, path string) (found settings) {
	if !exists(path) {
		return nil
	}
	out, _ := r.git(ctx, "config", "--list", "-z", "--file", path)
	for _, record := range splitNUL(out) {
		found = append(found, parseSetting(record))
	}
	return found
}

func (s settings) get(key string) string {
	for _, entry := range slices.Backward(s) {
		if entry.key == key {
			return entry.value
		}
	}
	return ""
}

func (s settings) only(prefixes ...string) settings {
	return slices.DeleteFunc(slices.Clone(s), func(entry setting) bool { return !hasAnyPrefix(entry.key, prefixes...) })
}

// conversion returns the settings that decide how blobs are converted to files, and how file names are compared.
func (s settings) conversion() settings {
	return s.only("core.autocrlf", "core.eol", "core.ignorecase", "core.precomposeunicode", "filter.lfs.")
}

// remoteAccess returns the settings that LFS and a partial clone need to fetch missing content.
func (s settings) remoteAccess() settings {
	return s.only("remote.", "url.", "http.", "credential.", "core.sshcommand")
}

// file renders the settings as a config file.
func (s settings) file() string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text strings.Builder
	for _, entry := range s {
		first, last := strings.Index(entry.key, "."), strings.LastIndex(entry.key, ".")
		section := entry.key[:first]
		if first < last {
			section += ` "` + escape.Replace(entry.key[first+1:last]) + `"`
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = \"%s\"\n", section, entry.key[last+1:], escape.Replace(entry.value))
	}
	return text.String()
}

// configEnv returns environment variables that make git ignore the global and system config and use s instead. Passing
// s this way keeps any credentials in it off the disk.
func configEnv(s settings) []string {
	env := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1",
		fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(s))}
	for i, entry := range s {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, entry.key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, entry.value))
	}
	return env
}

type identity struct{ name, email string }

// identity returns the committer: the operator, or "Landfall" if git's config names no user.
func (s settings) identity() identity { return s.identityOr("Landfall", "landfall@localhost") }

func (s settings) identityOr(name, email string) identity {
	clean := func(key string) string {
		return strings.TrimSpace(strings.NewReplacer("<", "", ">", "", "\n", " ").Replace(s.get(key)))
	}
	return identity{cmp.Or(clean("user.name"), name), cmp.Or(clean("user.email"), email)}
}

func (i identity) String() string { return i.name + " <" + i.email + ">" }

func (i identity) settings() settings {
	return settings{{"user.name", i.name}, {"user.email", i.email}}
}

// User returns the operator as "name <email>", from git's config or else from the login.
func (r *Repo) User(ctx context.Context) string {
	login := cmp.Or(os.Getenv("USER"), "unknown")
	if current, err := user.Current(); err == nil {
		login = current.Username
	}
	config, _ := r.settings(ctx) // if the config cannot be read, the login name is used
	return config.identityOr(login, login+"@localhost").String()
}
