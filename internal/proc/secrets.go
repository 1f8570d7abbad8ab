package proc

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Secrets returns the values in an environment that are to be masked: those of
// variables named as credentials, and the passwords inside URLs.
func Secrets(environ []string) []string {
	var secrets []string
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if IsSecretName(name) && len(value) >= minSecret && !namesFile(value) {
			secrets = append(secrets, value)
		}
		secrets = append(secrets, urlSecrets(value)...)
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

// assignment matches a setting as env files, .npmrc, YAML, TOML and JSON write one. Its value is quoted, or the rest of its line.
var assignment = regexp.MustCompile(`([\w.-]+)["']?(?:[ \t]*=|:[ \t]|":)[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s{\[].*))`)

// envValue matches the values of env files that assignment misreads: one in backticks, and one that starts as a list or a table does.
var envValue = regexp.MustCompile("(\\w+)=(?:`([^`]*)`|([{[]\\S*))")

// blockHeader matches a YAML key whose value is on the further indented lines below it, with the mark of a block if it has one.
var blockHeader = regexp.MustCompile(`^([ -]*)["']?([\w.-]+)["']?:(?: +([|>])[-+\d]*)?\s*(?:\s#.*\s*)?$`)

// structure matches a line of YAML that is a comment, an item or a key, and so is not the value of the key above it.
var structure = regexp.MustCompile(`^[#{\[]|^-( |$)|:( |$)`)

// properties matches the anchors and tags between a YAML key and its value.
var properties = regexp.MustCompile(`(?m)^([ -]*["']?[\w.-]+["']?: +)(?:[&!]\S* +)+([^\s#])`)

// ParseSettings returns the settings in a file as NAME=value pairs, including those that are commented out.
//
// It does not use a parser for any one format, because those give up at a stray line and expand $names, whereas
// anything that could be printed must be masked. A value that can be read in several ways is returned in each.
func ParseSettings(text string) (pairs []string) {
	text = properties.ReplaceAllString(text, "$1$2")
	for _, match := range assignment.FindAllStringSubmatch(text, -1) {
		name, escaped, bare := match[1], match[2], strings.TrimSpace(match[4])
		unescaped, _ := strconv.Unquote(`"` + escaped + `"`)
		uncommented, _, _ := strings.Cut(strings.ReplaceAll(bare, "\t#", " #"), " #")
		for _, value := range []string{escaped, unescaped, match[3], strings.TrimSpace(uncommented)} {
			if value != "" {
				pairs = append(pairs, name+"="+value)
			}
		}
	}
	for _, match := range envValue.FindAllStringSubmatch(text, -1) {
		pairs = append(pairs, match[1]+"="+match[2]+match[3])
	}
	return slices.Compact(append(pairs, blockSettings(text)...))
}

// blockSettings gives each line of a YAML block as a value of its own, since it may be printed with or without its indent.
func blockSettings(text string) (pairs []string) {
	type block struct {
		indent, name string
		marked       bool
	}
	var open []block // A block may hold a file with blocks of its own.
	for line := range strings.Lines(text) {
		value := strings.TrimSpace(line)
		if value == "" || strings.HasPrefix(value, "-----") { // the first and last line of every key in PEM form
			continue
		}
		open = slices.DeleteFunc(open, func(b block) bool { return !strings.HasPrefix(line, b.indent) })
		for i, b := range open {
			if b.marked {
				pairs = append(pairs, b.name+"="+value)
			} else if i == len(open)-1 && !structure.MatchString(value) {
				pairs = append(pairs, b.name+"="+strings.Trim(value, `"'`))
			}
		}
		if match := blockHeader.FindStringSubmatch(line); match != nil {
			open = append(open, block{strings.Repeat(" ", len(match[1])+1), match[2], match[3] != ""})
		}
	}
	return pairs
}

// IsSecretName reports whether a variable's name says that it holds a credential.
func IsSecretName(name string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(c rune) bool { return c < 'A' || c > 'Z' })
	if len(words) == 0 {
		return false
	}
	switch words[len(words)-1] {
	case "FILE", "PATH", "DIR", "SOCK", "NAME", "TYPE", "METHOD", "MODE", "PROVIDER", "HOST", "DOMAIN":
		return false // such a variable locates or describes a credential, as in TOKEN_FILE
	case "PWD":
		return len(words) > 1
	}
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"KEY", "PASS", "PAT", "AUTH", "AUTHORIZATION", "CREDS", "COOKIE", "JWT", "NKEY", "WEBHOOK"}, word) ||
			slices.ContainsFunc([]string{
				"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
				"APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY",
			}, func(ending string) bool { return strings.HasSuffix(word, ending) })
	})
}

// namesFile tells the path of a key from a key that happens to start with a slash.
func namesFile(value string) bool {
	if !filepath.IsAbs(value) {
		return false
	}
	_, err := os.Lstat(value)
	return err == nil
}

// urlSecrets returns the credentials in a URL or a list of them. A short password
// is masked only together with its user, and a user with no password is a token.
func urlSecrets(value string) []string {
	var secrets []string
	for _, rest := range strings.Split(value, "://")[1:] {
		if end := strings.IndexAny(rest, "/ \t\n"); end >= 0 {
			rest = rest[:end]
		}
		at := strings.LastIndexByte(rest, '@')
		if at < 0 {
			continue
		}
		user, password, _ := strings.Cut(rest[:at], ":")
		switch {
		case len(password) >= minSecret && password != user:
			secrets = append(secrets, password)
			if plain, err := url.PathUnescape(password); err == nil && len(plain) >= minSecret {
				secrets = append(secrets, plain)
			}
		case password != "":
			secrets = append(secrets, rest[:at+1])
		case len(user) >= 2*minSecret:
			secrets = append(secrets, user)
		}
	}
	return secrets
}
