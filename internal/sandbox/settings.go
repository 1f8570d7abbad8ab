package sandbox

import (
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/goccy/go-yaml"
	"github.com/pelletier/go-toml/v2"

	"landfall/internal/proc"
)

// A settingsFile is a file of the operator's of which each private home gets a copy, so that tools keep their
// registries. A tool that cannot read its settings would turn to the public registry without a word.
type settingsFile struct {
	// name is its usual place below the home. The variable, if there is one, can name another.
	name, variable string
	// tools are the programs that read it.
	tools string
	// without returns the text without the settings whose keys are to be dropped.
	without func(text string, drop func(key string) bool) string
}

var settingsFiles = []settingsFile{
	{".npmrc", "NPM_CONFIG_USERCONFIG", "npm pnpm yarn bun", withoutLines},
	{".yarnrc", "", "yarn", withoutLines},
	{".yarnrc.yml", "", "yarn", withoutYAML},
	{".bunfig.toml", "", "bun", withoutTOML},
	{".config/pnpm/rc", "", "pnpm", withoutLines},
	{".config/pnpm/config.yaml", "", "pnpm", withoutYAML},
	{"Library/Preferences/pnpm/rc", "", "pnpm", withoutLines},
	{".config/pip/pip.conf", "PIP_CONFIG_FILE", "pip", withoutLines},
	{".pip/pip.conf", "", "pip", withoutLines},
	{"Library/Application Support/pip/pip.conf", "", "pip", withoutLines},
	{".config/uv/uv.toml", "UV_CONFIG_FILE", "uv", withoutTOML},
	{".config/pypoetry/config.toml", "", "poetry", withoutTOML},
	{".condarc", "", "conda mamba", withoutYAML},
	{goSettings(), "GOENV", "go", withoutLines},
	{".cargo/config.toml", "", "cargo", withoutTOML},
	{".cargo/config", "", "cargo", withoutTOML},
	{".gradle/gradle.properties", "", "gradle gradlew", withoutProperties},
	{".m2/settings.xml", "", "mvn mvnw", withoutElements},
	{".config/mise/config.toml", "MISE_GLOBAL_CONFIG_FILE", "mise", withoutMiseVariables},
	{".config/mise/settings.toml", "", "mise", withoutTOML},
	{".config/mise.toml", "", "mise", withoutMiseVariables},
	{".config/git/ignore", "", "git", whole},
	{".config/git/attributes", "", "git", whole},
}

// tokenFiles hold nothing but tokens. They map to the programs that read them.
var tokenFiles = map[string]string{
	".netrc": "go pip uv poetry", ".cargo/credentials.toml": "cargo", ".config/pypoetry/auth.toml": "poetry", ".config/pnpm/auth.ini": "pnpm",
}

func goSettings() string {
	if runtime.GOOS == "darwin" {
		return "Library/Application Support/go/env"
	}
	return ".config/go/env"
}

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	wordBoundary = lazyRegexp(`([a-z])([A-Z])`)
	// userInfo also matches a password that has a slash, if that cannot be read as a port and a path.
	userInfo     = lazyRegexp(`(://)(?:[^/\s"']*|[^/\s"':\[]+:\d*[^/\d\s"'@,|][^\s"'@]*)@`)
	javaProperty = lazyRegexp(`(^|\W)-D([\w.-]+)=(?:"[^"]*"|'[^']*'|\S*)`)
	// urlParameter matches a parameter of a URL's query, or of a JDBC address.
	urlParameter = lazyRegexp(`([?&;](?:amp;)?([\w.-]+)=)[^&;,|\s"'<]*`)
	// pathToken matches a token in a URL's path, where Cloudsmith, Gemfury and conda have theirs.
	pathToken = lazyRegexp(`(cloudsmith\.io|fury\.io|/t)/[\w-]{16,}`)
	proxyKey  = lazyRegexp(`(?i)(^|\.)(https?|no)?[-_]?prox(y|ies)([-_]?servers|host|port)?$`)
	storeKey  = lazyRegexp(`(?i)^store-?dir$`)
)

// isSecretKey reports whether a setting holds a credential. The key may have npm's registry or scope before it.
func isSecretKey(key string) bool {
	key = key[strings.LastIndexByte(key, ':')+1:]
	return proc.IsSecretName(wordBoundary().ReplaceAllString(key, "$1 $2")) || slices.Contains([]string{"servers", "GOAUTH"}, key) ||
		strings.HasSuffix(key, ".login")
}

// withoutPasswords takes the credentials out of the URLs and the Java options in a text.
func withoutPasswords(text string) string {
	if strings.Contains(text, "-D") {
		text = withoutSecretValues(text, javaProperty())
	}
	if !strings.Contains(text, "://") {
		return text
	}
	text = withoutSecretValues(text, urlParameter())
	return pathToken().ReplaceAllString(userInfo().ReplaceAllString(text, "$1"), "$1/no-token")
}

// withoutSecretValues cuts each setting with a secret key down to the pattern's first group. The second is the key.
func withoutSecretValues(text string, setting *regexp.Regexp) string {
	return setting.ReplaceAllStringFunc(text, func(match string) string {
		if groups := setting.FindStringSubmatch(match); isSecretKey(groups[2]) {
			return groups[1]
		}
		return match
	})
}

// copyFor returns a file's text for a private home. The tool's own proxy cannot be reached from a closed network, and
// pnpm would prefer the operator's store to its cache.
func (f settingsFile) copyFor(text string, closed, tokens bool) string {
	text = f.without(strings.TrimPrefix(text, "\uFEFF"), func(key string) bool {
		return closed && proxyKey().MatchString(key) || storeKey().MatchString(key) || !tokens && isSecretKey(key)
	})
	if tokens {
		return text
	}
	return withoutPasswords(text)
}

// hasTokens reports whether a command that gets no tokens misses anything of a file.
func (f settingsFile) hasTokens(text string) bool {
	return f.copyFor(text, false, true) != f.copyFor(text, false, false)
}

// mustBeReadable reports whether the file itself is opened where it cannot be made absent. Cargo and Yarn also look in
// the folders above a copy, and fail at a file that is denied. One with a token, even in a comment, stays so.
func (f settingsFile) mustBeReadable(text string) bool {
	return (f.tools == "cargo" || f.tools == "yarn") && !f.hasTokens(text) && len(proc.Secrets(proc.ParseSettings(text))) == 0
}

func whole(text string, _ func(string) bool) string { return text }

var (
	// lineKey matches the key of a line in INI form, or in that of Yarn 1, which has no equals sign.
	lineKey = lazyRegexp(`^\s*"?([^"=\s]+?)"?(?:\s*=|:\s|\s+\S)`)
	comment = lazyRegexp(`^\s*[#;!]`)
)

// withoutLines filters a file that has one setting on each line. It drops comments, in which old tokens are often kept.
func withoutLines(text string, drop func(key string) bool) string {
	var kept strings.Builder
	dropping := false
	for line := range strings.Lines(strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(text)) {
		// An indented line without a key continues the one before it.
		if key := lineKey().FindStringSubmatch(line); key != nil || strings.TrimLeft(line, " \t") == line {
			dropping = key != nil && drop(key[1])
		}
		if !dropping && !comment().MatchString(line) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

var gradleKey = lazyRegexp(`(?i)^(org\.gradle|systemProp|android|kotlin)\.|url$`)

// withoutProperties takes all but Gradle's own properties and URLs for tokens, since builds give theirs any name.
func withoutProperties(text string, drop func(key string) bool) string {
	return withoutLines(text, func(key string) bool { return drop(key) || drop("token") && !gradleKey().MatchString(key) })
}

func withoutTOML(text string, drop func(key string) bool) string {
	return withoutKeys(text, drop, toml.Unmarshal, toml.Marshal)
}

// withoutMiseVariables takes all but mise's tools and settings for tokens, since variables, tasks and hooks can hold any. The
// variables that builds need are in the environment too.
func withoutMiseVariables(text string, drop func(key string) bool) string {
	var table map[string]any
	if toml.Unmarshal([]byte(text), &table) == nil && drop("token") {
		maps.DeleteFunc(table, func(key string, _ any) bool { return !listed("TOOLS SETTINGS ALIAS TOOL_ALIAS PLUGINS", key) })
		kept, _ := toml.Marshal(table)
		text = string(kept)
	}
	return withoutTOML(text, drop)
}

func withoutYAML(text string, drop func(key string) bool) string {
	return withoutKeys(text, drop, yaml.Unmarshal, yaml.Marshal)
}

// withoutKeys filters a file of nested tables. One that cannot be parsed gives nothing, and its tool could not read it either.
func withoutKeys(text string, drop func(key string) bool, parse func([]byte, any) error, format func(any) ([]byte, error)) string {
	var table map[string]any
	if parse([]byte(text), &table) != nil || table == nil {
		return ""
	}
	var filter func(value any)
	filter = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				filter(item)
			}
		case map[string]any:
			for key, inner := range value {
				// A table's key is a name that the user chose, such as a registry's, unless the table is a variable of Cargo's.
				if table, isTable := inner.(map[string]any); drop(key) && (!isTable || table["value"] != nil || proxyKey().MatchString(key)) {
					delete(value, key)
				}
				filter(inner)
			}
		}
	}
	filter(table)
	filtered, _ := format(table)
	return string(filtered)
}

var (
	xmlComment = lazyRegexp(`(?s)<!--.*?-->`)
	xmlStart   = lazyRegexp(`<([\w.-]+)(?:\s[^<>]*[^/<>])?>`)
)

// withoutElements filters Maven's settings.
func withoutElements(text string, drop func(key string) bool) string {
	var kept strings.Builder
	rest := xmlComment().ReplaceAllString(text, "")
	for at := xmlStart().FindStringSubmatchIndex(rest); at != nil; at = xmlStart().FindStringSubmatchIndex(rest) {
		if name := rest[at[2]:at[3]]; drop(name) {
			kept.WriteString(rest[:at[0]])
			_, rest, _ = strings.Cut(rest[at[1]:], "</"+name+">")
		} else {
			kept.WriteString(rest[:at[1]])
			rest = rest[at[1]:]
		}
	}
	return kept.String() + rest
}

// settingsPath matches the settings that name certificates or a folder of packages.
var settingsPath = lazyRegexp(`(?im)^\s*"?[\w.]*(?:ca-?file(?:path)?|cainfo|cert|ssl_verify|find-links|(?:excludes|attributes)file)"?\s*[=: ]\s*["']?(?:file://)?(~?/[^"'\r\n]*)`)

// pathsInSettings returns the paths that a tool reads because its settings name them.
func (u *user) pathsInSettings(text string) (paths []string) {
	for _, match := range settingsPath().FindAllStringSubmatch(text, -1) {
		paths = append(paths, u.expand(strings.TrimSpace(match[1])))
	}
	return paths
}
